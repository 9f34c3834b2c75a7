#include "io/images/image.h"

#if defined(STK_HAVE_WEBP) && defined(STK_HAVE_WEBPDEMUX)

#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

static stk_status bad(void) {
  return stk_fail(STK_INVALID_ARGUMENT, "bad WebP: the file is cut short or damaged");
}

static stk_status decode_still(stk_bytes file, const stk_image_request *request,
                               const int64_t *dims) {
  void *pixels = NULL;
  STK_TRY(stk_image_allocate_frames(request, 1, dims, &pixels));
  if (request->shape_only) return STK_OK;
  WebPDecoderConfig config;
  if (!WebPInitDecoderConfig(&config)) return bad();
  config.output.colorspace = dims[2] == 3 ? MODE_RGB : MODE_RGBA;
  config.output.is_external_memory = true;
  config.output.u.RGBA =
      (WebPRGBABuffer){pixels, (int)(dims[1] * dims[2]), (size_t)(dims[0] * dims[1] * dims[2])};
  VP8StatusCode code = WebPDecode(file.data, file.size, &config);
  if (code == VP8_STATUS_OUT_OF_MEMORY) return stk_out_of_memory();
  return code == VP8_STATUS_OK ? STK_OK : bad();
}

static stk_status copy_frames(WebPAnimDecoder *codec, int64_t frames, const int64_t *dims,
                              unsigned char *to) {
  for (int64_t frame = 0; frame < frames; frame++) {
    uint8_t *canvas = NULL;
    if (!WebPAnimDecoderGetNext(codec, &canvas, &(int){0})) return bad();
    for (int64_t i = 0; i < dims[0] * dims[1]; i++, to += dims[2])
      memcpy(to, canvas + 4 * i, (size_t)dims[2]);
  }
  return STK_OK;
}

/* The decoder takes two canvases as soon as it is made, so the size is checked before that. */
static stk_status decode_animation(stk_bytes file, const stk_image_request *request,
                                   const int64_t *dims) {
  WebPData data = {file.data, file.size};
  WebPDemuxer *parts = WebPDemux(&data);
  int64_t frames = parts ? WebPDemuxGetI(parts, WEBP_FF_FRAME_COUNT) : 0;
  WebPDemuxDelete(parts);
  if (!frames) return bad();
  if (request->frames == STK_FIRST_FRAME) frames = 1;
  void *pixels = NULL;
  STK_TRY(stk_image_allocate_frames(request, frames, dims, &pixels));
  if (request->shape_only) return STK_OK;
  WebPAnimDecoder *codec = WebPAnimDecoderNew(&data, NULL);
  if (!codec) return stk_out_of_memory();
  stk_status status = copy_frames(codec, frames, dims, pixels);
  WebPAnimDecoderDelete(codec);
  return status;
}

stk_status stk_webp_decode(stk_bytes file, const stk_image_request *request) {
  WebPBitstreamFeatures found;
  if (WebPGetFeatures(file.data, file.size, &found) != VP8_STATUS_OK) return bad();
  int own = found.has_alpha || found.has_animation ? 4 : 3;
  const int64_t dims[] = {found.height, found.width, request->channels ? request->channels : own};
  if (dims[2] < 3)
    return stk_fail(STK_INVALID_ARGUMENT, "a WebP gives 3 or 4 channels, not %d",
                    request->channels);
  return found.has_animation ? decode_animation(file, request, dims)
                             : decode_still(file, request, dims);
}

#else

stk_status stk_webp_decode(stk_bytes file, const stk_image_request *request) {
  (void)file, (void)request;
  return stk_fail(STK_UNIMPLEMENTED,
                  "this build has no WebP support: install libwebp-dev, and build again");
}

#endif
