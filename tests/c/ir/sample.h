/* The bytecode of the programs that lie beside this file. */
#ifndef STK_TESTS_IR_SAMPLE_H
#define STK_TESTS_IR_SAMPLE_H

#include <stdio.h>

#include "check.h"
#include "stoker/dtype.h"

/* Valid until the next call. */
static inline stk_bytes stored_bytecode(const char *path) {
  static unsigned char bytes[1 << 14];
  size_t size = 0;
  FILE *file = fopen(path, "rb");
  if (file) {
    size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
  }
  assert_in_range(size, 1, sizeof bytes - 1);
  return (stk_bytes){bytes, size};
}

static inline stk_bytes sample_bytecode(void) {
  return stored_bytecode(STK_TESTS_DIR "/ir/sample.mlirbc");
}

static inline stk_bytes numerics_bytecode(void) {
  return stored_bytecode(STK_TESTS_DIR "/ir/numerics.mlirbc");
}

#endif
