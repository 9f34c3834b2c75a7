/* The cache lines that a matrix kernel is to fetch while it multiplies. Memory is some ten times
 * slower than the multipliers, and they would otherwise wait for it. */
#ifndef STK_RUNTIME_EXEC_STEPS_WISHES_H
#define STK_RUNTIME_EXEC_STEPS_WISHES_H

#include "runtime/exec/steps/steps.h"

enum { STK_MOST_WISHES = 2048 };

typedef struct {
  int count, room;
  const stk_step *step;
  const stk_frame *frame;
  double cycles_left;     /* of the step's work on this chunk */
  int64_t lines_left;     /* of its `fetches` */
  int fetch;              /* the next of them */
  const char *line, *end; /* what is left of the one in hand */
  const char *lines[STK_MOST_WISHES];
} stk_wishes;

/* For a step that is about to work for so many cycles. */
void stk_start_wishes(stk_wishes *w, const stk_step *step, const stk_frame *frame, double cycles);

/* Empties the list, for a call of a kernel that takes so many cycles. */
void stk_clear_wishes(stk_wishes *w, double cycles);

void stk_wish_run(stk_wishes *w, const char *start, int64_t bytes);

/* The elements at base[outer[i] + inner[j]], of which those along `inner` are mostly adjacent. */
void stk_wish_grid(stk_wishes *w, const char *base, int64_t size, const int64_t *outer,
                   int64_t outer_count, const int64_t *inner, int64_t inner_count);

/* Adds what the steps after this one will need, once they are near, and gives the list to the
 * block. */
void stk_grant_wishes(stk_wishes *w, stk_block_product *block);

#endif
