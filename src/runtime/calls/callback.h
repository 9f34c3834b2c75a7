/* The custom call "stoker.callback", which runs a function of the embedding language on the thread
 * that runs the program. */
#ifndef STK_RUNTIME_CALLS_CALLBACK_H
#define STK_RUNTIME_CALLS_CALLBACK_H

#include "ir/graph.h"

/* The node's backend_config says which function. The tensors are valid only during the call. */
typedef stk_status stk_callback_handler(const stk_node *node, const void *const *operands,
                                        void *const *results);

/* For the whole process. */
void stk_set_callback_handler(stk_callback_handler *handler);

#endif
