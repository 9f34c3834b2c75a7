/* Memory that is freed all at once. An arena belongs to one thread at a time; a zeroed one is
 * ready for use. Its memory is zeroed and aligned to 16 bytes.
 *
 * Code that owns nothing but arena memory (the reader, the passes) runs under stk_arena_try and
 * allocates with stk_arena_new, which never returns NULL: exhaustion unwinds to the try. */
#ifndef STK_BASE_ARENA_H
#define STK_BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

#include "base/status.h"

typedef struct {
  struct stk_arena_block *blocks;
  char *next, *end;
  jmp_buf *on_exhaustion;
} stk_arena;

void stk_arena_free(stk_arena *arena);

/* NULL if memory ran out or the size overflows. */
void *stk_arena_alloc(stk_arena *arena, size_t count, size_t size);

/* Returns what `body` returns, or out-of-memory if an allocation below unwound it. Calls nest, but
 * `body` must not allocate by unwinding from an arena whose try is further out. */
stk_status stk_arena_try(stk_arena *arena, stk_status (*body)(void *context), void *context);

/* Only under stk_arena_try: */
void *stk_arena_new(stk_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *stk_arena_copy(stk_arena *arena, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
char *stk_arena_format(stk_arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
void *stk_arena_grow(stk_arena *arena, void *items, int *capacity, size_t size);

#define STK_NEW(arena, type, count) ((type *)stk_arena_new(arena, (size_t)(count), sizeof(type)))

/* A growing array in an arena. A zeroed one is empty; a push may move the items. */
#define STK_LIST(type)   \
  struct {               \
    type *items;         \
    int count, capacity; \
  }

/* Just past its items. An empty list has no memory, to which not even 0 may be added. */
#define STK_END(list) ((list).count ? (list).items + (list).count : (list).items)

#define STK_PUSH(arena, list, ...)                                                                \
  do {                                                                                            \
    if ((list).count == (list).capacity)                                                          \
      (list).items = stk_arena_grow(arena, (list).items, &(list).capacity, sizeof *(list).items); \
    (list).items[(list).count] = (__VA_ARGS__);                                                   \
    (list).count++;                                                                               \
  } while (0)

#endif
