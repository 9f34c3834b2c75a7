/* Reference counts for what threads share. Embed one as the first member. */
#ifndef STK_IO_MEMORY_REF_H
#define STK_IO_MEMORY_REF_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct stk_ref {
  atomic_long count;
  int64_t footprint; /* at most this many bytes of data stay alive for the object's sake */
  void (*destroy)(struct stk_ref *ref);
} stk_ref;

static inline void stk_ref_init(stk_ref *ref, void (*destroy)(stk_ref *ref)) {
  atomic_init(&ref->count, 1);
  ref->footprint = 0;
  ref->destroy = destroy;
}

/* Both take an object that starts with a stk_ref, or NULL. */
static inline void *stk_retain(void *object) {
  if (object) atomic_fetch_add_explicit(&((stk_ref *)object)->count, 1, memory_order_relaxed);
  return object;
}

/* Acquire-release, so that every other holder's last use comes before the destruction. */
static inline void stk_release(void *object) {
  stk_ref *ref = object;
  if (ref && atomic_fetch_sub_explicit(&ref->count, 1, memory_order_acq_rel) == 1)
    ref->destroy(ref);
}

#endif
