/* The elementwise ops over whole tensors. */
#include <math.h>

#include "base/minifloat.h"
#include "base/util.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"

static int64_t element_count(const stk_evaluation *eval) {
  return stk_shape_elements(stk_result_shape(eval, 0));
}

static stk_scalar operand_at(const stk_evaluation *eval, int operand, int64_t index) {
  return stk_scalar_load(stk_operand_shape(eval, operand).dtype, eval->operands[operand], index);
}

static void set_result(const stk_evaluation *eval, int64_t index, stk_scalar x) {
  stk_scalar_store(stk_result_shape(eval, 0).dtype, eval->results[0], index, x);
}

stk_status stk_eval_arithmetic(const stk_evaluation *eval) {
  stk_scalar_type type = stk_scalar_type_of(stk_operand_shape(eval, 0).dtype);
  bool binary = eval->node->operand_count == 2;
  for (int64_t i = 0, count = element_count(eval); i < count; i++) {
    stk_scalar x = operand_at(eval, 0, i), y = binary ? operand_at(eval, 1, i) : x;
    set_result(eval, i, stk_scalar_apply(eval->node->op, &type, x, y));
  }
  return STK_OK;
}

stk_status stk_eval_convert(const stk_evaluation *eval) {
  stk_convert_elements(stk_operand_shape(eval, 0).dtype, eval->operands[0],
                       stk_result_shape(eval, 0).dtype, eval->results[0], element_count(eval));
  return STK_OK;
}

stk_status stk_eval_compare(const stk_evaluation *eval) {
  stk_comparison direction = stk_node_int(eval->node, STK_ATTR_COMPARISON_DIRECTION);
  bool total_order = stk_node_int(eval->node, STK_ATTR_COMPARE_TYPE) == STK_COMPARE_TOTAL_ORDER;
  stk_dtype_kind kind = stk_dtype_kind_of(stk_operand_shape(eval, 0).dtype);
  uint8_t *result = eval->results[0];
  for (int64_t i = 0, count = element_count(eval); i < count; i++)
    result[i] = stk_scalar_compare(direction, total_order, kind, operand_at(eval, 0, i),
                                   operand_at(eval, 1, i));
  return STK_OK;
}

stk_status stk_eval_is_finite(const stk_evaluation *eval) {
  uint8_t *result = eval->results[0];
  for (int64_t i = 0, count = element_count(eval); i < count; i++)
    result[i] = isfinite(operand_at(eval, 0, i).f) != 0;
  return STK_OK;
}

stk_status stk_eval_complex(const stk_evaluation *eval) {
  for (int64_t i = 0, count = element_count(eval); i < count; i++) {
    stk_scalar z = {.c = stk_complex(operand_at(eval, 0, i).f, operand_at(eval, 1, i).f)};
    set_result(eval, i, z);
  }
  return STK_OK;
}

stk_status stk_eval_clamp(const stk_evaluation *eval) {
  stk_scalar_type type = stk_scalar_type_of(stk_result_shape(eval, 0).dtype);
  for (int64_t i = 0, count = element_count(eval); i < count; i++) {
    stk_scalar raised =
        stk_scalar_apply(STK_OP_MAXIMUM, &type, operand_at(eval, 1, i), operand_at(eval, 0, i));
    set_result(eval, i, stk_scalar_apply(STK_OP_MINIMUM, &type, raised, operand_at(eval, 2, i)));
  }
  return STK_OK;
}

/* A float32 that went through a double would be rounded twice. */
stk_status stk_eval_fma(const stk_evaluation *eval) {
  bool single = stk_result_shape(eval, 0).dtype == STK_F32;
  for (int64_t i = 0, count = element_count(eval); i < count; i++) {
    double a = operand_at(eval, 0, i).f, b = operand_at(eval, 1, i).f, c = operand_at(eval, 2, i).f;
    set_result(eval, i,
               (stk_scalar){.f = single ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c)});
  }
  return STK_OK;
}

stk_status stk_eval_select(const stk_evaluation *eval) {
  size_t size = stk_dtype_size(stk_result_shape(eval, 0).dtype);
  const uint8_t *which = eval->operands[0];
  for (size_t i = 0, count = (size_t)element_count(eval); i < count; i++)
    memcpy((char *)eval->results[0] + i * size,
           (const char *)eval->operands[which[i] ? 1 : 2] + i * size, size);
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

stk_status stk_eval_reduce_precision(const stk_evaluation *eval) {
  float_format from = format_of(stk_result_shape(eval, 0).dtype), to = from;
  to.exponent_bits = (int)stk_clamp(stk_node_int(eval->node, STK_ATTR_EXPONENT_BITS), 1, 64);
  to.mantissa_bits = (int)stk_clamp(stk_node_int(eval->node, STK_ATTR_MANTISSA_BITS), 0, 64);
  /* A minifloat is loaded as a double, whose format `from` then is. */
  bool widens = stk_is_minifloat(stk_result_shape(eval, 0).dtype);
  stk_dtype storage = widens ? stk_result_shape(eval, 0).dtype : from.storage;
  for (int64_t i = 0, count = element_count(eval); i < count; i++) {
    stk_scalar x = stk_scalar_load(storage, eval->operands[0], i);
    x.u = reduce_precision(x.u, from, to);
    stk_scalar_store(storage, eval->results[0], i, x);
  }
  return STK_OK;
}
