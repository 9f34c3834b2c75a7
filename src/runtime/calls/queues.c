#include "runtime/calls/queues.h"

#include <inttypes.h>

#include "ir/parallel/collectives.h"
#include "runtime/distributed/team.h"
#include "runtime/host/invocation.h"
#include "runtime/queues/infeed.h"
#include "runtime/queues/outfeed.h"

static stk_status find(stk_queue_kind kind, const void *const *operands, stk_queue **out) {
  return stk_queue_find(kind, *(const int32_t *)operands[0], out);
}

/* The first replica acts for all, which keeps the order of the elements. */
static stk_status together(const stk_node *node, const void *const *operands, stk_host *host,
                           void *offer, stk_meeting *meeting) {
  if (stk_team_size(host) == 1 || !stk_target_number(node, "replicas"))
    return meeting(&offer, &(const stk_group){.count = 1});
  stk_group all = stk_team_block(host, stk_team_size(host));
  uint64_t purpose = stk_collective_signature(node) + *(const uint32_t *)operands[0];
  return stk_team_meet(host, &all, purpose, offer, meeting);
}

static stk_status step_together(const stk_invocation *in, stk_meeting *meeting) {
  return together(in->node, in->operands, in->host, (void *)in, meeting);
}

/* Where an element goes: lent to `slots`, or without them copied to `results`. */
typedef struct {
  const stk_node *node;
  const void *const *operands;
  stk_host *host;
  const void **slots;
  void *const *results;
} delivery;

static void release_element(void *owner) { stk_release(owner); }

static stk_status deliver(void *context, const stk_feed_tensor *tensors, stk_ref *owner) {
  const delivery *to = context;
  for (int i = 0; i < to->node->result_count; i++) {
    stk_shape wanted = to->node->results[i].shape;
    if (!stk_shape_equal(wanted, tensors[i].shape))
      return stk_fail(STK_INVALID_ARGUMENT, "tensor %d of the next element is %s, not %s", i,
                      stk_shape_format(tensors[i].shape).text, stk_shape_format(wanted).text);
    if (to->slots)
      to->slots[i] = tensors[i].data;
    else
      stk_copy_tensor(wanted, to->results[i], tensors[i].data);
  }
  if (!to->slots) return STK_OK;
  return stk_host_hold(to->host, (stk_hold){(void *)to->slots, stk_retain(owner), release_element});
}

typedef struct {
  void *const *deliveries;
  int count;
} recipients;

static stk_status deliver_to_all(void *context, const stk_feed_tensor *tensors, stk_ref *owner) {
  const recipients *to = context;
  for (int i = 0; i < to->count; i++) STK_TRY(deliver(to->deliveries[i], tensors, owner));
  return STK_OK;
}

static stk_status deal_from(stk_infeed *infeed, void *const *deliveries, int count) {
  const delivery *first = deliveries[0];
  if (stk_infeed_width(infeed) != first->node->result_count)
    return stk_fail(STK_INVALID_ARGUMENT, "an element has %d tensors, not %d",
                    stk_infeed_width(infeed), first->node->result_count);
  bool fills = count > 1 && stk_target_has_option(first->node, "fill"), continues = true;
  STK_TRY(stk_infeed_take(infeed, first->host, deliver_to_all,
                          &(recipients){deliveries, fills ? count : 1}));
  for (int i = 1; i < count; i++) {
    if (fills && continues) STK_TRY(stk_infeed_continues(infeed, first->host, &continues));
    if (continues) STK_TRY(stk_infeed_take(infeed, first->host, deliver, deliveries[i]));
    ((const delivery *)deliveries[i])->host->sits_out = !continues;
  }
  return STK_OK;
}

static stk_status deal(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  stk_queue *queue = NULL;
  STK_TRY(find(STK_INFEED, ((const delivery *)offers[0])->operands, &queue));
  stk_status status = deal_from((stk_infeed *)queue, offers, group->count);
  stk_release(queue);
  return status;
}

static stk_status dequeue(delivery to) {
  return together(to.node, to.operands, to.host, &to, deal);
}

stk_status stk_lend_infeed_element(const stk_node *node, const void *const *operands,
                                   const void **slots, stk_host *host) {
  if (!host) return stk_fail(STK_FAILED_PRECONDITION, "a program with an infeed needs a host");
  stk_status status = dequeue((delivery){node, operands, host, .slots = slots});
  return status ? stk_annotate(status, "infeed") : STK_OK;
}

stk_status stk_serve_infeed(const stk_invocation *in) {
  return dequeue((delivery){in->node, in->operands, in->host, .results = in->results});
}

static stk_status look_ahead(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  const stk_invocation *const *steps = (const stk_invocation *const *)offers;
  bool continues = *(const uint8_t *)steps[0]->operands[1];
  stk_queue *queue = NULL;
  STK_TRY(find(STK_INFEED, steps[0]->operands, &queue));
  stk_host *host = steps[0]->host;
  stk_status (*look)(stk_infeed *, stk_host *, bool *) =
      stk_target_has_option(steps[0]->node, "to_end") ? stk_infeed_has_more : stk_infeed_continues;
  stk_status status = continues ? look((stk_infeed *)queue, host, &continues) : STK_OK;
  stk_release(queue);
  for (int i = 0; i < group->count; i++) *(uint8_t *)steps[i]->results[0] = continues;
  return status;
}

stk_status stk_serve_infeed_continues(const stk_invocation *in) {
  return step_together(in, look_ahead);
}

/* Elements are taken only while all replicas meet, so all read the same number. */
stk_status stk_serve_infeed_taken(const stk_invocation *in) {
  stk_queue *queue = NULL;
  STK_TRY(find(STK_INFEED, in->operands, &queue));
  *(uint32_t *)in->results[0] = (uint32_t)stk_infeed_read_counters((stk_infeed *)queue).taken;
  stk_release(queue);
  return STK_OK;
}

static stk_status check_entry(const stk_outfeed *outfeed, const stk_invocation *in, int replicas) {
  int width = stk_outfeed_width(outfeed);
  if (width != in->node->operand_count - 1)
    return stk_fail(STK_INVALID_ARGUMENT, "the outfeed queue's entries have %d tensors", width);
  for (int i = 0; i < width; i++)
    if (replicas * stk_shape_bytes(in->node->operands[i + 1]->shape) !=
        stk_outfeed_tensor_bytes(outfeed, i))
      return stk_fail(STK_INVALID_ARGUMENT, "tensor %d of an entry must have %" PRId64 " bytes", i,
                      stk_outfeed_tensor_bytes(outfeed, i));
  return STK_OK;
}

static stk_status collect(void *const *offers, const stk_group *group) {
  if (group->position) return STK_OK;
  const stk_invocation *const *steps = (const stk_invocation *const *)offers;
  const void *const *parts[STK_MAX_UNITS];
  for (int i = 0; i < group->count; i++) parts[i] = steps[i]->operands + 1;
  stk_queue *queue = NULL;
  STK_TRY(find(STK_OUTFEED, steps[0]->operands, &queue));
  stk_outfeed *outfeed = (stk_outfeed *)queue;
  stk_status status = check_entry(outfeed, steps[0], group->count);
  if (!status) status = stk_outfeed_put_parts(outfeed, steps[0]->host, parts, group->count);
  stk_release(queue);
  return status;
}

stk_status stk_serve_outfeed(const stk_invocation *in) { return step_together(in, collect); }
