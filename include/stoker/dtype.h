/* Element types. The numbers are part of stored formats: add at the end only. */
#ifndef STOKER_DTYPE_H
#define STOKER_DTYPE_H

#include <stddef.h>

#include "stoker/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  STK_BOOL, /* one byte, 0 or 1 */
  STK_I8,
  STK_I16,
  STK_I32,
  STK_I64,
  STK_U8,
  STK_U16,
  STK_U32,
  STK_U64,
  STK_F16,
  STK_BF16,
  STK_F32,
  STK_F64,
  STK_C64,
  STK_C128,
  STK_STRING, /* a stk_bytes an element; the input engine only */
  STK_TOKEN,  /* orders side effects and takes no bytes */
  STK_I4,     /* types narrower than a byte take one byte an element */
  STK_U4,
  STK_I2,
  STK_U2,
  STK_F8E5M2,
  STK_F8E4M3,
  STK_F8E3M4,
  STK_F8E4M3FN,
  STK_F8E5M2FNUZ,
  STK_F8E4M3FNUZ,
  STK_F8E4M3B11FNUZ,
  STK_F8E8M0FNU,
  STK_F6E3M2FN,
  STK_F6E2M3FN,
  STK_F4E2M1FN,
  STK_F8E5M3FNU,
  STK_DTYPE_COUNT
} stk_dtype;

/* A borrowed run of bytes. */
typedef struct {
  const unsigned char *data;
  size_t size;
} stk_bytes;

/* NumPy's name for the type, such as "float32". */
STK_API const char *stk_dtype_name(stk_dtype dtype);

/* Bytes an element. */
STK_API size_t stk_dtype_size(stk_dtype dtype);

#ifdef __cplusplus
}
#endif
#endif
