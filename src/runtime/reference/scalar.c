/* Loading, storing and converting elements. */
#include "runtime/reference/scalar.h"

#include <math.h>

#include "base/minifloat.h"
#include "base/util.h"

stk_scalar_type stk_scalar_type_of(stk_dtype dtype) {
  return (stk_scalar_type){dtype, stk_dtype_kind_of(dtype), stk_dtype_bits(dtype),
                           (int)stk_dtype_size(dtype)};
}

stk_scalar stk_scalar_load(stk_dtype dtype, const void *array, int64_t index) {
  const uint8_t *bytes = array;
  const uint16_t *halves = array;
  const float *floats = array;
  const double *doubles = array;
  switch (dtype) {
    case STK_BOOL: return (stk_scalar){.u = bytes[index] != 0};
    case STK_I2: return (stk_scalar){.i = stk_sign_extend(bytes[index], 2)};
    case STK_I4: return (stk_scalar){.i = stk_sign_extend(bytes[index], 4)};
    case STK_I8: return (stk_scalar){.i = stk_sign_extend(bytes[index], 8)};
    case STK_I16: return (stk_scalar){.i = stk_sign_extend(halves[index], 16)};
    case STK_I32: return (stk_scalar){.i = ((const int32_t *)array)[index]};
    case STK_U2: return (stk_scalar){.u = stk_low_bits(bytes[index], 2)};
    case STK_U4: return (stk_scalar){.u = stk_low_bits(bytes[index], 4)};
    case STK_U8: return (stk_scalar){.u = bytes[index]};
    case STK_U16: return (stk_scalar){.u = halves[index]};
    case STK_U32: return (stk_scalar){.u = ((const uint32_t *)array)[index]};
    case STK_I64:
    case STK_U64: return (stk_scalar){.u = ((const uint64_t *)array)[index]};
    case STK_F16: return (stk_scalar){.f = stk_f16_to_f32(halves[index])};
    case STK_BF16: return (stk_scalar){.f = stk_bf16_to_f32(halves[index])};
    case STK_F32: return (stk_scalar){.f = floats[index]};
    case STK_F64: return (stk_scalar){.f = doubles[index]};
    case STK_C64: return (stk_scalar){.c = stk_complex(floats[2 * index], floats[2 * index + 1])};
    case STK_C128:
      return (stk_scalar){.c = stk_complex(doubles[2 * index], doubles[2 * index + 1])};
    default:
      return (stk_scalar){.f = stk_is_minifloat(dtype) ? stk_minifloat_value(dtype, bytes[index])
                                                       : 0};
  }
}

void stk_scalar_store(stk_dtype dtype, void *array, int64_t index, stk_scalar x) {
  uint8_t *bytes = array;
  uint16_t *halves = array;
  float *floats = array;
  double *doubles = array;
  switch (dtype) {
    case STK_BOOL: bytes[index] = x.u != 0; break;
    case STK_I2:
    case STK_U2: bytes[index] = (uint8_t)stk_low_bits(x.u, 2); break;
    case STK_I4:
    case STK_U4: bytes[index] = (uint8_t)stk_low_bits(x.u, 4); break;
    case STK_I8:
    case STK_U8: bytes[index] = (uint8_t)x.u; break;
    case STK_I16:
    case STK_U16: halves[index] = (uint16_t)x.u; break;
    case STK_I32:
    case STK_U32: ((uint32_t *)array)[index] = (uint32_t)x.u; break;
    case STK_I64:
    case STK_U64: ((uint64_t *)array)[index] = x.u; break;
    case STK_F16: halves[index] = stk_f32_to_f16((float)x.f); break;
    case STK_BF16: halves[index] = stk_f32_to_bf16((float)x.f); break;
    case STK_F32: floats[index] = (float)x.f; break;
    case STK_F64: doubles[index] = x.f; break;
    case STK_C64:
      floats[2 * index] = (float)creal(x.c);
      floats[2 * index + 1] = (float)cimag(x.c);
      break;
    case STK_C128:
      doubles[2 * index] = creal(x.c);
      doubles[2 * index + 1] = cimag(x.c);
      break;
    default:
      if (stk_is_minifloat(dtype)) bytes[index] = stk_minifloat_bits(dtype, x.f);
  }
}

int64_t stk_load_index(stk_dtype dtype, const void *array, int64_t index) {
  const int64_t far = INT64_C(1) << 56;
  int64_t value = stk_scalar_load(dtype, array, index).i;
  return dtype == STK_U64 && value < 0 ? far : stk_clamp(value, -far, far);
}

/* Truncates towards zero. NaN becomes 0. */
static uint64_t saturate(double x, const stk_scalar_type *to) {
  bool is_signed = to->kind == STK_KIND_SIGNED;
  uint64_t most = stk_low_bits(UINT64_MAX, to->bits - is_signed);
  double limit = (double)most + 1;
  if (isnan(x)) return 0;
  if (x >= limit) return most;
  if (!is_signed) return x <= 0 ? 0 : (uint64_t)x;
  return x <= -limit ? ~most : (uint64_t)(int64_t)x;
}

/* A wide integer goes straight to single precision, since rounding twice can miss the nearest. */
static double integer_to_real(stk_scalar x, bool is_signed, stk_dtype to) {
  if (to == STK_F64 || to == STK_C128) return is_signed ? (double)x.i : (double)x.u;
  return is_signed ? (float)x.i : (float)x.u;
}

static stk_scalar convert(stk_scalar x, const stk_scalar_type *from, const stk_scalar_type *to) {
  bool to_integer = to->kind != STK_KIND_FLOAT && to->kind != STK_KIND_COMPLEX;
  double real = 0;
  if (from->kind == STK_KIND_COMPLEX) {
    if (to->kind == STK_KIND_COMPLEX) return x;
    real = creal(x.c);
  } else if (from->kind == STK_KIND_FLOAT) {
    real = x.f;
  } else {
    if (to_integer) return x;
    real = integer_to_real(x, from->kind == STK_KIND_SIGNED, to->dtype);
  }
  if (to->kind == STK_KIND_BOOL) return (stk_scalar){.u = real != 0};
  if (to_integer) return (stk_scalar){.u = saturate(real, to)};
  return (stk_scalar){.c = stk_complex(real, 0)};
}

void stk_convert_elements(stk_dtype from, const void *source, stk_dtype to, void *target,
                          int64_t count) {
  stk_scalar_type from_type = stk_scalar_type_of(from), to_type = stk_scalar_type_of(to);
  if (from == to && count) {
    memcpy(target, source, (size_t)(count * to_type.size));
    return;
  }
  for (int64_t i = 0; i < count; i++)
    stk_scalar_store(to, target, i,
                     convert(stk_scalar_load(from, source, i), &from_type, &to_type));
}
