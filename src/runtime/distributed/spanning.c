#include "runtime/distributed/spanning.h"

#include "base/memory.h"
#include "base/util.h"
#include "runtime/distributed/fold.h"
#include "runtime/host/float_mode.h"
#include "runtime/processes/courier.h"
#include "runtime/processes/processes.h"

/* A letter goes to each of the group's processes, and holds a section for each tensor. */
typedef struct {
  const stk_invocation *const *steps;
  const stk_node *node;
  int replicas;
  stk_opcode reducer;
  stk_post post;
  const char **sources; /* room for the larger of the replicas and the processes */
} transfer;

typedef int64_t section_size(const transfer *r, int tensor);

static stk_shape shape_of(const transfer *r, int tensor) {
  return r->node->operands[tensor]->shape;
}

static stk_status reserve_transfer(transfer *r, void *const *offers, const stk_group *group,
                                   section_size *section) {
  const stk_invocation *const *steps = (const stk_invocation *const *)offers;
  *r = (transfer){steps, steps[0]->node, group->count, .reducer = stk_reducer_of(steps[0]->node)};
  r->post.count = stk_target_number(r->node, "size") / r->replicas;
  for (int t = 0; t < r->node->operand_count; t++) r->post.bytes += section(r, t);
  int64_t room = stk_max(r->replicas, r->post.count) * (int64_t)sizeof(char *);
  STK_TRY(stk_post_reserve(&r->post, room));
  r->sources = r->post.scratch;
  return STK_OK;
}

static stk_status open_transfer(transfer *r, void *const *offers, const stk_group *group,
                                section_size *section) {
  if (stk_errands_given())
    return stk_fail(STK_FAILED_PRECONDITION, "a sum that was started has not been finished");
  STK_TRY(reserve_transfer(r, offers, group, section));
  return stk_post_open(&r->post, stk_collective_signature(r->node), r->steps[0]->host);
}

/* Folds `count` elements of the replicas' operands, from `first`, to a place in the outbox. */
static void fold_operands(const transfer *r, int tensor, int64_t first, int64_t count,
                          char *target) {
  if (!count) return;
  stk_dtype dtype = shape_of(r, tensor).dtype;
  for (int i = 0; i < r->replicas; i++)
    r->sources[i] =
        (const char *)r->steps[i]->operands[tensor] + first * (int64_t)stk_dtype_size(dtype);
  stk_fold_arrays(&(stk_array_fold){r->reducer, dtype, r->sources, r->replicas, &target, 1}, 0,
                  count);
}

static void fold_letters(const transfer *r, int tensor, int64_t offset, int64_t count,
                         char *target) {
  for (int p = 0; p < r->post.count; p++) r->sources[p] = stk_letter_from(&r->post, p) + offset;
  stk_fold_arrays(&(stk_array_fold){r->reducer, shape_of(r, tensor).dtype, r->sources,
                                    r->post.count, &target, 1},
                  0, count);
}

static void deliver(const transfer *r, int tensor, int64_t offset, const char *from,
                    int64_t bytes) {
  for (int i = 0; bytes && i < r->replicas; i++)
    memcpy((char *)r->steps[i]->results[tensor] + offset, from, (size_t)bytes);
}

static int64_t part_start(const transfer *r, int tensor, int process) {
  return stk_part_start(shape_of(r, tensor), process, r->post.count);
}

static int64_t part_length(const transfer *r, int tensor, int process) {
  return part_start(r, tensor, process + 1) - part_start(r, tensor, process);
}

static int64_t bytes_of(const transfer *r, int tensor, int64_t elements) {
  return elements * (int64_t)stk_dtype_size(shape_of(r, tensor).dtype);
}

static int64_t part_section(const transfer *r, int tensor) {
  return stk_round_up(bytes_of(r, tensor, part_length(r, tensor, 0)), STK_CACHE_LINE);
}

static void write_parts(const transfer *r) {
  int64_t at = 0;
  for (int t = 0; t < r->node->operand_count; at += part_section(r, t++))
    for (int p = 0; p < r->post.count; p++)
      fold_operands(r, t, part_start(r, t, p), part_length(r, t, p),
                    stk_letter_to(&r->post, p) + at);
}

/* Each process totals one part of every tensor, and then sends that to all. */
static stk_status total_parts(transfer *r) {
  STK_TRY(stk_post_exchange(&r->post, false));
  int64_t at = 0;
  for (int t = 0; t < r->node->operand_count; at += part_section(r, t++))
    fold_letters(r, t, at, part_length(r, t, r->post.position), r->post.circular + at);
  return stk_post_exchange(&r->post, true);
}

static void deliver_parts(const transfer *r) {
  int64_t at = 0;
  for (int t = 0; t < r->node->operand_count; at += part_section(r, t++))
    for (int p = 0; p < r->post.count; p++)
      deliver(r, t, bytes_of(r, t, part_start(r, t, p)), stk_letter_from(&r->post, p) + at,
              bytes_of(r, t, part_length(r, t, p)));
}

stk_status stk_spanning_all_reduce(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  transfer r;
  STK_TRY(open_transfer(&r, offers, group, part_section));
  write_parts(&r);
  STK_TRY(total_parts(&r));
  deliver_parts(&r);
  return STK_OK;
}

_Static_assert((int)STK_MOST_STARTED_SUMS <= STK_MOST_ERRANDS, "each is an errand");
static transfer started[STK_MOST_ERRANDS]; /* by the errand's number */

static stk_status carry_sum(int number, stk_host *host) {
  transfer *r = &started[number];
  STK_TRY(stk_post_open(&r->post, stk_collective_signature(r->node), host));
  uint64_t mode = stk_flush_subnormals();
  stk_status status = total_parts(r);
  stk_set_float_mode(mode);
  return status;
}

stk_status stk_spanning_start_sum(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  transfer r;
  STK_TRY(reserve_transfer(&r, offers, group, part_section));
  write_parts(&r);
  started[stk_errands_given()] = r;
  return stk_give_errand(carry_sum);
}

static bool have_same_operands(const stk_node *a, const stk_node *b) {
  bool same = a->operand_count == b->operand_count;
  for (int i = 0; same && i < a->operand_count; i++)
    same = stk_shape_equal(a->operands[i]->shape, b->operands[i]->shape);
  return same;
}

stk_status stk_spanning_finish_sum(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  const stk_invocation *const *steps = (const stk_invocation *const *)offers;
  int number = stk_errands_claimed();
  if (number == stk_errands_given() || !have_same_operands(started[number].node, steps[0]->node))
    return stk_fail(STK_FAILED_PRECONDITION, "this sum has not been started");
  STK_TRY(stk_claim_errand(steps[0]->host));
  started[number].steps = steps;
  deliver_parts(&started[number]);
  return STK_OK;
}

static int64_t gather_section(const transfer *r, int tensor) {
  return r->replicas * stk_shape_bytes(shape_of(r, tensor));
}

stk_status stk_spanning_all_gather(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  transfer r;
  STK_TRY(open_transfer(&r, offers, group, gather_section));
  stk_shape row = shape_of(&r, 0);
  for (int i = 0; i < r.replicas; i++)
    stk_copy_tensor(row, r.post.circular + i * stk_shape_bytes(row), r.steps[i]->operands[0]);
  STK_TRY(stk_post_exchange(&r.post, true));
  for (int p = 0; p < r.post.count; p++)
    deliver(&r, 0, p * r.post.bytes, stk_letter_from(&r.post, p), r.post.bytes);
  return STK_OK;
}

static int64_t row_length(const transfer *r, int tensor) {
  return stk_shape_elements(r->node->results[tensor].shape);
}

static int64_t rows_section(const transfer *r, int tensor) {
  return stk_round_up(bytes_of(r, tensor, r->replicas * row_length(r, tensor)), STK_CACHE_LINE);
}

stk_status stk_spanning_reduce_scatter(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  transfer r;
  STK_TRY(open_transfer(&r, offers, group, rows_section));
  int64_t at = 0;
  for (int t = 0; t < r.node->operand_count; at += rows_section(&r, t++)) {
    int64_t length = r.replicas * row_length(&r, t);
    for (int p = 0; p < r.post.count; p++)
      fold_operands(&r, t, p * length, length, stk_letter_to(&r.post, p) + at);
  }
  STK_TRY(stk_post_exchange(&r.post, false));
  at = 0;
  for (int t = 0; t < r.node->operand_count; at += rows_section(&r, t++))
    for (int i = 0; i < r.replicas; i++)
      fold_letters(&r, t, at + bytes_of(&r, t, i * row_length(&r, t)), row_length(&r, t),
                   r.steps[i]->results[t]);
  return STK_OK;
}
