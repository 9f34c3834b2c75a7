/* Custom ops: kernels in a shared library of your own, which compiled programs call. The library
 * needs this header and links to nothing of Stoker's. For an op called NAME it exports:
 *
 *   STK_CUSTOM_OP_LIBRARY;                         once for the whole library
 *   stk_op_kernel NAME;
 *   stk_op_describer NAME_metadata;                optional
 *   stk_op_kernel NAME_grad;                       optional
 *   stk_op_describer NAME_grad_metadata;           optional
 *
 * A kernel runs on the thread that runs the program, so several threads may be in it at once. */
#ifndef STOKER_CUSTOM_OP_H
#define STOKER_CUSTOM_OP_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "stoker/dtype.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  STK_CUSTOM_OP_API_LEVEL = 5,
  STK_OP_MOST_TENSORS = 64, /* inputs of a call, and outputs */
  STK_OP_MESSAGE_BYTES = 512,
};

STK_API extern int32_t custom_op_api_level;
#define STK_CUSTOM_OP_LIBRARY int32_t custom_op_api_level = STK_CUSTOM_OP_API_LEVEL

/* Dense and row-major. Only an output's elements may be written; they start as junk. */
typedef struct {
  void *data;
  stk_dtype dtype;
  int rank;
  const int64_t *dims;
  int64_t elements;
} stk_op_tensor;

/* All of it is valid only during the call. The caller chose the types and the shapes, so a kernel
 * must check them.
 *
 * The inputs of NAME_grad are the gradients of NAME's outputs, then NAME's inputs, then NAME's
 * outputs. Its output i is the gradient of NAME's input gradient_of[i], and has that type. */
typedef struct {
  const stk_op_tensor *inputs, *outputs;
  int input_count, output_count;
  stk_bytes attributes;    /* the caller's; a NUL follows them */
  int forward_input_count; /* for NAME_grad: how many inputs NAME had */
  const int *gradient_of;  /* for NAME_grad */
  char *message;           /* STK_OP_MESSAGE_BYTES of room for the cause of a failure */
} stk_op_call;

/* Returns 0, or else fails the run. */
typedef int stk_op_kernel(const stk_op_call *call);

/* For `return stk_op_fail(call, "...", ...);` */
__attribute__((format(printf, 2, 3))) static inline int stk_op_fail(const stk_op_call *call,
                                                                    const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(call->message, STK_OP_MESSAGE_BYTES, format, args);
  va_end(args);
  return 1;
}

/* It arrives with every flag false and no aliases. */
typedef struct {
  /* These inputs start on a 64-byte boundary. Others are aligned only for their type. */
  bool allocating_inputs[STK_OP_MOST_TENSORS];
  /* These outputs are the same on all replicas. */
  bool replica_identical_outputs[STK_OP_MOST_TENSORS];
  /* For each input, the output that updates it in place, or -1. The two have one address. */
  int input_to_output_aliasing[STK_OP_MOST_TENSORS];
  bool is_elementwise; /* the one output has the first input's shape */
  bool is_stateless;   /* equal calls may be merged, repeated or, if unused, left out */
  bool is_hashable;    /* programs that call it may be stored */
  uint32_t num_inputs; /* given: how many inputs the call has */
} stk_op_metadata;

typedef void stk_op_describer(stk_op_metadata *metadata);

/* For a C program that runs a saved step: loads the op `name`, and its gradient, for the rest of
 * the process. The library must be, byte for byte, the one that the step was saved with. */
STK_API stk_status stk_custom_op_load(const char *library_path, const char *name);

#ifdef __cplusplus
}
#endif
#endif
