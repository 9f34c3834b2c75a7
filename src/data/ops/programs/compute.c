/* Runs a formula (formula.h) as compiled programs. A program takes a power of four of elements at
 * once, so a few programs serve any number; the latest are kept. */
#include "data/ops/programs/cache.h"
#include "data/ops/programs/formula.h"
#include "data/ops/support.h"

enum { MANY_SHAPES = 16, MOST_VALUES = 1 << 16 /* for a program, unless one element has more */ };

typedef struct {
  stk_formula formula;
  stk_map_programs programs;
} program_cache;

static void free_cache(void *state) {
  program_cache *self = state;
  stk_map_programs_clear(&self->programs);
  stk_arena_free(&self->formula.arena);
  stk_free(self);
}

static stk_status prepare(stk_map_node *node) {
  program_cache *self = node->state = stk_calloc(1, sizeof *self);
  return self ? stk_formula_read(node, &self->formula) : stk_out_of_memory();
}

/* Like elements that lie back to back. */
typedef struct {
  program_cache *cache;
  stk_shape *shapes; /* of the arguments, with the axis of the elements */
  int64_t (*dims)[STK_ELEMENT_RANK + 1];
  char **addresses; /* of the arguments, then of the results */
  int64_t *steps;   /* for each address, the bytes of an element; 0 for what is repeated */
} work;

typedef struct {
  const work *job;
  int64_t count;
} request;

static bool suits(const stk_map_program *entry, const void *context) {
  const request *wanted = context;
  const stk_region *main = stk_map_program_signature(entry);
  for (int i = 0; i < main->params.count; i++)
    if (!stk_shape_equal(main->params.items[i]->shape, wanted->job->shapes[i])) return false;
  return main->results.items[0]->shape.dims[0] == wanted->count;
}

/* The program for `count` elements, to be released. */
static stk_status find_program(const work *job, int64_t count, stk_map_program **out) {
  program_cache *self = job->cache;
  uint64_t hash = (uint64_t)count;
  for (int i = 0; i < self->formula.param_count; i++) {
    job->dims[i][0] = job->steps[i] ? count : 1;
    for (int axis = 0; axis < job->shapes[i].rank; axis++)
      hash = hash * 1000003 + (uint64_t)job->dims[i][axis];
  }
  *out = stk_map_programs_find(&self->programs, hash, suits, &(request){job, count});
  if (*out) return STK_OK;
  stk_graph *graph = NULL;
  STK_TRY(stk_formula_graph(&self->formula, job->shapes, count, &graph));
  return stk_map_programs_add(&self->programs, hash, graph, (stk_bytes){0}, out);
}

static stk_status execute_all(const work *job, int64_t count, int64_t most) {
  int64_t piece = 1;
  while (4 * piece <= most) piece *= 4;
  for (; count; count %= piece, piece /= 4) {
    if (count < piece) continue;
    stk_map_program *entry = NULL;
    STK_TRY(find_program(job, piece, &entry));
    stk_status status =
        stk_map_program_run(entry, job->addresses, job->steps, piece, count / piece);
    stk_release(entry);
    STK_TRY(status);
  }
  return STK_OK;
}

static void set_argument(const work *job, int index, stk_shape shape, const void *data,
                         int64_t step) {
  for (int axis = 0; axis < shape.rank; axis++) job->dims[index][axis + 1] = shape.dims[axis];
  job->shapes[index] = (stk_shape){shape.dtype, shape.rank + 1, job->dims[index]};
  job->addresses[index] = (char *)data;
  job->steps[index] = step;
}

static stk_shape result_shape(const stk_map_program *entry, int index) {
  stk_shape shape = stk_map_program_signature(entry)->results.items[index]->shape;
  return (stk_shape){shape.dtype, shape.rank - 1, shape.dims + 1};
}

static stk_status compute_run(const work *job, stk_map_run run) {
  const stk_formula *formula = &job->cache->formula;
  int64_t values = 1;
  for (int i = 0; i < formula->param_count; i++) {
    int64_t step = stk_column_step(run.call->operands[i], run.first);
    set_argument(job, i, stk_run_shape(run, i), stk_run_at(run, i, 0), step);
    if (step) values = stk_max(values, stk_shape_elements(stk_run_shape(run, i)));
  }
  stk_map_program *single = NULL;
  stk_status status = find_program(job, 1, &single);
  for (int i = 0; !status && i < formula->result_count; i++) {
    stk_shape shape = result_shape(single, i);
    int at = formula->param_count + i;
    values = stk_max(values, stk_shape_elements(shape));
    job->steps[at] = stk_shape_bytes(shape);
    status =
        stk_column_extend(&run.call->results[i], shape, run.count, (void **)&job->addresses[at]);
  }
  /* How many elements come at once depends on timing, and no result may. */
  bool singly = formula->singly || run.count < 4;
  if (!status)
    status = singly ? stk_map_program_run(single, job->addresses, job->steps, 1, run.count)
                    : execute_all(job, run.count, MOST_VALUES / values);
  stk_release(single);
  return status;
}

static bool is_one_number(const stk_column *column) {
  return !column->rank && stk_column_is_repeated(column);
}

/* If the formula is pointwise and nothing is broadcast but single numbers, returns an operand whose
 * shapes all results have: all elements are then one long vector, however their shapes differ. */
static const stk_column *flat_model(const program_cache *self, const stk_map_call *call) {
  const stk_column *model = NULL;
  for (int i = 0; i < call->node->operand_count; i++) {
    const stk_column *column = call->operands[i];
    if (is_one_number(column)) continue;
    if (!column->extents && model && model->extents) return NULL;
    if (stk_column_is_repeated(column)) return NULL;
    for (int64_t j = 0; model && j < (column->extents ? call->count : 1); j++)
      if (!stk_shape_same_dims(stk_column_shape(column, j), stk_column_shape(model, j)))
        return NULL;
    model = column;
  }
  /* Elements that come one at a time would else take a program for each length. */
  bool varies = model && (model->extents || (model->rank && self->programs.added > MANY_SHAPES));
  return self->formula.pointwise && varies && self->formula.result_count == 1 ? model : NULL;
}

static stk_status compute_flat(const work *job, const stk_map_call *call, const stk_column *model) {
  int params = job->cache->formula.param_count;
  for (int i = 0; i < params; i++) {
    const stk_column *column = call->operands[i];
    set_argument(job, i, (stk_shape){column->dtype, 0, NULL}, stk_column_at(column, 0),
                 is_one_number(column) ? 0 : (int64_t)stk_dtype_size(column->dtype));
  }
  stk_map_program *single = NULL;
  STK_TRY(find_program(job, 1, &single));
  stk_dtype dtype = result_shape(single, 0).dtype;
  stk_release(single);
  int64_t values = 0;
  for (int64_t i = 0; i < call->count; i++) {
    stk_shape shape = {dtype, model->rank, stk_column_shape(model, i).dims};
    void *unused = NULL;
    STK_TRY(stk_column_extend(call->results, shape, 1, &unused));
    values += stk_shape_elements(shape);
  }
  job->addresses[params] = stk_column_at(call->results, 0);
  job->steps[params] = (int64_t)stk_dtype_size(dtype);
  return execute_all(job, values, MOST_VALUES);
}

static stk_status compute(const stk_map_call *call, stk_map_run run, const stk_column *model) {
  size_t params = (size_t)call->node->operand_count,
         all = params + (size_t)call->node->result_count;
  work job = {.cache = call->node->state};
  job.shapes = stk_malloc(params * (sizeof *job.shapes + sizeof *job.dims) +
                          all * (sizeof(char *) + sizeof *job.steps));
  if (!job.shapes) return stk_out_of_memory();
  job.dims = (void *)(job.shapes + params);
  job.steps = (int64_t *)(job.dims + params);
  job.addresses = (char **)(job.steps + all);
  stk_status status = model ? compute_flat(&job, call, model) : compute_run(&job, run);
  stk_free(job.shapes);
  return status;
}

static stk_status compute_like(stk_map_run run) { return compute(run.call, run, NULL); }

static stk_status run(const stk_map_call *call) {
  const stk_column *model = flat_model(call->node->state, call);
  return model ? compute(call, (stk_map_run){0}, model)
               : stk_map_each_run(call, STK_NO_CONTROLS, compute_like);
}

const stk_map_op stk_compute_op = {"compute",  STK_ANY_COUNT, STK_ANY_COUNT,  prepare,
                                   free_cache, run,           STK_MAP_REPEATS};
