/* The elementwise ops over whole tensors. */
#include <math.h>

#include "base/minifloat.h"
#include "base/util.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"

static int64_t element_count(const stk_step *step) {
  return stk_shape_elements(stk_result_shape(step, 0));
}

static stk_scalar operand_at(const stk_step *step, int operand, int64_t index) {
  return stk_scalar_load(stk_operand_shape(step, operand).dtype, step->operands[operand], index);
}

static void set_result(const stk_step *step, int64_t index, stk_scalar x) {
  stk_scalar_store(stk_result_shape(step, 0).dtype, step->results[0], index, x);
}

stk_status stk_eval_arithmetic(const stk_step *step) {
  stk_scalar_type type = stk_scalar_type_of(stk_operand_shape(step, 0).dtype);
  bool binary = step->node->operand_count == 2;
  for (int64_t i = 0, count = element_count(step); i < count; i++) {
    stk_scalar x = operand_at(step, 0, i), y = binary ? operand_at(step, 1, i) : x;
    set_result(step, i, stk_scalar_apply(step->node->op, &type, x, y));
  }
  return STK_OK;
}

stk_status stk_eval_convert(const stk_step *step) {
  stk_convert_elements(stk_operand_shape(step, 0).dtype, step->operands[0],
                       stk_result_shape(step, 0).dtype, step->results[0], element_count(step));
  return STK_OK;
}

stk_status stk_eval_compare(const stk_step *step) {
  stk_comparison direction = stk_node_int(step->node, STK_ATTR_COMPARISON_DIRECTION);
  bool total_order = stk_node_int(step->node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER;
  stk_dtype_kind kind = stk_dtype_kind_of(stk_operand_shape(step, 0).dtype);
  uint8_t *result = step->results[0];
  for (int64_t i = 0, count = element_count(step); i < count; i++)
    result[i] = stk_scalar_compare(direction, total_order, kind, operand_at(step, 0, i),
                                   operand_at(step, 1, i));
  return STK_OK;
}

stk_status stk_eval_is_finite(const stk_step *step) {
  uint8_t *result = step->results[0];
  for (int64_t i = 0, count = element_count(step); i < count; i++)
    result[i] = isfinite(operand_at(step, 0, i).f) != 0;
  return STK_OK;
}

stk_status stk_eval_complex(const stk_step *step) {
  for (int64_t i = 0, count = element_count(step); i < count; i++) {
    stk_scalar z = {.c = stk_complex(operand_at(step, 0, i).f, operand_at(step, 1, i).f)};
    set_result(step, i, z);
  }
  return STK_OK;
}

stk_status stk_eval_clamp(const stk_step *step) {
  stk_scalar_type type = stk_scalar_type_of(stk_result_shape(step, 0).dtype);
  for (int64_t i = 0, count = element_count(step); i < count; i++) {
    stk_scalar raised =
        stk_scalar_apply(STK_OP_MAXIMUM, &type, operand_at(step, 1, i), operand_at(step, 0, i));
    set_result(step, i, stk_scalar_apply(STK_OP_MINIMUM, &type, raised, operand_at(step, 2, i)));
  }
  return STK_OK;
}

/* A float32 that went through a double would be rounded twice. */
stk_status stk_eval_fma(const stk_step *step) {
  bool single = stk_result_shape(step, 0).dtype == STK_F32;
  for (int64_t i = 0, count = element_count(step); i < count; i++) {
    double a = operand_at(step, 0, i).f, b = operand_at(step, 1, i).f, c = operand_at(step, 2, i).f;
    set_result(step, i,
               (stk_scalar){.f = single ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c)});
  }
  return STK_OK;
}

stk_status stk_eval_select(const stk_step *step) {
  size_t size = stk_dtype_size(stk_result_shape(step, 0).dtype);
  const uint8_t *which = step->operands[0];
  for (size_t i = 0, count = (size_t)element_count(step); i < count; i++)
    memcpy((char *)step->results[0] + i * size,
           (const char *)step->operands[which[i] ? 1 : 2] + i * size, size);
  return STK_OK;
}

typedef struct {
  int exponent_bits, mantissa_bits;
  stk_dtype storage;
} float_format;

static float_format format_of(stk_dtype dtype) {
  switch (dtype) {
    case STK_F16: return (float_format){5, 10, STK_U16};
    case STK_BF16: return (float_format){8, 7, STK_U16};
    case STK_F32: return (float_format){8, 23, STK_U32};
    default: return (float_format){11, 52, STK_U64};
  }
}

/* Rounds to nearest even. What the narrower exponent cannot hold as a normal number becomes
 * infinity or zero. */
static uint64_t reduce_precision(uint64_t bits, float_format from, float_format to) {
  int magnitude_bits = from.exponent_bits + from.mantissa_bits;
  uint64_t magnitude = stk_low_bits(bits, magnitude_bits), sign = bits ^ magnitude;
  uint64_t infinity = stk_low_bits(UINT64_MAX, from.exponent_bits) << from.mantissa_bits;
  if (magnitude > infinity) return bits;
  if (to.mantissa_bits < from.mantissa_bits) {
    uint64_t unit = UINT64_C(1) << (from.mantissa_bits - to.mantissa_bits);
    magnitude = (magnitude + unit / 2 - 1 + ((magnitude & unit) != 0)) & ~(unit - 1);
  }
  if (to.exponent_bits < from.exponent_bits) {
    int64_t bias = (1 << (from.exponent_bits - 1)) - 1, reach = (1 << (to.exponent_bits - 1)) - 1;
    int64_t exponent = (int64_t)(magnitude >> from.mantissa_bits) - bias;
    if (exponent > reach) magnitude = infinity;
    if (exponent <= -reach) magnitude = 0;
  }
  return sign | magnitude;
}

stk_status stk_eval_reduce_precision(const stk_step *step) {
  float_format from = format_of(stk_result_shape(step, 0).dtype), to = from;
  to.exponent_bits = (int)stk_clamp(stk_node_int(step->node, STK_ATTR_EXPONENT_BITS), 1, 64);
  to.mantissa_bits = (int)stk_clamp(stk_node_int(step->node, STK_ATTR_MANTISSA_BITS), 0, 64);
  /* A minifloat is loaded as a double, whose format `from` then is. */
  bool widens = stk_is_minifloat(stk_result_shape(step, 0).dtype);
  stk_dtype storage = widens ? stk_result_shape(step, 0).dtype : from.storage;
  for (int64_t i = 0, count = element_count(step); i < count; i++) {
    stk_scalar x = stk_scalar_load(storage, step->operands[0], i);
    x.u = reduce_precision(x.u, from, to);
    stk_scalar_store(storage, step->results[0], i, x);
  }
  return STK_OK;
}
