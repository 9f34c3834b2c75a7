/* CRC-32C, on the processor's own instructions where it has them. */
#ifndef STK_IO_CRC32C_H
#define STK_IO_CRC32C_H

#include <stdint.h>

#include "stoker/dtype.h"

uint32_t stk_crc32c(const void *data, size_t size);

/* The same for many messages, several at a time: one alone leaves the CRC unit mostly idle. */
void stk_crc32c_many(const stk_bytes *messages, int64_t count, uint32_t *out);

/* By table, whatever the processor. */
uint32_t stk_crc32c_portable(const void *data, size_t size);

/* The form in which TFRecord stores a checksum. */
static inline uint32_t stk_crc_mask(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8U; }

#endif
