#include "platform/code_pages.h"

#include <string.h>
#include <sys/mman.h>

char *stk_publish_code(const void *code, size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  memcpy(memory, code, bytes);
  if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0) return memory;
  munmap(memory, bytes);
  return NULL;
}

void stk_withdraw_code(char *published, size_t bytes) {
  if (published) munmap(published, bytes);
}
