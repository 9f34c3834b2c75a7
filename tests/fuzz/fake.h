/* For stand-ins. CMakeLists.txt has the linker send the library's uses of a symbol to its own. */
#ifndef STK_TESTS_FUZZ_FAKE_H
#define STK_TESTS_FUZZ_FAKE_H

#include "fuzz.h"

/* These declare fake_NAME and real_NAME, with the type of stk_NAME. */
#define FAKE(name) extern __typeof__(stk_##name) fake_##name __asm__("__wrap_stk_" #name)
#define REAL(name) extern __typeof__(stk_##name) real_##name __asm__("__real_stk_" #name)

#endif
