/* Elements from the host's own code: the attachment of a "generator" dataset. */
#ifndef STK_DATA_STAGES_SOURCES_GENERATOR_H
#define STK_DATA_STAGES_SOURCES_GENERATOR_H

#include "data/columns/block.h"

/* Takes over a sealed block of one element, or NULL for the end. Returns whether it wants more. */
typedef bool (*stk_element_sink)(void *context, stk_block *element);

typedef struct stk_generator {
  stk_ref ref;
  /* Gives elements to the sink for as long as it wants them. It may block. *pass is NULL at the
   * first call of a pass, and is the callee's to set. `argument` is that of the enclosing
   * interleave, or NULL. A failure ends the pass. */
  stk_status (*draw)(struct stk_generator *generator, const stk_block *argument, void **pass,
                     stk_element_sink sink, void *context);
  /* Must not block. */
  void (*end_pass)(void *pass);
} stk_generator;

#endif
