/* The short run, which needs no libFuzzer.
 *
 *   fuzz TARGET           each stored input, and the same mutations of it each time
 *   fuzz TARGET FILE...   only these files */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"
#include "io/crc32c.h"

enum { MUTATIONS = 150, MOST_EDITS = 3 };

/* So that it is there after a crash. */
static void note_and_run(int note, fuzz_input input) {
  FUZZ_CHECK(pwrite(note, input.data, input.size, 0) == (ssize_t)input.size);
  FUZZ_CHECK(ftruncate(note, (off_t)input.size) == 0);
  LLVMFuzzerTestOneInput(input.data, input.size);
}

static void run_with_mutations(const char *path, void *note) {
  fuzz_input stored = fuzz_read_file(path);
  fuzz_was_refused = false;
  note_and_run(*(int *)note, stored);
  if (fuzz_was_refused && !strstr(strrchr(path, '/'), "fault-"))
    fuzz_fail("%s is refused; if its format has changed, run tests/fuzz/seeds/write.py", path);
  unsigned char *room = malloc(stored.size + MOST_EDITS * FUZZ_MOST_GROWTH);
  FUZZ_CHECK(room);
  uint64_t state = stk_crc32c(stored.data, stored.size);
  for (int i = 0; i < MUTATIONS; i++) {
    fuzz_input mutant = {memcpy(room, stored.data, stored.size), stored.size};
    for (int edits = i % 2 ? 1 : 1 + i % MOST_EDITS; edits && mutant.size > 1; edits--)
      fuzz_edit(&mutant, &state);
    note_and_run(*(int *)note, mutant);
  }
  free(room);
  free(stored.data);
}

int main(int count, char **words) {
  if (count < 2) fuzz_fail("usage: fuzz TARGET [FILE...]");
  fuzz_start(words[1]);
  for (int i = 2; i < count; i++) {
    fuzz_input input = fuzz_read_file(words[i]);
    LLVMFuzzerTestOneInput(input.data, input.size);
    free(input.data);
  }
  if (count > 2) return 0;
  char name[64];
  snprintf(name, sizeof name, "%s.input", words[1]);
  int note = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  FUZZ_CHECK(note >= 0);
  dprintf(STDERR_FILENO, "After a fault, the file %s holds its input.\n", name);
  fuzz_each_stored(words[1], run_with_mutations, &note);
  close(note);
  return unlink(name);
}
