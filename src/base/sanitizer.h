/* What the library's own allocators tell AddressSanitizer, so that they hide nothing from it. */
#ifndef STK_BASE_SANITIZER_H
#define STK_BASE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define STK_CHECKS_ADDRESSES 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define STK_CHECKS_ADDRESSES 1
#endif
#endif

#ifdef STK_CHECKS_ADDRESSES
#include <sanitizer/asan_interface.h>
#define STK_FORBID(memory, size) __asan_poison_memory_region(memory, size)
#define STK_PERMIT(memory, size) __asan_unpoison_memory_region(memory, size)
#else
#define STK_CHECKS_ADDRESSES 0
#define STK_FORBID(memory, size) ((void)(memory), (void)(size))
#define STK_PERMIT(memory, size) ((void)(memory), (void)(size))
#endif

#endif
