/* Hands each input to its parser, in a world that is the same each time. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"

static const struct {
  const char *target;
  unsigned char letter;
  void (*run)(fuzz_input input);
} parsers[] = {
#define AS_ROW(target, letter, parser) {target, letter, fuzz_##parser},
    FUZZ_PARSERS(AS_ROW)};

static void (*by_letter[256])(fuzz_input input);

void fuzz_fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  vdprintf(STDERR_FILENO, format, values);
  va_end(values);
  dprintf(STDERR_FILENO, "\n");
  abort();
}

void fuzz_start(const char *target) {
  bool known = false;
  for (size_t i = 0; i < STK_COUNT_OF(parsers); i++) {
    if (strcmp(parsers[i].target, target) != 0) continue;
    by_letter[parsers[i].letter] = parsers[i].run;
    known = true;
  }
  if (!known) fuzz_fail("there is no fuzz target '%s'", target);
  static char *no_variables[] = {NULL};
  environ = no_variables;
  /* The descriptors stay open, for the sanitizers. */
  stdout = stderr = fopen("/dev/null", "we");
  FUZZ_CHECK(stdout);
}

/* libFuzzer leaves options with two dashes alone. */
int LLVMFuzzerInitialize(int *count, char ***words) {
  static const char option[] = "--target=";
  const char *target = "";
  for (int i = 1; i < *count; i++)
    if (strncmp((*words)[i], option, strlen(option)) == 0) target = (*words)[i] + strlen(option);
  fuzz_start(target);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (!size || !by_letter[*data]) return 0;
  unsigned char *copy = malloc(size);
  FUZZ_CHECK(copy);
  memcpy(copy, data, size);
  by_letter[*data]((fuzz_input){copy + 1, size - 1});
  fuzz_script_replies((stk_bytes){0});
  fuzz_reset_files();
  fuzz_reset_memory();
  free(copy);
  return 0;
}

bool fuzz_accepts(stk_status status) {
  if (!status) return true;
  FUZZ_CHECK(*stk_status_message(status));
  if (stk_status_code(status) == STK_INTERNAL) fuzz_fail("%s", stk_status_message(status));
  stk_status_free(status);
  return false;
}

bool fuzz_was_refused;

bool fuzz_opens(stk_status status) {
  fuzz_was_refused |= status != STK_OK;
  return fuzz_accepts(status);
}

char *fuzz_text(stk_bytes bytes) {
  char *text = calloc(bytes.size + 1, 1);
  FUZZ_CHECK(text);
  if (bytes.size) memcpy(text, bytes.data, bytes.size);
  return text;
}
