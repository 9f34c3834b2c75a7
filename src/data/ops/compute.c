/* Runs a formula (formula.h) as compiled programs. A program takes a power of four of elements at
 * once, so a few programs serve any number; the latest are kept. */
#include <pthread.h>
#include <stdatomic.h>

#include "data/ops/formula.h"
#include "data/ops/support.h"
#include "runtime/exec/execute.h"

enum { MANY_SHAPES = 16 };
enum { CACHE_SLOTS = 128, MOST_VALUES = 1 << 16 /* for a program, unless one element has more */ };

typedef struct {
  stk_ref ref;
  stk_program *program;
} compiled;

typedef struct {
  stk_formula formula;
  int next_slot;
  atomic_bool has_many_shapes;
  uint64_t hashes[CACHE_SLOTS];
  compiled *slots[CACHE_SLOTS];
} program_cache;

/* One lock for all caches, so that a fork can hold it. Nothing slow is done under it. */
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static void lock_caches(void) { pthread_mutex_lock(&cache_lock); }
static void unlock_caches(void) { pthread_mutex_unlock(&cache_lock); }
static void guard_forks(void) { pthread_atfork(lock_caches, unlock_caches, unlock_caches); }

static void destroy_compiled(stk_ref *ref) {
  stk_program_destroy(((compiled *)ref)->program);
  stk_free(ref);
}

static void free_cache(void *state) {
  program_cache *self = state;
  for (int i = 0; i < CACHE_SLOTS; i++) stk_release(self->slots[i]);
  stk_arena_free(&self->formula.arena);
  stk_free(self);
}

static stk_status prepare(stk_map_node *node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, guard_forks);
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

static const stk_region *signature(const compiled *entry) {
  return stk_program_graph(entry->program)->main;
}

static bool suits(const compiled *entry, const work *job, int64_t count) {
  const stk_region *main = signature(entry);
  for (int i = 0; i < main->params.count; i++)
    if (!stk_shape_equal(main->params.items[i]->shape, job->shapes[i])) return false;
  return main->results.items[0]->shape.dims[0] == count;
}

static stk_status compile(const work *job, int64_t count, compiled **out) {
  stk_graph *graph = NULL;
  stk_program *program = NULL;
  STK_TRY(stk_formula_graph(&job->cache->formula, job->shapes, count, &graph));
  STK_TRY(stk_compile(graph, &(stk_compile_options){.tiles = 1}, &program));
  *out = stk_malloc(sizeof **out);
  if (!*out) {
    stk_program_destroy(program);
    return stk_out_of_memory();
  }
  stk_ref_init(&(*out)->ref, destroy_compiled);
  (*out)->program = program;
  return STK_OK;
}

/* The program for `count` elements, to be released. */
static stk_status find_program(const work *job, int64_t count, compiled **out) {
  program_cache *self = job->cache;
  uint64_t hash = (uint64_t)count;
  for (int i = 0; i < self->formula.param_count; i++) {
    job->dims[i][0] = job->steps[i] ? count : 1;
    for (int axis = 0; axis < job->shapes[i].rank; axis++)
      hash = hash * 1000003 + (uint64_t)job->dims[i][axis];
  }
  *out = NULL;
  lock_caches();
  for (int i = 0; i < CACHE_SLOTS && self->slots[i] && !*out; i++)
    if (self->hashes[i] == hash && suits(self->slots[i], job, count))
      *out = stk_retain(self->slots[i]);
  unlock_caches();
  if (*out) return STK_OK;
  STK_TRY(compile(job, count, out));
  lock_caches();
  int slot = self->next_slot;
  self->next_slot = (slot + 1) % CACHE_SLOTS;
  if (slot == MANY_SHAPES) self->has_many_shapes = true;
  compiled *oldest = self->slots[slot];
  self->slots[slot] = stk_retain(*out);
  self->hashes[slot] = hash;
  unlock_caches();
  stk_release(oldest);
  return STK_OK;
}

static stk_status execute(const work *job, const compiled *entry, int64_t count, int64_t times) {
  const stk_formula *formula = &job->cache->formula;
  stk_chunk *workspace = stk_chunk_new(stk_program_workspace_bytes(entry->program));
  if (!workspace) return stk_out_of_memory();
  stk_run run = {.args = (const void *const *)job->addresses,
                 .results = (void *const *)job->addresses + formula->param_count,
                 .workspace = workspace->data};
  stk_status status = STK_OK;
  for (int64_t time = 0; time < times && !status; time++) {
    status = stk_execute(entry->program, &run);
    for (int i = 0; i < formula->param_count + formula->result_count; i++)
      job->addresses[i] += count * job->steps[i];
  }
  stk_release(workspace);
  return status;
}

static stk_status execute_all(const work *job, int64_t count, int64_t most) {
  int64_t piece = 1;
  while (4 * piece <= most) piece *= 4;
  for (; count; count %= piece, piece /= 4) {
    if (count < piece) continue;
    compiled *entry = NULL;
    STK_TRY(find_program(job, piece, &entry));
    stk_status status = execute(job, entry, piece, count / piece);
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

static stk_shape result_shape(const compiled *entry, int index) {
  stk_shape shape = signature(entry)->results.items[index]->shape;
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
  compiled *single = NULL;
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
    status = singly ? execute(job, single, 1, run.count)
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
  bool varies = model && (model->extents || (model->rank && self->has_many_shapes));
  return self->formula.pointwise && varies && self->formula.result_count == 1 ? model : NULL;
}

static stk_status compute_flat(const work *job, const stk_map_call *call, const stk_column *model) {
  int params = job->cache->formula.param_count;
  for (int i = 0; i < params; i++) {
    const stk_column *column = call->operands[i];
    set_argument(job, i, (stk_shape){column->dtype, 0, NULL}, stk_column_at(column, 0),
                 is_one_number(column) ? 0 : (int64_t)stk_dtype_size(column->dtype));
  }
  compiled *single = NULL;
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
