/* Uncompressed BMP: a header, perhaps a palette, and rows that are padded to four bytes. */
#include <stdlib.h>

#include "base/util.h"
#include "io/images/image.h"
#include "io/wire.h"

/* The places of the header's fields. */
enum { PIXELS = 10, INFO = 14, WIDTH = 18, HEIGHT = 22, BITS = 28, COMPRESSION = 30, COLOURS = 46 };
enum { MASKS = 54, SHORTEST_INFO = 40 };
enum { PLAIN = 0, BIT_FIELDS = 3 };

typedef struct {
  int64_t width, height, row_bytes;
  bool top_down;
  int bits, channels;
  unsigned char palette[256][4]; /* blue, green, red and alpha, as a pixel is */
  const unsigned char *rows;
} bitmap;

static stk_status bad(const char *fault) {
  return stk_fail(STK_INVALID_ARGUMENT, "bad BMP: %s", fault);
}

static bool is_plain(stk_bytes file, int bits) {
  static const uint32_t usual[] = {0xff0000, 0xff00, 0xff};
  uint32_t compression = stk_load_u32(file.data + COMPRESSION);
  if (compression == PLAIN) return bits == 1 || bits == 4 || bits == 8 || bits == 24 || bits == 32;
  return compression == BIT_FIELDS && bits == 32 && file.size >= MASKS + sizeof usual &&
         memcmp(file.data + MASKS, usual, sizeof usual) == 0;
}

/* Values that the palette lacks are greys. One of greys alone makes one channel. */
static void read_palette(stk_bytes file, bitmap *self) {
  int64_t start = INFO + (int64_t)stk_load_u32(file.data + INFO), most = 1 << self->bits;
  int64_t stated = stk_load_u32(file.data + COLOURS);
  int64_t count = stk_min(stated ? stated : most, (self->rows - file.data - start) / 4);
  self->channels = 1;
  for (int64_t i = 0; i < most; i++) {
    unsigned char *colour = memset(self->palette[i], (int)(i * 255 / (most - 1)), 3);
    if (i < count) memcpy(colour, file.data + start + 4 * i, 3);
    colour[3] = 255;
    if (colour[0] != colour[1] || colour[1] != colour[2]) self->channels = 3;
  }
}

static stk_status read_header(stk_bytes file, bitmap *self) {
  if (file.size < INFO + SHORTEST_INFO) return bad("the file is cut short");
  self->bits = file.data[BITS] | file.data[BITS + 1] << 8;
  if (stk_load_u32(file.data + INFO) < SHORTEST_INFO || !is_plain(file, self->bits))
    return bad("only uncompressed files of 1, 4, 8, 24 or 32 bits are read");
  int64_t start = stk_load_u32(file.data + PIXELS),
          height = (int32_t)stk_load_u32(file.data + HEIGHT);
  self->width = (int32_t)stk_load_u32(file.data + WIDTH);
  self->height = labs(height);
  self->top_down = height < 0;
  if (self->width < 1 || !height) return bad("it has no pixels");
  self->row_bytes = (self->width * self->bits + 31) / 32 * 4;
  if (((int64_t)file.size - start) / self->row_bytes < self->height)
    return bad("the file is cut short");
  self->rows = file.data + start;
  self->channels = self->bits / 8;
  if (self->bits <= 8) read_palette(file, self);
  return STK_OK;
}

static void copy_row(const bitmap *self, const unsigned char *row, int channels,
                     unsigned char *to) {
  for (int64_t x = 0, bits = self->bits; x < self->width; x++, to += channels) {
    const unsigned char *from = row + x * bits / 8;
    if (bits <= 8) from = self->palette[*from >> (8 - bits - x * bits % 8) & ((1 << bits) - 1)];
    for (int c = 0; c < stk_min(channels, 3); c++) to[c] = from[2 - c];
    if (channels == 4) to[3] = bits == 24 ? 255 : from[3];
  }
}

stk_status stk_bmp_decode(stk_bytes file, const stk_image_request *request) {
  bitmap self = {0};
  STK_TRY(read_header(file, &self));
  int channels = request->channels ? request->channels : self.channels;
  if (channels < 3 && channels != self.channels)
    return stk_fail(STK_INVALID_ARGUMENT, "this BMP gives 3 or 4 channels, not %d", channels);
  unsigned char *pixels = NULL;
  int64_t dims[] = {self.height, self.width, channels};
  STK_TRY(stk_image_allocate(request, (stk_shape){STK_U8, 3, dims}, (void **)&pixels));
  for (int64_t y = 0; !request->shape_only && y < self.height; y++)
    copy_row(&self, self.rows + (self.top_down ? y : self.height - 1 - y) * self.row_bytes,
             channels, pixels + y * self.width * channels);
  return STK_OK;
}
