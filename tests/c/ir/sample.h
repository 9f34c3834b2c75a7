/* The bytecode of sample.mlir, which lies beside this file. */
#ifndef STK_TESTS_IR_SAMPLE_H
#define STK_TESTS_IR_SAMPLE_H

#include <stdio.h>

#include "check.h"
#include "stoker/dtype.h"

static inline stk_bytes sample_bytecode(void) {
  static unsigned char bytes[1 << 14];
  size_t size = 0;
  FILE *file = fopen(STK_TESTS_DIR "/ir/sample.mlirbc", "rb");
  if (file) {
    size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
  }
  assert_in_range(size, 1, sizeof bytes - 1);
  return (stk_bytes){bytes, size};
}

#endif
