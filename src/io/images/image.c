#include "io/images/image.h"

#include "base/bytes.h"
#include "base/memory.h"

stk_status stk_image_allocate(const stk_image_request *request, stk_shape shape, void **pixels) {
  if (!stk_shape_is_valid(shape) ||
      (!request->shape_only && stk_shape_bytes(shape) > STK_MOST_IMAGE_BYTES))
    return stk_fail(STK_INVALID_ARGUMENT, "an image of %s is larger than 1 GiB",
                    stk_shape_format(shape).text);
  return request->allocate(request->context, shape, pixels);
}

stk_status stk_image_decode(stk_bytes file, const stk_image_request *request) {
  if (stk_bytes_start_with(file, "\xff\xd8\xff")) return stk_jpeg_decode(file, request);
  if (stk_bytes_start_with(file, "\x89PNG\r\n\x1a\n")) return stk_png_decode(file, request);
  static const char *const others[][2] = {
      {"GIF8", "a GIF"}, {"BM", "a BMP"}, {"RIFF", "a WebP"}, {"II*", "a TIFF"}};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    if (stk_bytes_start_with(file, others[i][0]))
      return stk_fail(STK_INVALID_ARGUMENT,
                      "expected JPEG or PNG, found %s image; numpy_function can decode it",
                      others[i][1]);
  return stk_fail(STK_INVALID_ARGUMENT, "expected JPEG or PNG, found %zu bytes of something else",
                  file.size);
}

bool stk_image_file_reserve(stk_image_file *file, size_t size) {
  if (file->capacity - file->size >= size) return true;
  size_t capacity = 2 * file->size + size;
  unsigned char *data = stk_realloc(file->data, capacity);
  if (data) *file = (stk_image_file){data, file->size, capacity};
  return data != NULL;
}
