/* Gives each value that is needed a register or a stack slot, in one scan of their lives. Where
 * registers run out, the value that is used most thinly goes to the stack. */
#include "base/util.h"
#include "codegen/x86/scalar/code.h"

enum { REGISTERS = 16, FIRST_REAL_REGISTER = 2, LOOP_WEIGHT = 8 };

typedef struct {
  double uses;     /* weighted by the loops around them */
  double calls;    /* likewise, of all calls before the operation */
  scalar partner;  /* a value whose register would spare a move */
  scalar loop_end; /* of a label that starts a loop */
} usage;

typedef struct {
  const scalar_code *c;
  scalar_home *homes;
  usage *usages;
  scalar owners[2][REGISTERS]; /* by whether they are real */
} allocator;

static scalar target_of(const scalar_code *c, const scalar_op *move) {
  return c->labels.items[move->label] + 1 + (scalar)move->immediate;
}

/* A move is needed if its parameter is, which around a loop takes several sweeps to tell. */
static void find_needed(const allocator *r) {
  for (bool changed = true; changed;) {
    changed = false;
    for (scalar v = r->c->ops.count - 1; v > 0; v--) {
      const scalar_op *op = scalar_at(r->c, v);
      scalar_home *home = &r->homes[v];
      bool needed = op->kind >= SCALAR_STORE ||
                    (op->kind == SCALAR_MOVE && r->homes[target_of(r->c, op)].needed);
      changed |= needed && !home->needed;
      home->needed |= needed;
      for (int i = 0; home->needed && i < 4; i++) r->homes[op->args[i]].needed = true;
    }
  }
}

/* A value that comes from outside a loop lives to the end of it. */
static void find_lives(const allocator *r) {
  const scalar_code *c = r->c;
  for (scalar v = 1; v < c->ops.count; v++)
    if (scalar_at(c, v)->kind == SCALAR_JUMP && c->labels.items[scalar_at(c, v)->label] < v)
      r->usages[c->labels.items[scalar_at(c, v)->label]].loop_end = v;
  STK_LIST(scalar) loops = {0};
  double weight = 1, calls = 0;
  for (scalar v = 1; v < c->ops.count; v++) {
    const scalar_op *op = scalar_at(c, v);
    r->usages[v].calls = calls;
    if (!r->homes[v].needed) continue;
    if (r->usages[v].loop_end) {
      STK_PUSH(c->arena, loops, v);
      weight *= LOOP_WEIGHT;
    }
    r->usages[v].uses += weight;
    if (op->kind == SCALAR_CALL || op->kind == SCALAR_KERNEL) calls += weight;
    for (int i = 0; i < 4 && op->args[i]; i++) {
      scalar arg = op->args[i], end = v;
      for (int l = loops.count - 1; l >= 0 && loops.items[l] > arg; l--)
        end = r->usages[loops.items[l]].loop_end;
      r->homes[arg].last_use = (scalar)stk_max(r->homes[arg].last_use, end);
      r->usages[arg].uses += op->kind == SCALAR_POLL ? 0 : weight;
    }
    if (op->kind == SCALAR_MOVE) {
      scalar param = target_of(c, op);
      r->usages[param].uses += weight;
      r->usages[stk_max(param, op->args[0])].partner = (scalar)stk_min(param, op->args[0]);
    }
    if (loops.count && r->usages[loops.items[loops.count - 1]].loop_end == v) {
      loops.count--;
      weight /= LOOP_WEIGHT;
    }
  }
}

static double density(const allocator *r, scalar v) {
  return r->usages[v].uses / (r->homes[v].last_use - v);
}

/* The register may be that of an operand which is not needed again. */
static void choose_register(allocator *r, scalar v) {
  static const int integers[] = {RCX, RSI, RDI, R8, R9, R10, R11, RBX, RBP, R12, R13, R14};
  const scalar_op *op = scalar_at(r->c, v);
  scalar *owners = r->owners[op->real];
  double calls = r->usages[r->homes[v].last_use].calls - r->usages[v + 1].calls;
  bool worth_saving = r->usages[v].uses > 2 * calls;
  scalar wishes[] = {r->usages[v].partner, op->args[op->kind == SCALAR_SELECT ? 3 : 0]};
  int chosen = NO_REGISTER, weakest = NO_REGISTER, best_merit = -1;
  int count = op->real ? REGISTERS - FIRST_REAL_REGISTER : (int)STK_COUNT_OF(integers);
  for (int i = 0; i < count; i++) {
    int reg = op->real ? FIRST_REAL_REGISTER + i : integers[i];
    bool survives = !op->real && scalar_survives_calls(reg);
    if (!survives && !worth_saving) continue;
    if (r->homes[owners[reg]].last_use > v) {
      if (weakest == NO_REGISTER || density(r, owners[reg]) < density(r, owners[weakest]))
        weakest = reg;
      continue;
    }
    int merit = survives && calls > 0 ? 4 : 0;
    for (int w = 0; w < 2; w++)
      if (scalar_at(r->c, wishes[w])->real == op->real && r->homes[wishes[w]].reg == reg)
        merit += 2 - w;
    if (merit > best_merit) {
      best_merit = merit;
      chosen = reg;
    }
  }
  if (chosen == NO_REGISTER && weakest != NO_REGISTER &&
      density(r, owners[weakest]) < density(r, v)) {
    chosen = weakest;
    r->homes[owners[chosen]].reg = NO_REGISTER;
  }
  r->homes[v].reg = chosen;
  if (chosen != NO_REGISTER) owners[chosen] = v;
}

static bool needs_home(const allocator *r, scalar v) {
  scalar_kind kind = scalar_at(r->c, v)->kind;
  return r->homes[v].last_use > 0 && kind != SCALAR_CONSTANT && kind != SCALAR_STACK;
}

static int assign_slots(const allocator *r) {
  STK_LIST(scalar) ends = {0};
  for (scalar v = 1; v < r->c->ops.count; v++) {
    scalar_home *home = &r->homes[v];
    if (!needs_home(r, v) || home->reg != NO_REGISTER) continue;
    const scalar_home *partner = &r->homes[r->usages[v].partner];
    bool shares = partner->slot >= 0 && ends.items && ends.items[partner->slot] <= v;
    home->slot = shares ? partner->slot : ends.count - 1;
    while (home->slot >= 0 && ends.items[home->slot] > v) home->slot--;
    if (home->slot < 0) {
      home->slot = ends.count;
      STK_PUSH(r->c->arena, ends, 0);
    }
    ends.items[home->slot] = home->last_use;
  }
  return ends.count;
}

scalar_home *scalar_assign_homes(const scalar_code *c, int *slot_count) {
  allocator r = {c,
                 STK_NEW(c->arena, scalar_home, c->ops.count),
                 STK_NEW(c->arena, usage, c->ops.count),
                 {{0}}};
  for (scalar v = 0; v < c->ops.count; v++) {
    r.homes[v].reg = scalar_at(c, v)->kind == SCALAR_STACK ? RSP : NO_REGISTER;
    r.homes[v].slot = -1;
  }
  find_needed(&r);
  find_lives(&r);
  for (scalar v = 1; v < c->ops.count; v++)
    if (needs_home(&r, v)) choose_register(&r, v);
  *slot_count = assign_slots(&r);
  return r.homes;
}
