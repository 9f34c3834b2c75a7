/* The file of a saved executable: named sections under one checksum. Numbers are little-endian.
 *
 *   "STKEXEC", a byte for the format's version, a uint32 count of sections;
 *   for each: the uint32 size of its name, the uint64 size of its bytes, the name, zeros up to a
 *   multiple of 64 in the file, the bytes;
 *   the CRC-32C of all that.
 *
 * "program" is StableHLO's portable bytecode. "options" has a line "name=value" for each option
 * that shapes the program. Readers pass over sections that they do not know. */
#ifndef STK_RUNTIME_EXECUTABLE_SAVED_H
#define STK_RUNTIME_EXECUTABLE_SAVED_H

#include "base/status.h"
#include "stoker/dtype.h"

#define STK_SECTION_PROGRAM "program"
#define STK_SECTION_OPTIONS "options"

typedef struct {
  const char *name;
  stk_bytes bytes;
} stk_section;

/* Release what these two make with stk_saved_free. */
stk_status stk_saved_encode(const stk_section *sections, int count, stk_bytes *out);
stk_status stk_saved_read(const char *path, stk_bytes *out); /* and checks it */
void stk_saved_free(stk_bytes file);

/* Any bytes are safe to pass. Damage is STK_DATA_LOSS, and a later format STK_UNIMPLEMENTED. */
stk_status stk_saved_check(stk_bytes file);

/* Points into `file`, which has been checked. Fails with STK_NOT_FOUND. */
stk_status stk_saved_find(stk_bytes file, const char *name, stk_bytes *out);

/* Writes any bytes, creating local folders as needed. The file appears whole or not at all. */
stk_status stk_saved_write(const char *path, stk_bytes file);

#endif
