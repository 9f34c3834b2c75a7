#include "io/images/image.h"

#ifdef STK_HAVE_PNG

#include <png.h>

#include "io/wire.h"

typedef struct {
  png_structp codec;
  png_infop info;
  stk_status failure;
  stk_wire rest;        /* when reading */
  stk_image_file *file; /* when writing */
} session;

static void escape(png_structp codec, const char *message) {
  session *self = png_get_error_ptr(codec);
  if (!self->failure) self->failure = stk_fail(STK_INVALID_ARGUMENT, "bad PNG: %s", message);
  png_longjmp(codec, 1);
}

static void keep_quiet(png_structp codec, const char *message) { (void)codec, (void)message; }

static void read_bytes(png_structp codec, png_bytep into, size_t size) {
  stk_bytes bytes = {0};
  if (!stk_wire_take(&((session *)png_get_io_ptr(codec))->rest, size, &bytes))
    png_error(codec, "the file is cut short");
  memcpy(into, bytes.data, size);
}

/* Sets libpng's conversions, and returns the number of channels. */
static int choose_channels(const session *self, const stk_image_request *request) {
  png_structp codec = self->codec;
  int type = png_get_color_type(codec, self->info);
  bool colour = type & PNG_COLOR_MASK_COLOR;
  bool keyed = png_get_valid(codec, self->info, PNG_INFO_tRNS);
  bool alpha = type & PNG_COLOR_MASK_ALPHA || (keyed && type == PNG_COLOR_TYPE_PALETTE);
  int channels = request->channels ? request->channels : (colour ? 3 : 1) + alpha;
  png_set_expand(codec);
  if (channels % 2) png_set_strip_alpha(codec);
  if (channels % 2 == 0 && !alpha && !keyed) png_set_add_alpha(codec, 0xffff, PNG_FILLER_AFTER);
  if (channels < 3 && colour) png_set_rgb_to_gray_fixed(codec, 1, 29900, 58700);
  if (channels >= 3 && !colour) png_set_gray_to_rgb(codec);
  if (request->wide) {
    png_set_expand_16(codec);
    png_set_swap(codec);
  } else {
    png_set_strip_16(codec);
  }
  return channels;
}

static stk_status decode(session *self, const stk_image_request *request) {
  png_set_read_fn(self->codec, self, read_bytes);
  png_read_info(self->codec, self->info);
  int64_t dims[] = {png_get_image_height(self->codec, self->info),
                    png_get_image_width(self->codec, self->info), choose_channels(self, request)};
  int passes = png_set_interlace_handling(self->codec);
  png_read_update_info(self->codec, self->info);
  size_t row_bytes = (size_t)(dims[1] * dims[2]) << request->wide;
  if (png_get_rowbytes(self->codec, self->info) != row_bytes)
    return stk_fail(STK_INVALID_ARGUMENT, "this PNG cannot give %d channels", (int)dims[2]);
  void *pixels = NULL;
  STK_TRY(
      stk_image_allocate(request, (stk_shape){request->wide ? STK_U16 : STK_U8, 3, dims}, &pixels));
  if (request->shape_only) return STK_OK;
  for (int pass = 0; pass < passes; pass++)
    for (size_t y = 0; y < (size_t)dims[0]; y++)
      png_read_row(self->codec, (png_bytep)pixels + y * row_bytes, NULL);
  png_read_end(self->codec, NULL);
  return STK_OK;
}

/* Apart from the session, so that it is not local to the function that calls setjmp. */
static __attribute__((noinline)) stk_status try_decode(session *self,
                                                       const stk_image_request *request) {
  if (setjmp(png_jmpbuf(self->codec))) return self->failure;
  return decode(self, request);
}

stk_status stk_png_decode(stk_bytes file, const stk_image_request *request) {
  session self = {.rest = stk_wire_of(file)};
  self.codec = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, escape, keep_quiet);
  self.info = png_create_info_struct(self.codec);
  stk_status status = self.info ? try_decode(&self, request) : stk_out_of_memory();
  png_destroy_read_struct(&self.codec, &self.info, NULL);
  return status;
}

static void write_bytes(png_structp codec, png_bytep bytes, size_t size) {
  session *self = png_get_io_ptr(codec);
  if (!stk_image_file_reserve(self->file, size)) {
    self->failure = stk_out_of_memory();
    png_longjmp(codec, 1);
  }
  memcpy(self->file->data + self->file->size, bytes, size);
  self->file->size += size;
}

static void flush_nothing(png_structp codec) { (void)codec; }

static __attribute__((noinline)) stk_status try_encode(session *self, const stk_shape *shape,
                                                       png_const_bytep pixels, int level) {
  static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                              PNG_COLOR_TYPE_RGB_ALPHA};
  if (setjmp(png_jmpbuf(self->codec))) return self->failure;
  const int64_t *dims = shape->dims;
  int size = (int)stk_dtype_size(shape->dtype);
  png_set_write_fn(self->codec, self, write_bytes, flush_nothing);
  png_set_compression_level(self->codec, level);
  png_set_IHDR(self->codec, self->info, (png_uint_32)dims[1], (png_uint_32)dims[0], 8 * size,
               types[dims[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(self->codec, self->info);
  png_set_swap(self->codec);
  for (int64_t y = 0; y < dims[0]; y++)
    png_write_row(self->codec, pixels + y * dims[1] * dims[2] * size);
  png_write_end(self->codec, NULL);
  return STK_OK;
}

stk_status stk_png_encode(stk_shape shape, const void *pixels, int level, stk_image_file *out) {
  if ((shape.dtype != STK_U8 && shape.dtype != STK_U16) || shape.rank != 3 || shape.dims[2] < 1 ||
      shape.dims[2] > 4 || shape.dims[0] > INT32_MAX || shape.dims[1] > INT32_MAX)
    return stk_fail(STK_INVALID_ARGUMENT, "a PNG cannot hold %s", stk_shape_format(shape).text);
  session self = {.file = out};
  self.codec = png_create_write_struct(PNG_LIBPNG_VER_STRING, &self, escape, keep_quiet);
  self.info = png_create_info_struct(self.codec);
  stk_status status = self.info ? try_encode(&self, &shape, pixels, level) : stk_out_of_memory();
  png_destroy_write_struct(&self.codec, &self.info);
  return status;
}

#else

static stk_status missing(void) {
  return stk_fail(STK_UNIMPLEMENTED,
                  "this build has no PNG support: install libpng-dev, and build again");
}

stk_status stk_png_decode(stk_bytes file, const stk_image_request *request) {
  (void)file, (void)request;
  return missing();
}

stk_status stk_png_encode(stk_shape shape, const void *pixels, int level, stk_image_file *out) {
  (void)shape, (void)pixels, (void)level, (void)out;
  return missing();
}

#endif
