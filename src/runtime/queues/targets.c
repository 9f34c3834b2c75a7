#include "runtime/queues/targets.h"

#include <inttypes.h>

#include "runtime/queues/infeed.h"
#include "runtime/queues/outfeed.h"
#include "runtime/reference/step.h"

static stk_status find(stk_queue_kind kind, const void *const *operands, stk_queue **out) {
  return stk_queue_find(kind, *(const int32_t *)operands[0], out);
}

/* Where an element goes: lent to `slots`, or without them copied to `results`. */
typedef struct {
  const stk_node *node;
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

static stk_status dequeue(const void *const *operands, delivery to) {
  stk_queue *queue = NULL;
  STK_TRY(find(STK_INFEED, operands, &queue));
  stk_infeed *infeed = (stk_infeed *)queue;
  stk_status status = stk_infeed_width(infeed) == to.node->result_count
                          ? stk_infeed_take(infeed, to.host, deliver, &to)
                          : stk_fail(STK_INVALID_ARGUMENT, "an element has %d tensors, not %d",
                                     stk_infeed_width(infeed), to.node->result_count);
  stk_release(queue);
  return status;
}

stk_status stk_lend_infeed_element(const stk_node *node, const void *const *operands,
                                   const void **slots, stk_host *host) {
  if (!host) return stk_fail(STK_FAILED_PRECONDITION, "a program with an infeed needs a host");
  stk_status status = dequeue(operands, (delivery){node, host, .slots = slots});
  return status ? stk_annotate(status, "infeed") : STK_OK;
}

stk_status stk_eval_infeed(const stk_step *step) {
  return dequeue(step->operands,
                 (delivery){step->node, step->evaluation->host, .results = step->results});
}

stk_status stk_eval_infeed_continues(const stk_step *step) {
  bool continues = *(const uint8_t *)step->operands[1];
  stk_queue *queue = NULL;
  STK_TRY(find(STK_INFEED, step->operands, &queue));
  stk_status status =
      continues ? stk_infeed_continues((stk_infeed *)queue, step->evaluation->host, &continues)
                : STK_OK;
  stk_release(queue);
  *(uint8_t *)step->results[0] = continues;
  return status;
}

static stk_status check_entry(const stk_outfeed *outfeed, const stk_step *step) {
  int width = stk_outfeed_width(outfeed);
  if (width != step->node->operand_count - 1)
    return stk_fail(STK_INVALID_ARGUMENT, "the outfeed queue's entries have %d tensors", width);
  for (int i = 0; i < width; i++)
    if (stk_shape_bytes(stk_operand_shape(step, i + 1)) != stk_outfeed_tensor_bytes(outfeed, i))
      return stk_fail(STK_INVALID_ARGUMENT, "tensor %d of an entry must have %" PRId64 " bytes", i,
                      stk_outfeed_tensor_bytes(outfeed, i));
  return STK_OK;
}

stk_status stk_eval_outfeed(const stk_step *step) {
  stk_queue *queue = NULL;
  STK_TRY(find(STK_OUTFEED, step->operands, &queue));
  stk_outfeed *outfeed = (stk_outfeed *)queue;
  stk_status status = check_entry(outfeed, step);
  if (!status) status = stk_outfeed_put(outfeed, step->evaluation->host, step->operands + 1);
  stk_release(queue);
  return status;
}
