/* A program compiles on the thread that asks for it. This caps how many threads do so at once. */
#ifndef STK_RUNTIME_EXECUTABLE_COMPILE_GATE_H
#define STK_RUNTIME_EXECUTABLE_COMPILE_GATE_H

#include "base/options.h"

/* Waits while max_compilation_threads others are between these two calls. */
void stk_compile_gate_enter(const stk_config *config);
void stk_compile_gate_leave(void);

#endif
