/* Numbers from the small text files of /proc and /sys. What is missing counts as 0. */
#ifndef STK_BASE_LIMITS_SYSTEM_FILES_H
#define STK_BASE_LIMITS_SYSTEM_FILES_H

#include <stdint.h>

/* The number at this position, from 0, in the file's first line. */
int64_t stk_system_number(const char *folder, const char *name, int position);

/* The sum of the numbers that follow these keys at the starts of lines. */
int64_t stk_system_total(const char *folder, const char *name, const char *const *keys, int count);

#endif
