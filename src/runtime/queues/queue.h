/* What infeeds and outfeeds share: a number, which a program takes as an operand to name one. So a
 * compiled program can serve any queue of the right shapes. Any thread may call. */
#ifndef STK_RUNTIME_QUEUES_QUEUE_H
#define STK_RUNTIME_QUEUES_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

#include "base/status.h"
#include "io/memory/ref.h"

typedef enum { STK_INFEED, STK_OUTFEED } stk_queue_kind;

typedef struct stk_queue {
  stk_ref ref;
  stk_queue_kind kind;
  int32_t number;
  bool inherited;       /* through a fork */
  pthread_mutex_t lock; /* guards the queue's own state */
  struct stk_queue *next;
} stk_queue;

/* Gives a zeroed queue its number. Whoever opens it must close it. */
void stk_queue_open(stk_queue *queue, stk_queue_kind kind, void (*destroy)(stk_ref *ref));

/* Programs no longer find it; it is destroyed when those that use it have let go. Accepts NULL. */
void stk_queue_close(stk_queue *queue);

/* Fails for an inherited queue, whose lock must not be waited for. */
stk_status stk_queue_check_process(const stk_queue *queue);

/* A new reference. */
stk_status stk_queue_find(stk_queue_kind kind, int32_t number, stk_queue **out);

/* A wait lasts at most this long between two polls of the host. */
enum { STK_QUEUE_WAIT_NS = 20000000 };

/* When such a wait that starts now ends, on the clock of pthread's timed calls. */
struct timespec stk_queue_deadline(void);

#endif
