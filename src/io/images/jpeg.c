#include "io/images/image.h"

#ifdef STK_HAVE_JPEG

#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* After stdio.h, which they need. */
#include <jerror.h>
#include <jpeglib.h>

#include "base/util.h"

/* libjpeg reports a failure by a call that must not return. */
typedef struct {
  struct jpeg_error_mgr manager;
  jmp_buf escape;
  bool salvage;
} trouble;

static void escape(j_common_ptr codec) { longjmp(((trouble *)codec->err)->escape, 1); }

/* libjpeg makes up the rest of a cut file. Other damage it steps over, here as in TensorFlow. */
static void warn(j_common_ptr codec, int level) {
  if (level < 0 && codec->err->msg_code == JWRN_JPEG_EOF && !((trouble *)codec->err)->salvage)
    escape(codec);
}

static struct jpeg_error_mgr *watch(trouble *self) {
  jpeg_std_error(&self->manager);
  self->manager.error_exit = escape;
  self->manager.emit_message = warn;
  return &self->manager;
}

static stk_status failure(j_common_ptr codec) {
  if (codec->err->msg_code == JERR_OUT_OF_MEMORY) return stk_out_of_memory();
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  return stk_fail(STK_INVALID_ARGUMENT, "bad JPEG: %s", message);
}

typedef struct {
  struct jpeg_decompress_struct codec;
  trouble trouble;
  const stk_image_request *request;
  unsigned char *pixels;
  size_t row_bytes;
} decoder;

static void read_rows(decoder *self) {
  enum { ROWS = 16 };
  struct jpeg_decompress_struct *codec = &self->codec;
  while (codec->output_scanline < codec->output_height) {
    JSAMPROW rows[ROWS];
    JDIMENSION count = (JDIMENSION)stk_min(ROWS, codec->output_height - codec->output_scanline);
    for (JDIMENSION i = 0; i < count; i++)
      rows[i] = self->pixels + (codec->output_scanline + i) * self->row_bytes;
    jpeg_read_scanlines(codec, rows, count);
  }
}

/* Adobe's programs store inks inverted. */
static void mix_inks(const JSAMPLE *inks, int flip, int channels, size_t bytes, unsigned char *to) {
  for (const unsigned char *end = to + bytes; to < end; inks += 4) {
    int light[3];
    for (int c = 0; c < 3; c++) light[c] = (inks[c] ^ flip) * (inks[3] ^ flip) / 255;
    if (channels == 1) light[0] = (299 * light[0] + 587 * light[1] + 114 * light[2]) / 1000;
    for (int c = 0; c < channels; c++) *to++ = (unsigned char)light[c];
  }
}

/* Leaves out what the window does not need, and returns the first column that is left. Colour is
 * interpolated, so with no margin the pixels at its sides would not be the whole image's. */
static int64_t narrow(struct jpeg_decompress_struct *codec, const int64_t *window) {
#ifdef LIBJPEG_TURBO_VERSION
  enum { MARGIN = 8 };
  if (!codec->do_fancy_upsampling || codec->scale_denom != 1) return 0;
  JDIMENSION left = (JDIMENSION)stk_max(window[1] - MARGIN, 0);
  JDIMENSION width =
      (JDIMENSION)stk_min(window[1] + window[3] + MARGIN, codec->output_width) - left;
  jpeg_crop_scanline(codec, &left, &width);
  if (window[0]) jpeg_skip_scanlines(codec, (JDIMENSION)window[0]);
  return left;
#else
  (void)codec, (void)window;
  return 0;
#endif
}

static void read_window(decoder *self, const int64_t *window, int channels) {
  struct jpeg_decompress_struct *codec = &self->codec;
  /* The library's vector code writes whole vectors. */
  JSAMPARRAY row =
      codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * codec->output_width + 64, 1);
  const JSAMPLE *from = row[0] + (window[1] - narrow(codec, window)) * codec->output_components;
  while (codec->output_scanline < window[0]) jpeg_read_scanlines(codec, row, 1);
  for (size_t y = 0; y < (size_t)window[2]; y++) {
    unsigned char *to = self->pixels + y * self->row_bytes;
    jpeg_read_scanlines(codec, row, 1);
    if (codec->out_color_space == JCS_CMYK)
      mix_inks(from, codec->saw_Adobe_marker ? 0 : 255, channels, self->row_bytes, to);
    else
      memcpy(to, from, self->row_bytes);
  }
}

static stk_status check_window(const int64_t *window, const int64_t *size) {
  for (int axis = 0; axis < 2; axis++)
    if (window[axis] < 0 || window[2 + axis] < 1 || window[2 + axis] > size[axis] - window[axis])
      return stk_fail(STK_INVALID_ARGUMENT,
                      "a window of %" PRId64 " by %" PRId64 " at (%" PRId64 ", %" PRId64
                      ") is empty or outside an image of %" PRId64 " by %" PRId64,
                      window[2], window[3], window[0], window[1], size[0], size[1]);
  /* A progressive file is held whole, however small the window. */
  if (size[0] * size[1] <= STK_MOST_IMAGE_BYTES / 3) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "the image is larger than 1 GiB");
}

static stk_status decode(decoder *self, stk_bytes file) {
  const stk_image_request *request = self->request;
  struct jpeg_decompress_struct *codec = &self->codec;
  jpeg_create_decompress(codec);
  jpeg_mem_src(codec, file.data, file.size);
  jpeg_read_header(codec, TRUE);
  int channels = request->channels ? request->channels : (int)stk_min(codec->num_components, 3);
  if (channels != 1 && channels != 3)
    return stk_fail(STK_INVALID_ARGUMENT, "a JPEG gives 1 or 3 channels, not %d", channels);
  bool inks = codec->jpeg_color_space == JCS_CMYK || codec->jpeg_color_space == JCS_YCCK;
  codec->out_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  if (inks) codec->out_color_space = JCS_CMYK;
  codec->scale_num = 1;
  codec->scale_denom = (unsigned)stk_max(request->ratio, 1);
  codec->dct_method = request->accurate ? JDCT_ISLOW : JDCT_IFAST;
  codec->do_fancy_upsampling = !request->blocky;
  jpeg_calc_output_dimensions(codec);
  const int64_t whole[] = {0, 0, codec->output_height, codec->output_width};
  const int64_t *window = request->window ? request->window : whole;
  if (request->window) STK_TRY(check_window(window, whole + 2));
  int64_t dims[] = {window[2], window[3], request->shape_only ? codec->num_components : channels};
  STK_TRY(stk_image_allocate(request, (stk_shape){STK_U8, 3, dims}, (void **)&self->pixels));
  if (request->shape_only) return STK_OK;
  self->row_bytes = (size_t)(dims[1] * channels);
  jpeg_start_decompress(codec);
  if (inks || request->window)
    read_window(self, window, channels);
  else
    read_rows(self);
  return STK_OK;
}

/* Apart from the state, so that none of that is local to the function that calls setjmp. */
static __attribute__((noinline)) stk_status try_decode(decoder *self, stk_bytes file) {
  if (setjmp(self->trouble.escape)) return failure((j_common_ptr)&self->codec);
  return decode(self, file);
}

stk_status stk_jpeg_decode(stk_bytes file, const stk_image_request *request) {
  decoder self = {.request = request, .trouble.salvage = request->salvage};
  self.codec.err = watch(&self.trouble);
  stk_status status = try_decode(&self, file);
  jpeg_destroy_decompress(&self.codec);
  return status;
}

typedef struct {
  struct jpeg_compress_struct codec;
  trouble trouble;
  struct jpeg_destination_mgr destination;
  stk_image_file *file;
} encoder;

static boolean make_room(j_compress_ptr codec) {
  stk_image_file *file = ((encoder *)codec)->file;
  file->size = file->capacity;
  if (!stk_image_file_reserve(file, 4096)) ERREXIT1(codec, JERR_OUT_OF_MEMORY, 0);
  codec->dest->next_output_byte = file->data + file->size;
  codec->dest->free_in_buffer = file->capacity - file->size;
  return TRUE;
}

static void begin_file(j_compress_ptr codec) { make_room(codec); }

static void end_file(j_compress_ptr codec) {
  stk_image_file *file = ((encoder *)codec)->file;
  file->size = file->capacity - codec->dest->free_in_buffer;
}

static void write_xmp(j_compress_ptr codec, stk_bytes xmp) {
  static const char name[] = "http://ns.adobe.com/xap/1.0/";
  /* libjpeg refuses what is too long for a marker. */
  jpeg_write_m_header(codec, JPEG_APP0 + 1,
                      (unsigned)stk_min((int64_t)(sizeof name + xmp.size), INT32_MAX));
  for (size_t i = 0; i < sizeof name; i++) jpeg_write_m_byte(codec, name[i]);
  for (size_t i = 0; i < xmp.size; i++) jpeg_write_m_byte(codec, xmp.data[i]);
}

static __attribute__((noinline)) stk_status try_encode(encoder *self, const int64_t *dims,
                                                       const unsigned char *pixels,
                                                       const stk_jpeg_options *options) {
  struct jpeg_compress_struct *codec = &self->codec;
  if (setjmp(self->trouble.escape)) return failure((j_common_ptr)codec);
  jpeg_create_compress(codec);
  codec->dest = &self->destination;
  codec->image_height = (JDIMENSION)stk_min(dims[0], INT32_MAX);
  codec->image_width = (JDIMENSION)stk_min(dims[1], INT32_MAX);
  codec->input_components = (int)dims[2];
  codec->in_color_space = dims[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(codec);
  jpeg_set_quality(codec, options->quality, TRUE);
  codec->optimize_coding = options->optimize;
  if (options->progressive) jpeg_simple_progression(codec);
  if (options->full_colour)
    codec->comp_info[0].h_samp_factor = codec->comp_info[0].v_samp_factor = 1;
  if (options->density_unit) {
    codec->density_unit = (UINT8)options->density_unit;
    codec->X_density = (UINT16)options->x_density;
    codec->Y_density = (UINT16)options->y_density;
  }
  jpeg_start_compress(codec, TRUE);
  if (options->xmp.size) write_xmp(codec, options->xmp);
  while (codec->next_scanline < codec->image_height) {
    JSAMPROW row = (JSAMPROW)pixels + codec->next_scanline * dims[1] * dims[2];
    jpeg_write_scanlines(codec, &row, 1);
  }
  jpeg_finish_compress(codec);
  return STK_OK;
}

stk_status stk_jpeg_encode(stk_shape shape, const void *pixels, stk_jpeg_options options,
                           stk_image_file *out) {
  if (shape.dtype != STK_U8 || shape.rank != 3 || (shape.dims[2] != 1 && shape.dims[2] != 3))
    return stk_fail(STK_INVALID_ARGUMENT, "a JPEG cannot hold %s", stk_shape_format(shape).text);
  encoder self = {.destination = {.init_destination = begin_file,
                                  .empty_output_buffer = make_room,
                                  .term_destination = end_file},
                  .file = out};
  self.codec.err = watch(&self.trouble);
  stk_status status = try_encode(&self, shape.dims, pixels, &options);
  jpeg_destroy_compress(&self.codec);
  return status;
}

#else

static stk_status missing(void) {
  return stk_fail(
      STK_UNIMPLEMENTED,
      "this build has no JPEG support: install libjpeg-dev (libjpeg-turbo), and build again");
}

stk_status stk_jpeg_decode(stk_bytes file, const stk_image_request *request) {
  (void)file, (void)request;
  return missing();
}

stk_status stk_jpeg_encode(stk_shape shape, const void *pixels, stk_jpeg_options options,
                           stk_image_file *out) {
  (void)shape, (void)pixels, (void)options, (void)out;
  return missing();
}

#endif
