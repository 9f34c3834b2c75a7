/* Threads for work that may block, which the tiles' must not. They are kept between jobs. */
#ifndef STK_PLATFORM_SPARE_THREADS_H
#define STK_PLATFORM_SPARE_THREADS_H

#include "base/status.h"

typedef struct stk_spare_thread stk_spare_thread;

/* Starts run(argument) on an idle thread or a new one. */
stk_status stk_spare_thread_start(void (*run)(void *argument), void *argument,
                                  stk_spare_thread **out);

/* Waits for `run` to return, and gives the thread back. */
void stk_spare_thread_join(stk_spare_thread *thread);

#endif
