/* For "did you mean". */
#ifndef STK_BASE_OPTIONS_SPELLING_H
#define STK_BASE_OPTIONS_SPELLING_H

#include <stddef.h>

/* How many letters must be added, dropped, replaced or swapped with a neighbour to turn `word` into
 * `name`, whatever their case. Only the first 127 of each count. */
int stk_edit_distance(const char *word, size_t size, const char *name);

#endif
