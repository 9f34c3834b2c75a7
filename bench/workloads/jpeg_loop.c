/* A bare libjpeg-turbo loop, for image_peers.py: it decodes a window of a JPEG, and nothing else.
 */
#include <stdio.h>

#include <jpeglib.h>

/* `pixels` holds the whole image. */
void decode_window(const unsigned char *file, unsigned long size, unsigned top, unsigned left,
                   unsigned height, unsigned width, unsigned char *pixels);

void decode_window(const unsigned char *file, unsigned long size, unsigned top, unsigned left,
                   unsigned height, unsigned width, unsigned char *pixels) {
  struct jpeg_decompress_struct codec;
  struct jpeg_error_mgr errors;
  codec.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, file, size);
  jpeg_read_header(&codec, TRUE);
  codec.dct_method = JDCT_IFAST; /* TensorFlow's default */
  jpeg_start_decompress(&codec);
  jpeg_crop_scanline(&codec, &left, &width);
  jpeg_skip_scanlines(&codec, top);
  for (unsigned char *row = pixels; codec.output_scanline < top + height; row += 3UL * width)
    jpeg_read_scanlines(&codec, &row, 1);
  jpeg_destroy_decompress(&codec);
}
