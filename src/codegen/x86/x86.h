/* Machine code for x86-64 with AVX2 or AVX-512. Each function appends code, and returns false, with
 * junk appended, if the step is beyond it. */
#ifndef STK_CODEGEN_X86_X86_H
#define STK_CODEGEN_X86_X86_H

#include "codegen/machine_code.h"
#include "codegen/x86/assembler.h"

/* A stk_block_code for the loop, whose `pointers` and block shape it sets. */
bool x86_vector_loop(x86_assembler *a, const stk_codegen *codegen, stk_loop_step *step,
                     bool runs_whole);

/* Whether a step has so few elements that its code can simply list them. */
bool x86_is_tiny(const stk_step *step);

/* A stk_step_code for a tiny step of a band that runs whole. */
bool x86_tiny_step(x86_assembler *a, const stk_codegen *codegen, const stk_band *band,
                   const stk_step *step);

/* The code that x86_vector_loop made for a step. */
typedef struct {
  const stk_step *step;
  stk_loop_step blocked;
  int position;
} x86_block;
typedef STK_LIST(x86_block) x86_blocks;

/* A stk_while_code. All that the loop repeats must be in bands that run whole, and none of it a
 * step of the evaluator or a pipeline. The steps that are not tiny have their code, if any, in
 * `blocks`. */
bool x86_whole_while(x86_assembler *a, const stk_codegen *codegen, const stk_step *step,
                     const x86_blocks *blocks);

#endif
