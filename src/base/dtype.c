#include "base/dtype.h"

static const struct {
  const char *name;
  size_t size;
  int bits;
  stk_dtype_kind kind;
} dtypes[STK_DTYPE_COUNT] = {
    [STK_BOOL] = {"bool", 1, 1, STK_KIND_BOOL},
    [STK_I4] = {"int4", 1, 4, STK_KIND_SIGNED},
    [STK_I8] = {"int8", 1, 8, STK_KIND_SIGNED},
    [STK_I16] = {"int16", 2, 16, STK_KIND_SIGNED},
    [STK_I32] = {"int32", 4, 32, STK_KIND_SIGNED},
    [STK_I64] = {"int64", 8, 64, STK_KIND_SIGNED},
    [STK_U4] = {"uint4", 1, 4, STK_KIND_UNSIGNED},
    [STK_U8] = {"uint8", 1, 8, STK_KIND_UNSIGNED},
    [STK_U16] = {"uint16", 2, 16, STK_KIND_UNSIGNED},
    [STK_U32] = {"uint32", 4, 32, STK_KIND_UNSIGNED},
    [STK_U64] = {"uint64", 8, 64, STK_KIND_UNSIGNED},
    [STK_F16] = {"float16", 2, 16, STK_KIND_FLOAT},
    [STK_BF16] = {"bfloat16", 2, 16, STK_KIND_FLOAT},
    [STK_F32] = {"float32", 4, 32, STK_KIND_FLOAT},
    [STK_F64] = {"float64", 8, 64, STK_KIND_FLOAT},
    [STK_C64] = {"complex64", 8, 64, STK_KIND_COMPLEX},
    [STK_C128] = {"complex128", 16, 128, STK_KIND_COMPLEX},
    [STK_I2] = {"int2", 1, 2, STK_KIND_SIGNED},
    [STK_U2] = {"uint2", 1, 2, STK_KIND_UNSIGNED},
    [STK_F8E5M2] = {"float8_e5m2", 1, 8, STK_KIND_FLOAT},
    [STK_F8E4M3] = {"float8_e4m3", 1, 8, STK_KIND_FLOAT},
    [STK_F8E3M4] = {"float8_e3m4", 1, 8, STK_KIND_FLOAT},
    [STK_F8E4M3FN] = {"float8_e4m3fn", 1, 8, STK_KIND_FLOAT},
    [STK_F8E5M2FNUZ] = {"float8_e5m2fnuz", 1, 8, STK_KIND_FLOAT},
    [STK_F8E4M3FNUZ] = {"float8_e4m3fnuz", 1, 8, STK_KIND_FLOAT},
    [STK_F8E4M3B11FNUZ] = {"float8_e4m3b11fnuz", 1, 8, STK_KIND_FLOAT},
    [STK_F8E8M0FNU] = {"float8_e8m0fnu", 1, 8, STK_KIND_FLOAT},
    [STK_F6E3M2FN] = {"float6_e3m2fn", 1, 6, STK_KIND_FLOAT},
    [STK_F6E2M3FN] = {"float6_e2m3fn", 1, 6, STK_KIND_FLOAT},
    [STK_F8E5M3FNU] = {"float8_e5m3fnu", 1, 8, STK_KIND_FLOAT},
    [STK_F4E2M1FN] = {"float4_e2m1fn", 1, 4, STK_KIND_FLOAT},
    [STK_STRING] = {"string", sizeof(stk_bytes), 0, STK_KIND_OPAQUE},
    [STK_TOKEN] = {"token", 0, 0, STK_KIND_OPAQUE},
};

static bool is_known(stk_dtype dtype) { return (unsigned)dtype < STK_DTYPE_COUNT; }

const char *stk_dtype_name(stk_dtype dtype) {
  return is_known(dtype) ? dtypes[dtype].name : "unknown";
}

size_t stk_dtype_size(stk_dtype dtype) { return is_known(dtype) ? dtypes[dtype].size : 0; }

stk_dtype_kind stk_dtype_kind_of(stk_dtype dtype) { return dtypes[dtype].kind; }

int stk_dtype_bits(stk_dtype dtype) { return dtypes[dtype].bits; }
