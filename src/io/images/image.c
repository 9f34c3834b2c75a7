#include "io/images/image.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/util.h"

static stk_status allocate(const stk_image_request *request, stk_shape shape, void **pixels) {
  if (!stk_shape_is_valid(shape) ||
      (!request->shape_only && stk_shape_bytes(shape) > STK_MOST_IMAGE_BYTES))
    return stk_fail(STK_INVALID_ARGUMENT, "an image of %s is larger than 1 GiB",
                    stk_shape_format(shape).text);
  return request->allocate(request->context, shape, pixels);
}

stk_status stk_image_allocate(const stk_image_request *request, stk_shape shape, void **pixels) {
  const int64_t dims[] = {1, shape.dims[0], shape.dims[1], shape.dims[2]};
  if (request->frames == STK_ALL_FRAMES) shape = (stk_shape){shape.dtype, 4, dims};
  return allocate(request, shape, pixels);
}

stk_status stk_image_allocate_frames(const stk_image_request *request, int64_t frames,
                                     const int64_t *dims, void **pixels) {
  if (request->frames >= STK_ALL_FRAMES)
    return allocate(request, (stk_shape){STK_U8, 4, (int64_t[]){frames, dims[0], dims[1], dims[2]}},
                    pixels);
  if (frames == 1) return allocate(request, (stk_shape){STK_U8, 3, dims}, pixels);
  return stk_fail(STK_INVALID_ARGUMENT,
                  "the image has %" PRId64
                  " frames: take the first with decode_image(expand_animations=False), or all with "
                  "decode_gif or decode_webp",
                  frames);
}

stk_status stk_image_decode(stk_bytes file, const stk_image_request *request) {
  static const struct {
    unsigned format;
    const char *name, *magic;
    stk_status (*decode)(stk_bytes file, const stk_image_request *request);
  } known[] = {{STK_JPEG, "JPEG", "\xff\xd8\xff", stk_jpeg_decode},
               {STK_PNG, "PNG", "\x89PNG\r\n\x1a\n", stk_png_decode},
               {STK_GIF, "GIF", "GIF8", stk_gif_decode},
               {STK_BMP, "BMP", "BM", stk_bmp_decode},
               {STK_WEBP, "WebP", "RIFF", stk_webp_decode}};
  for (size_t i = 0; i < STK_COUNT_OF(known); i++) {
    if (!stk_bytes_start_with(file, known[i].magic)) continue;
    if (known[i].format == STK_WEBP && (file.size < 12 || memcmp(file.data + 8, "WEBP", 4) != 0))
      break;
    if (request->formats & known[i].format) return known[i].decode(file, request);
    return stk_fail(STK_INVALID_ARGUMENT, "found a %s image; decode_image reads it", known[i].name);
  }
  if (stk_bytes_start_with(file, "II*"))
    return stk_fail(STK_INVALID_ARGUMENT, "found a TIFF image; numpy_function can decode it");
  return stk_fail(STK_INVALID_ARGUMENT,
                  "expected JPEG, PNG, GIF, BMP or WebP, found %zu bytes of something else",
                  file.size);
}

bool stk_image_file_reserve(stk_image_file *file, size_t size) {
  if (file->capacity - file->size >= size) return true;
  size_t capacity = 2 * file->size + size;
  unsigned char *data = stk_realloc(file->data, capacity);
  if (data) *file = (stk_image_file){data, file->size, capacity};
  return data != NULL;
}
