/* Machine code for the steps of a finished plan. */
#ifndef STK_CODEGEN_MACHINE_CODE_H
#define STK_CODEGEN_MACHINE_CODE_H

#include "plan/loop.h"

typedef struct {
  stk_arena *arena;
  const stk_kernels *kernels;
  bool fast_math;
  bool shares_code; /* between loops that are the same */
} stk_codegen;

/* Allocates from the arena, under stk_arena_try. */
void stk_add_machine_code(const stk_codegen *codegen, stk_program *program);
void stk_free_machine_code(stk_program *program);

#endif
