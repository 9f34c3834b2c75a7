/* JPEG, PNG, GIF and WebP through their libraries, and BMP. Without its library a format fails as
 * unimplemented. Pixels are height x width x channels, of uint8, or in a PNG perhaps of uint16. */
#ifndef STK_IO_IMAGES_IMAGE_H
#define STK_IO_IMAGES_IMAGE_H

#include "base/shape.h"
#include "base/status.h"

/* A header is not trusted with more memory than this. */
enum { STK_MOST_IMAGE_BYTES = 1 << 30 };

enum { STK_JPEG = 1, STK_PNG = 2, STK_GIF = 4, STK_BMP = 8, STK_WEBP = 16 };

/* Plans hold these. */
typedef enum {
  STK_ONLY_FRAME, /* an animation is refused */
  STK_FIRST_FRAME,
  STK_ALL_FRAMES,    /* on an axis before the others, whatever the format */
  STK_ALL_IF_FRAMED, /* the same, in the formats that have frames */
} stk_image_frames;

typedef struct {
  unsigned formats; /* those to accept */
  stk_image_frames frames;
  int channels;  /* 1 to 4, or 0 for those that the file has */
  bool wide;     /* PNG: uint16 */
  int ratio;     /* JPEG: shrinks by 1, 2, 4 or 8 */
  bool accurate; /* JPEG: the slower inverse transform */
  bool blocky;   /* JPEG: does not interpolate colour */
  bool salvage;  /* JPEG: a cut file passes, with what it lacks grey or blurred */
  bool shape_only;
  const int64_t *window; /* JPEG: top, left, height and width of the part to decode; or NULL */
  /* Called once, for the place of the pixels. */
  stk_status (*allocate)(void *context, stk_shape shape, void **pixels);
  void *context;
} stk_image_request;

stk_status stk_jpeg_decode(stk_bytes file, const stk_image_request *request);
stk_status stk_png_decode(stk_bytes file, const stk_image_request *request);
stk_status stk_gif_decode(stk_bytes file, const stk_image_request *request);
stk_status stk_bmp_decode(stk_bytes file, const stk_image_request *request);
stk_status stk_webp_decode(stk_bytes file, const stk_image_request *request);

/* For the decoders: checks the size, and asks for the memory. */
stk_status stk_image_allocate(const stk_image_request *request, stk_shape shape, void **pixels);

/* The same in a format that has frames, each of these three dimensions. */
stk_status stk_image_allocate_frames(const stk_image_request *request, int64_t frames,
                                     const int64_t *dims, void **pixels);

/* Tells the format from the first bytes. */
stk_status stk_image_decode(stk_bytes file, const stk_image_request *request);

/* An encoded file. Zero it first, and free its data with stk_free, also after a failure. */
typedef struct {
  unsigned char *data;
  size_t size, capacity;
} stk_image_file;

/* Room for `size` more bytes. Returns false if memory ran out. */
bool stk_image_file_reserve(stk_image_file *file, size_t size);

typedef struct {
  int quality; /* 0 to 100 */
  bool progressive, optimize, full_colour;
  int density_unit; /* 0 for none, 1 for dots an inch, 2 for dots a centimetre */
  int x_density, y_density;
  stk_bytes xmp;
} stk_jpeg_options;

/* Of 1 or 3 channels. */
stk_status stk_jpeg_encode(stk_shape shape, const void *pixels, stk_jpeg_options options,
                           stk_image_file *out);

/* `level` is zlib's. */
stk_status stk_png_encode(stk_shape shape, const void *pixels, int level, stk_image_file *out);

#endif
