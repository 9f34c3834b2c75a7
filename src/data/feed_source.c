#include "data/feed_source.h"

#include "base/options.h"

static bool wants_io_tiles(const stk_config *config) {
  return stk_option_on(config, STK_OPTION_IO_TILES) &&
         (stk_option_on(config, STK_OPTION_USE_IO_TILES) ||
          !stk_option_is_set(config, STK_OPTION_USE_IO_TILES));
}

static int depth_of(const stk_config *config, const stk_feed_request *request) {
  return stk_option_on(config, STK_OPTION_PREFETCH_STREAMS) ? request->depth : 0;
}

bool stk_feed_fits_budget(const stk_feed_request *request) {
  const stk_config *config = stk_applied_config();
  double budget = (double)stk_option_int(config, STK_OPTION_IO_TILES) *
                  (double)stk_option_int(config, STK_OPTION_STAGING_BYTES) *
                  stk_option_real(config, STK_OPTION_STAGING_PROPORTION);
  return !wants_io_tiles(config) ||
         (double)request->element_bytes * depth_of(config, request) <= budget;
}

/* The dataset with the feed's depth and its cap on threads. */
static stk_status stage(const stk_config *config, const stk_feed_request *request,
                        stk_dataset **out) {
  *out = request->depth ? NULL : stk_retain(request->dataset);
  if (*out) return STK_OK;
  stk_settings *settings = NULL;
  stk_setting depth = STK_INT_SETTING("buffer_size", depth_of(config, request));
  STK_TRY(stk_settings_create(&depth, 1, &settings));
  stk_status status = stk_dataset_create("prefetch", &request->dataset, 1, settings, NULL, out);
  stk_release(settings);
  STK_TRY(status);
  int64_t cap = stk_option_int(config, STK_OPTION_INFEED_THREADS);
  if (cap > 0 && (!(*out)->thread_budget || cap < (*out)->thread_budget))
    (*out)->thread_budget = cap;
  return STK_OK;
}

stk_status stk_feed_iterator_create(const stk_feed_request *request, stk_iterator **out) {
  *out = NULL;
  /* Asking for a pool applies the process's flags, if nothing has yet. */
  stk_pool *pool = stk_device_pool(&request->device);
  const stk_config *config = stk_applied_config();
  bool on_io_tiles = wants_io_tiles(config) && stk_feed_fits_budget(request);
  if (on_io_tiles) pool = stk_device_io_pool(&request->device);
  stk_dataset *staged = NULL;
  STK_TRY(stage(config, request, &staged));
  stk_status status = request->state.data
                          ? stk_iterator_restore(staged, request->state, pool, out)
                          : stk_iterator_create(staged, STK_NEXT_ITERATION, pool, out);
  stk_release(staged);
  if (!status && on_io_tiles) stk_iterator_spare_consumer(*out);
  return status;
}

typedef struct {
  stk_feed_source source;
  stk_iterator *iterator;
  int width;
} iterator_source;

static bool await(stk_feed_source *source, int64_t timeout_ns) {
  return stk_iterator_wait(((iterator_source *)source)->iterator, timeout_ns);
}

static stk_status next(stk_feed_source *source, stk_feed_tensor *tensors, stk_ref **owner) {
  const iterator_source *self = (iterator_source *)source;
  *owner = NULL;
  stk_element element;
  STK_TRY(stk_iterator_next(self->iterator, &element));
  if (!element.block) return STK_OK;
  if (element.block->width != self->width)
    return stk_fail(STK_INVALID_ARGUMENT, "an element has %d tensors, not %d", element.block->width,
                    self->width);
  for (int i = 0; i < self->width; i++) {
    const stk_column *column = &element.block->columns[i];
    tensors[i] = (stk_feed_tensor){stk_column_shape(column, element.index),
                                   stk_column_at(column, element.index)};
  }
  *owner = &element.block->ref;
  return STK_OK;
}

static void destroy(stk_feed_source *source) {
  stk_iterator_destroy(((iterator_source *)source)->iterator);
  stk_free(source);
}

static stk_status save(stk_feed_source *source, stk_chunk **out, int64_t *size) {
  return stk_iterator_save(((iterator_source *)source)->iterator, out, size);
}

stk_status stk_dataset_source_create(const stk_feed_request *request, int width,
                                     stk_feed_source **out) {
  *out = NULL;
  stk_iterator *iterator = NULL;
  STK_TRY(stk_feed_iterator_create(request, &iterator));
  iterator_source *self = stk_malloc(sizeof *self);
  if (!self) {
    stk_iterator_destroy(iterator);
    return stk_out_of_memory();
  }
  *self = (iterator_source){{await, next, destroy, save}, iterator, width};
  *out = &self->source;
  return STK_OK;
}
