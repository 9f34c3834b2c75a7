/* The short run, which needs no libFuzzer.
 *
 *   fuzz TARGET           each stored input, and the same mutations of it each time
 *   fuzz TARGET FILE...   only these files */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "data/random.h"
#include "fuzz.h"

enum { MUTATIONS = 200, MOST_EDITS = 4, LONGEST_EDIT = 8 };

static uint64_t draws;

static size_t below(size_t limit) { return stk_random_bits(1, draws++) % limit; }

/* The input has room to grow, and keeps its letter. */
static void edit(fuzz_input *input) {
  static const unsigned char edges[] = {0, 1, 2, '0', '9', '\n', 0x7f, 0x80, 0xff};
  size_t at = 1 + below(input->size - 1), left = input->size - at;
  size_t size = 1 + below((size_t)stk_min(LONGEST_EDIT, (int64_t)left));
  unsigned char *here = input->data + at;
  switch (below(8)) {
    case 0: *here = (unsigned char)below(256); break;
    case 1: *here ^= (unsigned char)(1 << below(8)); break;
    case 2: *here += (unsigned char)(below(9) - 4); break;
    case 3: *here = edges[below(sizeof edges)]; break;
    case 4: memset(here, edges[below(sizeof edges)], size); break;
    case 5: memmove(here, input->data + below(input->size - size + 1), size); break;
    case 6:
      memmove(here + size, here, left);
      input->size += size;
      break;
    default:
      if (below(4) == 0) size = left;
      memmove(here, here + size, left - size);
      input->size -= size;
  }
}

/* So that it is there after a crash. */
static void note_and_run(int note, fuzz_input input) {
  FUZZ_CHECK(pwrite(note, input.data, input.size, 0) == (ssize_t)input.size);
  FUZZ_CHECK(ftruncate(note, (off_t)input.size) == 0);
  LLVMFuzzerTestOneInput(input.data, input.size);
}

static void run_with_mutations(const char *path, void *note) {
  fuzz_input stored = fuzz_read_file(path);
  note_and_run(*(int *)note, stored);
  unsigned char *room = malloc(stored.size + MOST_EDITS * LONGEST_EDIT);
  FUZZ_CHECK(room);
  draws = 0; /* a new input does not change what the others are tried with */
  for (int i = 0; i < MUTATIONS; i++) {
    fuzz_input mutant = {memcpy(room, stored.data, stored.size), stored.size};
    for (size_t edits = 1 + below(1 + below(MOST_EDITS)); edits && mutant.size > 1; edits--)
      edit(&mutant);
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
