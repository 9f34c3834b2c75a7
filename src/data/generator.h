/* Elements from the host's own code: the attachment of a "generator" dataset. */
#ifndef STK_DATA_GENERATOR_H
#define STK_DATA_GENERATOR_H

#include "data/block.h"

typedef struct stk_generator {
  stk_ref ref;
  /* Sets *out to a sealed block of one element, or leaves it NULL at the end. It may block. *pass
   * is NULL at the first call of a pass, and is the callee's to set. `argument` is that of the
   * enclosing interleave, or NULL. A failure ends the pass. */
  stk_status (*next)(struct stk_generator *generator, const stk_block *argument, void **pass,
                     stk_block **out);
  /* Must not block. */
  void (*end_pass)(void *pass);
} stk_generator;

#endif
