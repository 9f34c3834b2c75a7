/* Prints the mean of a float feature over TFRecord files:  mean_feature KEY PATTERN... */
#include <stdio.h>
#include <stoker/input.h>

static stk_status print_mean(stk_input *input, const char *key) {
  stk_status status = stk_input_batch(input, 1024, false);
  if (!status) status = stk_input_parse(input, &(stk_input_feature){key, STK_F32, 1, NULL}, 1);
  double sum = 0;
  long long count = 0;
  const stk_input_tensor *batch = NULL;
  while (!status && !(status = stk_input_next(input, &batch)) && batch) {
    const float *values = batch[0].data;
    for (int64_t row = 0; row < batch[0].dims[0]; row++) sum += values[row];
    count += batch[0].dims[0];
  }
  if (!status) printf("%lld records, mean %g\n", count, sum / (double)count);
  return status;
}

int main(int count, char **words) {
  if (count < 3) {
    fputs("usage: mean_feature KEY PATTERN...\n", stderr);
    return 2;
  }
  stk_input *input = NULL;
  stk_status status = stk_input_open((const char *const *)words + 2, count - 2, 8, 0, &input);
  if (!status) status = print_mean(input, words[1]);
  stk_input_close(input);
  if (!status) return 0;
  fprintf(stderr, "%s\n", stk_status_message(status));
  stk_status_free(status);
  return 1;
}
