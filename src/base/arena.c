#include "base/arena.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/sanitizer.h"

enum { ALIGNMENT = 16, BLOCK_BYTES = 32 << 10 };

struct stk_arena_block {
  struct stk_arena_block *next;
  _Alignas(ALIGNMENT) char bytes[];
};

void stk_arena_free(stk_arena *arena) {
  for (struct stk_arena_block *block = arena->blocks, *next; block; block = next) {
    next = block->next;
    stk_free(block);
  }
  *arena = (stk_arena){0};
}

static char *add_block(stk_arena *arena, size_t bytes) {
  struct stk_arena_block *block = stk_calloc(1, sizeof *block + bytes);
  if (!block) return NULL;
  block->next = arena->blocks;
  arena->blocks = block;
  return block->bytes;
}

void *stk_arena_alloc(stk_arena *arena, size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return NULL;
  if (bytes > BLOCK_BYTES / 4) return add_block(arena, bytes);
  size_t room = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (!room || STK_CHECKS_ADDRESSES) room += ALIGNMENT;
  if (!arena->next || room > (size_t)(arena->end - arena->next)) {
    char *fresh = add_block(arena, BLOCK_BYTES);
    if (!fresh) return NULL;
    arena->next = fresh;
    arena->end = fresh + BLOCK_BYTES;
    STK_FORBID(fresh, BLOCK_BYTES);
  }
  STK_PERMIT(arena->next, bytes);
  arena->next += room;
  return arena->next - room;
}

stk_status stk_arena_try(stk_arena *arena, stk_status (*body)(void *context), void *context) {
  jmp_buf here;
  jmp_buf *outer = arena->on_exhaustion;
  if (setjmp(here)) {
    arena->on_exhaustion = outer;
    return stk_out_of_memory();
  }
  arena->on_exhaustion = &here;
  stk_status status = body(context);
  arena->on_exhaustion = outer;
  return status;
}

void *stk_arena_new(stk_arena *arena, size_t count, size_t size) {
  void *memory = stk_arena_alloc(arena, count, size);
  if (!memory) longjmp(*arena->on_exhaustion, 1);
  return memory;
}

void *stk_arena_copy(stk_arena *arena, const void *items, size_t count, size_t size) {
  void *copy = stk_arena_new(arena, count, size);
  if (count && size) memcpy(copy, items, count * size);
  return copy;
}

char *stk_arena_format(stk_arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  size_t size = length < 0 ? 1 : (size_t)length + 1;
  char *text = stk_arena_new(arena, size, 1);
  va_start(args, format);
  vsnprintf(text, size, format, args);
  va_end(args);
  return text;
}

void *stk_arena_grow(stk_arena *arena, void *items, int *capacity, size_t size) {
  if (*capacity > INT_MAX / 2) longjmp(*arena->on_exhaustion, 1);
  int larger = *capacity ? 2 * *capacity : 4;
  void *moved = stk_arena_new(arena, (size_t)larger, size);
  if (*capacity) memcpy(moved, items, (size_t)*capacity * size);
  *capacity = larger;
  return moved;
}
