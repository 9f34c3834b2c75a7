/* As in TensorFlow, the canvas is as large as the largest frame and starts black, and each frame is
 * drawn over the one before. The file is read twice: for the sizes, then for the pixels. */
#include "io/images/image.h"

#ifdef STK_HAVE_GIF

#include <gif_lib.h>

#include "base/memory.h"
#include "base/util.h"
#include "io/wire.h"

typedef struct {
  stk_wire rest;
  GifFileType *codec;
  int transparent; /* the next frame's colour number, or -1 */
  int64_t frames, dims[3];
  unsigned char *pixels, *line; /* NULL while it measures */
} decoder;

static int read_bytes(GifFileType *codec, GifByteType *into, int size) {
  stk_bytes bytes = {0};
  if (size <= 0 || !stk_wire_take(&((decoder *)codec->UserData)->rest, (uint64_t)size, &bytes))
    return 0;
  memcpy(into, bytes.data, bytes.size);
  return size;
}

static stk_status failure(int code) {
  if (code == D_GIF_ERR_NOT_ENOUGH_MEM) return stk_out_of_memory();
  const char *fault =
      code == D_GIF_ERR_READ_FAILED ? "the file is cut short" : GifErrorString(code);
  return stk_fail(STK_INVALID_ARGUMENT, "bad GIF: %s", fault ? fault : "the file is damaged");
}

#define GIF_TRY(self, call) STK_TRY((call) == GIF_OK ? STK_OK : failure((self)->codec->Error))

static stk_status read_extension(decoder *self) {
  int kind = 0;
  GifByteType *block = NULL;
  GraphicsControlBlock control;
  GIF_TRY(self, DGifGetExtension(self->codec, &kind, &block));
  if (block && kind == GRAPHICS_EXT_FUNC_CODE &&
      DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
    self->transparent = control.TransparentColor;
  while (block) GIF_TRY(self, DGifGetExtensionNext(self->codec, &block));
  return STK_OK;
}

static stk_status measure_frame(decoder *self) {
  GifByteType *block = NULL;
  self->dims[0] = stk_max(self->dims[0], self->codec->Image.Height);
  self->dims[1] = stk_max(self->dims[1], self->codec->Image.Width);
  GIF_TRY(self, DGifGetCode(self->codec, &(int){0}, &block));
  while (block) GIF_TRY(self, DGifGetCodeNext(self->codec, &block));
  return STK_OK;
}

static stk_status draw_line(decoder *self, int64_t y, unsigned char *canvas) {
  const GifImageDesc *frame = &self->codec->Image;
  const ColorMapObject *palette = frame->ColorMap ? frame->ColorMap : self->codec->SColorMap;
  if (!palette) return failure(D_GIF_ERR_NO_COLOR_MAP);
  GIF_TRY(self, DGifGetLine(self->codec, self->line, frame->Width));
  int64_t count = y < self->dims[0] ? stk_min(frame->Width, self->dims[1] - frame->Left) : 0;
  for (int64_t x = 0; x < count; x++) {
    if (self->line[x] == self->transparent) continue;
    if (self->line[x] >= palette->ColorCount) return failure(D_GIF_ERR_IMAGE_DEFECT);
    memcpy(canvas + 3 * (y * self->dims[1] + frame->Left + x), &palette->Colors[self->line[x]], 3);
  }
  return STK_OK;
}

static stk_status draw_frame(decoder *self) {
  static const struct {
    int first, step;
  } passes[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}}; /* plain, then interlaced */
  const GifImageDesc *frame = &self->codec->Image;
  int64_t bytes = self->dims[0] * self->dims[1] * 3;
  unsigned char *canvas = self->pixels + self->frames * bytes;
  if (self->frames)
    memcpy(canvas, canvas - bytes, (size_t)bytes);
  else
    memset(canvas, 0, (size_t)bytes);
  for (size_t i = frame->Interlace; i < (frame->Interlace ? STK_COUNT_OF(passes) : 1); i++)
    for (int y = passes[i].first; y < frame->Height; y += passes[i].step)
      STK_TRY(draw_line(self, frame->Top + y, canvas));
  return STK_OK;
}

static stk_status read_frames(decoder *self, int64_t most) {
  GifRecordType kind = UNDEFINED_RECORD_TYPE;
  while (self->frames < most && kind != TERMINATE_RECORD_TYPE && self->rest.at != self->rest.end) {
    GIF_TRY(self, DGifGetRecordType(self->codec, &kind));
    if (kind == EXTENSION_RECORD_TYPE) STK_TRY(read_extension(self));
    if (kind != IMAGE_DESC_RECORD_TYPE) continue;
    GIF_TRY(self, DGifGetImageDesc(self->codec));
    GifFreeSavedImages(self->codec); /* the library would keep a note of every frame */
    self->codec->ImageCount = 0;
    if (!self->codec->Image.Width || !self->codec->Image.Height)
      return failure(D_GIF_ERR_IMAGE_DEFECT);
    STK_TRY(self->pixels ? draw_frame(self) : measure_frame(self));
    self->frames++;
    self->transparent = NO_TRANSPARENT_COLOR;
  }
  return self->frames ? STK_OK : failure(D_GIF_ERR_NO_IMAG_DSCR);
}

static stk_status read_file(decoder *self, stk_bytes file, int64_t most) {
  int code = 0;
  self->rest = stk_wire_of(file);
  self->frames = 0;
  self->transparent = NO_TRANSPARENT_COLOR;
  self->codec = DGifOpen(self, read_bytes, &code);
  if (!self->codec) return failure(code);
  stk_status status = read_frames(self, most);
  DGifCloseFile(self->codec, &code);
  return status;
}

stk_status stk_gif_decode(stk_bytes file, const stk_image_request *request) {
  if (request->channels && request->channels != 3)
    return stk_fail(STK_INVALID_ARGUMENT, "a GIF gives 3 channels, not %d", request->channels);
  decoder self = {.dims[2] = 3};
  STK_TRY(read_file(&self, file, INT64_MAX));
  if (request->frames == STK_FIRST_FRAME) self.frames = 1;
  STK_TRY(stk_image_allocate_frames(request, self.frames, self.dims, (void **)&self.pixels));
  if (request->shape_only) return STK_OK;
  self.line = stk_malloc((size_t)self.dims[1]);
  stk_status status = self.line ? read_file(&self, file, self.frames) : stk_out_of_memory();
  stk_free(self.line);
  return status;
}

#else

stk_status stk_gif_decode(stk_bytes file, const stk_image_request *request) {
  (void)file, (void)request;
  return stk_fail(STK_UNIMPLEMENTED,
                  "this build has no GIF support: install libgif-dev, and build again");
}

#endif
