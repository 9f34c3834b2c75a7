/* The extent and the cost of a product, or of the packing of its operand, however it is split. */
#include <math.h>

#include "base/memory.h"
#include "base/util.h"
#include "compiler/passes.h"

bool stk_is_invariant(const stk_draft *draft, const stk_buffer *buffer) {
  return draft->signature.repeats && buffer->read_only && buffer->place.home != STK_IN_LOAN;
}

static double lines_of(const stk_product_step *p, stk_axis_role a, stk_axis_role b) {
  double group = a == STK_DEPTH || b == STK_DEPTH ? (double)p->group : 1;
  return (double)p->axes[a].size * (double)p->axes[b].size * (double)stk_dtype_size(p->dtype) /
         group / STK_CACHE_LINE;
}

static double packing_cycles(const stk_product_step *p, int operand, stk_axis_role across) {
  const stk_axes *axes = &p->axes[across];
  return axes->strides[operand][axes->rank - 1] == 1 ? STK_COPY_CYCLES : STK_TRANSPOSE_CYCLES;
}

static bool fits(const stk_draft *draft, double lines) {
  return 2 * lines * STK_CACHE_LINE <= (double)draft->compiler->machine.cache_bytes;
}

static int64_t whole(double cycles) { return (int64_t)fmin(cycles, 1e13); }

/* To bring one batch's right operand to the kernel once, and for the rows that then fill no block
 * of registers. */
static double rhs_cycles(const stk_draft *draft, const stk_product_step *p) {
  double lines = lines_of(p, STK_DEPTH, STK_COLS), each = 1.5;
  if (p->form == STK_RHS_PACKED_IN_STEP) each += packing_cycles(p, STK_RHS, STK_COLS);
  if (p->form == STK_RHS_BY_ROW) return lines * (fits(draft, lines) ? 1 : STK_FETCH_CYCLES);
  bool stays = p->form == STK_RHS_PACKED_BEFORE || stk_is_invariant(draft, p->buffers[STK_RHS]);
  return lines * (stays && fits(draft, lines) ? each : each + STK_HIDDEN_CYCLES);
}

static void cost_pack(const stk_draft *draft, stk_step *step) {
  const stk_product_step *p = step->product;
  double lines = lines_of(p, STK_DEPTH, STK_COLS);
  step->extent = step->strips = stk_ceil_div(
      p->axes[STK_COLS].size, draft->compiler->kernels->product[p->dtype]->panel_width);
  step->cycles = whole(lines * (packing_cycles(p, STK_RHS, STK_COLS) +
                                STK_FETCH_CYCLES * (fits(draft, lines) ? 1 : 3)));
}

void stk_cost_product(const stk_draft *draft, stk_step *step) {
  enum { CALL_CYCLES = 200, STEPS_TO_WRITE = 4 };
  if (step->kind == STK_STEP_PACK) {
    cost_pack(draft, step);
    return;
  }
  const stk_product_step *p = step->product;
  const stk_axes *axes = p->axes;
  double batch = (double)axes[STK_BATCH].size, rhs = batch * rhs_cycles(draft, p), again = 0;
  int64_t vectors =
      stk_ceil_div(axes[STK_COLS].size, draft->compiler->kernels->product[p->dtype]->lanes);
  double cycles =
      batch *
      (CALL_CYCLES + (double)vectors * (double)axes[STK_ROWS].size *
                         (double)(stk_depth_words(p, axes[STK_DEPTH].size) + STEPS_TO_WRITE) / 2);
  step->extent = axes[p->split].size;
  step->strips = axes[p->split].dims[0];
  if (p->split == STK_ROWS) {
    again = rhs;
  } else if (p->split == STK_DEPTH) {
    double lines = batch * lines_of(p, STK_ROWS, STK_COLS);
    again = lines * (STK_COPY_CYCLES + (fits(draft, lines) ? 0 : 2 * STK_HIDDEN_CYCLES));
    cycles += rhs;
  } else if (p->split == STK_COLS) {
    step->extent = step->strips =
        axes[STK_BATCH].size * p->row_groups * stk_ceil_div(axes[STK_COLS].size, STK_CELL_COLS);
    again = lines_of(p, STK_ROWS, STK_DEPTH) / (double)p->row_groups *
            (STK_HIDDEN_CYCLES + packing_cycles(p, STK_LHS, STK_DEPTH));
    cycles += rhs * (double)p->row_groups;
    /* Rows that are cut short leave the CPU's own prefetching no time to start. */
    if (p->form == STK_RHS_BY_ROW) again += (double)axes[STK_DEPTH].size * 4 * STK_FETCH_CYCLES;
  } else {
    cycles += rhs;
  }
  step->cycles = whole(cycles);
  step->chunk_cycles = whole(again + (p->split == STK_BATCH ? 0 : batch * CALL_CYCLES));
}
