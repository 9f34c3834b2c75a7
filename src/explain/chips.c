/* The chips that can be modelled. The IPUs' sizes and peak rates are Graphcore's published ones. */
#include "explain/model.h"

#include "base/util.h"

static const stk_chip chips[] = {
    {.name = "ipu1",
     .tiles = 1216,
     .tile_bytes = 262144,
     .hertz = 1.6e9,
     .matrix_flops = {64, 16},
     .vector_bytes = 8,
     .exchange_bytes = 4,
     .host_bytes_per_second = 16e9,
     .launch_cycles = 200},
    {.name = "ipu2",
     .tiles = 1472,
     .tile_bytes = 638976,
     .hertz = 1.325e9,
     .matrix_flops = {128, 32},
     .vector_bytes = 8,
     .exchange_bytes = 4,
     .host_bytes_per_second = 32e9,
     .launch_cycles = 200},
    {.name = "tpu",
     .is_tpu = true,
     .tiles = 1,
     .matrix_flops = {131072, 131072},
     .vector_bytes = 8192,
     .exchange_bytes = 1024,
     .host_bytes_per_second = 16e9,
     .launch_cycles = 500},
};

const char *stk_configured_chip(const stk_config *config) {
  if (stk_option_on(config, STK_OPTION_USE_MODEL))
    return chips[stk_option_int(config, STK_OPTION_MODEL_VERSION)].name;
  const char *version = stk_option_text(config, STK_OPTION_CONNECTION_VERSION);
  return *version ? version : NULL;
}

static stk_status configure_ipu(stk_chip *chip, const stk_config *config) {
  int tiles = (int)stk_option_int(config, STK_OPTION_MODEL_TILES);
  if (tiles) chip->tiles = tiles;
  chip->io_tiles = (int)stk_option_int(config, STK_OPTION_IO_TILES);
  if (stk_option_on(config, STK_OPTION_USE_IO_TILES) ||
      !stk_option_is_set(config, STK_OPTION_USE_IO_TILES))
    chip->io_proportion = stk_option_real(config, STK_OPTION_STAGING_PROPORTION);
  chip->has_remote_buffers = stk_option_on(config, STK_OPTION_REMOTE_BUFFERS);
  chip->least_remote_bytes = (double)stk_option_int(config, STK_OPTION_LEAST_REMOTE_BYTES);
  if (chip->io_tiles < chip->tiles) return STK_OK;
  return stk_fail(
      STK_INVALID_ARGUMENT,
      "io_tiles.num_io_tiles is %d, which leaves none of the %d tiles of %s for compute",
      chip->io_tiles, chip->tiles, chip->name);
}

stk_status stk_find_chip(const char *name, const stk_config *config, stk_chip *out) {
  for (size_t i = 0; i < STK_COUNT_OF(chips); i++) {
    if (strcmp(name, chips[i].name) != 0) continue;
    *out = chips[i];
    if (!out->is_tpu) return configure_ipu(out, config);
    out->tile_bytes = (double)stk_option_int(config, STK_OPTION_TPU_MEMORY);
    out->hertz = 1e6 * (double)stk_option_int(config, STK_OPTION_TPU_CLOCK);
    return STK_OK;
  }
  return stk_fail(STK_INVALID_ARGUMENT, "the target must be cpu, ipu1, ipu2 or tpu, not '%s'",
                  name);
}
