/* Decodes and encodes images. */
#include "data/ops/support.h"
#include "io/images/image.h"

static stk_status add_image(void *results, stk_shape shape, void **pixels) {
  return stk_column_extend(results, shape, 1, pixels);
}

static stk_status add_shape(void *results, stk_shape shape, void **pixels) {
  STK_TRY(stk_column_extend(results, (stk_shape){STK_I64, 1, &(int64_t){3}}, 1, pixels));
  memcpy(*pixels, shape.dims, 3 * sizeof *shape.dims);
  return STK_OK;
}

static stk_status decode(stk_map_run run, const int64_t *window) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  if (stk_run_shape(run, 0).rank)
    return STK_INVALID("takes one string, not %s", STK_TEXT(stk_run_shape(run, 0)));
  stk_image_request request = {
      .formats = (unsigned)stk_run_int(run, "formats", STK_JPEG | STK_PNG | STK_GIF),
      .frames = (stk_image_frames)stk_clamp(stk_run_int(run, "frames", 0), 0, STK_ALL_IF_FRAMED),
      .channels = (int)stk_clamp(stk_run_int(run, "channels", 0), 0, 4),
      .wide = stk_run_int(run, "wide", 0),
      .ratio = (int)stk_run_int(run, "ratio", 1),
      .accurate = stk_run_int(run, "accurate", 0),
      .blocky = stk_run_int(run, "blocky", 0),
      .salvage = stk_run_int(run, "salvage_ppm", -1) >= 0,
      .shape_only = stk_run_int(run, "shape_only", 0),
      .window = window,
      .context = run.call->results};
  request.allocate = request.shape_only ? add_shape : add_image;
  stk_bytes file = *(const stk_bytes *)stk_run_at(run, 0, 0);
  STK_TRY(window ? stk_jpeg_decode(file, &request) : stk_image_decode(file, &request));
  if (request.wide && run.call->results->dtype != STK_U16)
    return STK_INVALID("only a PNG gives uint16");
  return STK_OK;
}

static stk_status decode_image(stk_map_run run) { return decode(run, NULL); }

/* Settings: as in stk_image_request, with `salvage` if there is a salvage_ppm. */
STK_DEFINE_RUN_OP(decode_image, 1, 1, STK_EACH_ELEMENT);

static stk_status decode_window(stk_map_run run) {
  stk_sizes window;
  STK_TRY(stk_run_sizes(run, 1, &window));
  return window.count == 4 ? decode(run, window.items) : STK_INVALID("a window has four integers");
}

/* As decode_image, for a JPEG and the window of it to decode. */
STK_DEFINE_RUN_OP(decode_window, 2, 1, STK_EACH_ELEMENT);

static stk_status encode(stk_map_run run, stk_image_file *file) {
  stk_sizes level;
  STK_TRY(stk_run_sizes(run, 1, &level));
  bool png = stk_run_int(run, "png", 0);
  if (level.count != 1 || level.items[0] < -png || level.items[0] > (png ? 9 : 100))
    return STK_INVALID("%s", png ? "compression runs from -1 to 9" : "quality runs from 0 to 100");
  stk_jpeg_options options = {.quality = (int)level.items[0],
                              .progressive = stk_run_int(run, "progressive", 0),
                              .optimize = stk_run_int(run, "optimize", 0),
                              .full_colour = stk_run_int(run, "full_colour", 0),
                              .density_unit = (int)stk_run_int(run, "density_unit", 0),
                              .x_density = (int)stk_run_int(run, "x_density", 1),
                              .y_density = (int)stk_run_int(run, "y_density", 1),
                              .xmp = stk_text_setting(run.call->node->settings, "xmp")};
  stk_shape shape = stk_run_shape(run, 0);
  const void *pixels = stk_run_at(run, 0, 0);
  STK_TRY(png ? stk_png_encode(shape, pixels, options.quality, file)
              : stk_jpeg_encode(shape, pixels, options, file));
  unsigned char *bytes = NULL;
  void *to = NULL;
  STK_TRY(stk_string_memory(run.call, (int64_t)file->size, &bytes));
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_STRING, 0, NULL}, 1, &to));
  *(stk_bytes *)to = (stk_bytes){memcpy(bytes, file->data, file->size), file->size};
  return STK_OK;
}

static stk_status encode_image(stk_map_run run) {
  stk_image_file file = {0};
  stk_status status = encode(run, &file);
  stk_free(file.data);
  return status;
}

/* Operands: the pixels, and the quality or compression level.
 * Settings: png, or else as in stk_jpeg_options. */
STK_DEFINE_RUN_OP(encode_image, 2, 1, STK_EACH_ELEMENT);
