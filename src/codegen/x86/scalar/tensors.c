/* A small tensor is a list of values, which never touch its memory, until something writes it in a
 * way that the trace cannot follow. */
#include "codegen/x86/scalar/trace.h"

tensor *trace_new_tensor(tracer *t, stk_dtype dtype, int64_t elements, scalar base,
                         int64_t offset) {
  enum { MOST_VALUES = 64 };
  stk_arena *arena = t->code.arena;
  tensor *x = STK_NEW(arena, tensor, 1);
  *x = (tensor){dtype, elements, base, .offset = offset};
  if (t->holds_values && elements <= MOST_VALUES && dtype <= STK_F64)
    x->values = STK_NEW(arena, scalar, elements);
  STK_PUSH(arena, t->tensors, x);
  return x;
}

tensor *trace_planned_tensor(tracer *t, int64_t workspace, const stk_band *band,
                             const stk_buffer *buffer) {
  const stk_place *place = &buffer->place;
  int64_t offset = workspace + place->offset + (place->home == STK_IN_TILE ? band->offset : 0);
  tensor *x = trace_new_tensor(t, buffer->dtype, buffer->elements, t->workspace, offset);
  if (place->home == STK_IN_PROGRAM)
    *x = (tensor){buffer->dtype, buffer->elements, .constant = place->data};
  if (place->home == STK_IN_LOAN) *x = (tensor){buffer->dtype, buffer->elements, .loan = offset};
  return x;
}

tensor *trace_tensor(tracer *t, const trace_scope *scope, const stk_band *band,
                     const stk_buffer *buffer) {
  for (int u = 0; scope->only_step && u < scope->only_step->uses.count; u++)
    if (scope->only_step->uses.items[u].buffer == buffer) return scope->own[u];
  const stk_place *place = &buffer->place;
  if (place->home == STK_IN_ARGUMENT) return scope->args[place->offset];
  if (place->home == STK_IN_RESULT) return scope->results[place->offset];
  tensor **own = &scope->own[buffer->id];
  if (!*own) *own = trace_planned_tensor(t, scope->workspace, band, buffer);
  return *own;
}

static int64_t offset_of(const tensor *x, int64_t position) {
  return x->offset + position * (int64_t)stk_dtype_size(x->dtype);
}

scalar trace_base(tracer *t, const tensor *x) {
  if (x->constant) return scalar_number(&t->code, (intptr_t)x->constant);
  return x->base ? x->base : scalar_load(&t->code, STK_I64, t->workspace, x->loan);
}

scalar trace_get(tracer *t, const tensor *x, int64_t position) {
  uint64_t bits = 0;
  if (x->constant) memcpy(&bits, x->constant + offset_of(x, position), stk_dtype_size(x->dtype));
  if (x->constant || (x->values && !x->values[position]))
    return scalar_constant(&t->code, x->dtype, bits);
  return x->values ? x->values[position]
                   : scalar_load(&t->code, x->dtype, trace_base(t, x), offset_of(x, position));
}

void trace_set(tracer *t, const tensor *x, int64_t position, scalar value) {
  if (x->values)
    x->values[position] = value;
  else
    scalar_store(&t->code, x->dtype, trace_base(t, x), offset_of(x, position), value);
}

scalar trace_address(tracer *t, const tensor *x, int64_t position) {
  scalar base = trace_base(t, x);
  /* An address that is worked out where it is used keeps no register busy. */
  scalar first = t->code.ops.count;
  scalar address =
      scalar_integer(&t->code, X86_ADD, base, scalar_number(&t->code, offset_of(x, position)));
  scalar_hide(&t->code, first);
  return address;
}

void trace_load_values(tracer *t, const tensor *x) {
  for (int64_t i = 0; x->values && i < x->elements; i++)
    x->values[i] = scalar_load(&t->code, x->dtype, trace_base(t, x), offset_of(x, i));
}

void trace_store_values(tracer *t, const tensor *x) {
  for (int64_t i = 0; x->values && !x->unchanging && i < x->elements; i++)
    if (x->values[i])
      scalar_store(&t->code, x->dtype, trace_base(t, x), offset_of(x, i), x->values[i]);
}

void trace_expose(tracer *t, tensor *x, bool writes) {
  enum { MOST_STORED = 8 };
  if (!x->values || x->unchanging) return;
  if (writes || x->elements > MOST_STORED) {
    x->values = NULL;
    t->outdated = true;
  }
  trace_store_values(t, x);
}
