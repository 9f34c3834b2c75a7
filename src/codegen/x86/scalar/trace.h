/* Follows a plan's steps element by element, and writes down scalar code for them. */
#ifndef STK_CODEGEN_X86_SCALAR_TRACE_H
#define STK_CODEGEN_X86_SCALAR_TRACE_H

#include "codegen/x86/scalar/code.h"
#include "codegen/x86/x86.h"

/* What a buffer stands for. The buffers of nested plans that pass it on share one. */
typedef struct {
  stk_dtype dtype;
  int64_t elements;
  scalar base; /* its planned memory is `offset` bytes further */
  int64_t offset;
  const char *constant;
  int64_t loan;    /* without a base or a constant: where in the workspace its address is */
  scalar *values;  /* its elements, or NULL if they stay in memory */
  bool unchanging; /* so its memory has the values too */
} tensor;

/* A plan, where it is called from one place. */
typedef struct {
  tensor **args, **results;
  tensor **own;              /* by buffer id, made on demand */
  int64_t workspace;         /* from the function's own */
  const stk_step *only_step; /* if not NULL, `own` has a tensor for each of its uses instead */
} trace_scope;

typedef struct {
  scalar_code code;
  const x86_blocks *blocks;
  scalar workspace, services, stack;
  STK_LIST(tensor *) tensors;
  bool holds_values; /* or else all tensors stay in memory */
  bool outdated;     /* the trace has learnt something that makes it start again */
} tracer;

/* The frame's spare bytes start with a condition's result, and go on with a call's tables. */
enum { CONDITION_OFFSET = 0, TABLES_OFFSET = 16 };

/* ---- tensors.c ---- */

tensor *trace_new_tensor(tracer *t, stk_dtype dtype, int64_t elements, scalar base, int64_t offset);

/* For a constant, or a buffer in the workspace that starts so many bytes into the function's. */
tensor *trace_planned_tensor(tracer *t, int64_t workspace, const stk_band *band,
                             const stk_buffer *buffer);
tensor *trace_tensor(tracer *t, const trace_scope *scope, const stk_band *band,
                     const stk_buffer *buffer);
scalar trace_base(tracer *t, const tensor *x);
scalar trace_get(tracer *t, const tensor *x, int64_t position);
void trace_set(tracer *t, const tensor *x, int64_t position, scalar value);
scalar trace_address(tracer *t, const tensor *x, int64_t position);

/* Between a tensor's values, if it has any, and its memory. */
void trace_load_values(tracer *t, const tensor *x);
void trace_store_values(tracer *t, const tensor *x);

/* Readies a tensor for code that goes to its memory. */
void trace_expose(tracer *t, tensor *x, bool writes);

/* ---- steps.c ---- */

/* Any step that runs no plans. */
void trace_step(tracer *t, const trace_scope *scope, const stk_band *band, const stk_step *step);

#endif
