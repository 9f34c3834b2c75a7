#include "data/plan/fingerprint.h"

#include "base/bytes.h"
#include "base/util.h"
#include "data/columns/random.h"
#include "data/plan/stage_kind.h"
#include "io/crc32c.h"
#include "kernels/kernels.h"

#define HOST_FUNCTION "function"

static uint64_t mix(uint64_t hash, int64_t value) { return stk_random_bits(hash, (uint64_t)value); }

static uint64_t mix_bytes(uint64_t hash, const void *data, size_t size) {
  enum { PIECE = 4096, SHORT = 64 };
  hash = mix(hash, (int64_t)size);
  const unsigned char *bytes = data;
  if (size <= SHORT) {
    for (size_t i = 0; i < size; i++) hash = mix(hash, bytes[i]);
    return hash;
  }
  for (size_t i = 0; i < size; i += PIECE)
    hash = mix(hash, stk_crc32c(bytes + i, (size_t)stk_min(PIECE, (int64_t)(size - i))));
  return hash;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
  return mix_bytes(hash, text, strlen(text));
}

/* Unless `skips` is NULL, it has for each string the bytes at its start that do not count. */
static uint64_t mix_values(uint64_t hash, const stk_column *column, const int64_t *skips) {
  stk_shape shape = stk_column_shape(column, 0);
  hash = mix(mix(hash, shape.dtype), shape.rank);
  for (int i = 0; i < shape.rank; i++) hash = mix(hash, shape.dims[i]);
  if (shape.dtype != STK_STRING)
    return mix_bytes(hash, stk_column_at(column, 0), (size_t)stk_shape_bytes(shape));
  const stk_bytes *strings = stk_column_at(column, 0);
  for (int64_t i = 0, count = stk_shape_elements(shape); i < count; i++) {
    size_t skip = skips && (size_t)skips[i] <= strings[i].size ? (size_t)skips[i] : 0;
    hash = mix_bytes(hash, skip ? strings[i].data + skip : strings[i].data, strings[i].size - skip);
  }
  return hash;
}

static uint64_t mix_tensor(uint64_t hash, const stk_column *column) {
  return mix_values(hash, column, NULL);
}

/* _prefixes has the size of a "./" or "file://" before each name, which is the same file without.
 */
static uint64_t mix_setting(uint64_t hash, const stk_settings *settings,
                            const stk_column *setting) {
  int64_t count = 0;
  const int64_t *skips =
      stk_setting_values(stk_settings_find(settings, "_prefixes"), STK_I64, &count);
  bool fits = count == stk_shape_elements(stk_column_shape(setting, 0));
  return mix_values(hash, setting, fits ? skips : NULL);
}

uint64_t stk_element_fingerprint(uint64_t hash, const stk_block *block) {
  for (int i = 0; i < block->width; i++) hash = mix_tensor(hash, &block->columns[i]);
  return hash;
}

static uint64_t mix_host_function(uint64_t hash, const stk_column *setting, stk_host_part last) {
  if (setting->dtype != STK_STRING || setting->rank) return mix_tensor(hash, setting);
  stk_bytes text = *(const stk_bytes *)stk_column_at(setting, 0);
  size_t size = 0;
  for (unsigned part = 0; size < text.size && (text.data[size] || part++ < last);) size++;
  return mix_bytes(mix(mix(hash, STK_STRING), 0), text.data, size);
}

static bool only_tunes(const stk_stage_kind *kind, stk_bytes name) {
  if (name.size && name.data[0] == '_') return true;
  if (stk_bytes_are(name, "buffer_size")) return kind && kind != &stk_shuffle_stage;
  if (kind == &stk_options_stage) return true;
  return kind && (stk_bytes_are(name, "parallelism") || stk_bytes_are(name, "open_ahead"));
}

/* A sum, so that their order does not matter. `kind` is NULL for an op's. */
static uint64_t mix_settings(uint64_t hash, const stk_stage_kind *kind,
                             const stk_settings *settings, stk_host_part part) {
  const stk_bytes *names = stk_column_at(&settings->columns[0], 0);
  uint64_t sum = 0;
  for (int i = 1; i < settings->width; i++) {
    bool is_host = stk_bytes_are(names[i - 1], HOST_FUNCTION);
    if (only_tunes(kind, names[i - 1]) || (kind && is_host)) continue;
    uint64_t name = mix_bytes(0, names[i - 1].data, names[i - 1].size);
    sum += is_host ? mix_host_function(name, &settings->columns[i], part)
                   : mix_setting(name, settings, &settings->columns[i]);
  }
  return stk_random_bits(hash, sum);
}

static uint64_t mix_function(uint64_t hash, const stk_map_fn *function, stk_host_part part) {
  for (int i = 0; i < function->node_count; i++) {
    const stk_map_node *node = &function->nodes[i];
    hash = mix_settings(mix_text(hash, node->op->name), NULL, node->settings, part);
    for (int j = 0; j < node->operand_count; j++) hash = mix(hash, node->operands[j]);
    for (int j = 0; j < 2 && node->attached.bodies[j]; j++)
      hash = mix_function(hash, node->attached.bodies[j], part);
  }
  for (int i = 0; i < function->result_count; i++) hash = mix(hash, function->results[i]);
  return hash;
}

uint64_t stk_dataset_outline(stk_dataset *dataset) {
  uint64_t hash = atomic_load(&dataset->outline);
  if (hash) return hash;
  hash = mix_settings(mix_text(0, dataset->kind->name), dataset->kind, dataset->settings,
                      STK_HOST_SOURCE);
  for (int i = 0; i < dataset->input_count; i++)
    hash = stk_random_bits(hash, stk_dataset_outline(dataset->inputs[i]));
  atomic_store(&dataset->outline, hash);
  return hash;
}

uint64_t stk_dataset_fingerprint(stk_dataset *dataset, stk_host_part part) {
  uint64_t hash = atomic_load(&dataset->fingerprints[part]);
  if (hash) return hash;
  hash = stk_dataset_outline(dataset);
  if (part != STK_HOST_SOURCE) hash = stk_random_bits(hash, dataset->seeding);
  if (dataset->function) hash = mix_function(hash, dataset->function, part);
  const stk_column *host_function = stk_settings_find(dataset->settings, HOST_FUNCTION);
  if (host_function) hash = mix_host_function(hash, host_function, part);
  for (int i = 0; i < dataset->input_count; i++)
    hash = stk_random_bits(hash, stk_dataset_fingerprint(dataset->inputs[i], part));
  atomic_store(&dataset->fingerprints[part], hash);
  return hash;
}

uint64_t stk_fingerprint_origin(void) {
  return mix_text(mix_text(0, STK_VERSION), stk_supported_kernels(0)->name);
}
