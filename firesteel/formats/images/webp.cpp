#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {
namespace {

// A frame of an animation is painted over those before it.
void decode_webp_frame(const WebPData& data, int64_t frame, const at::Tensor& rgba) {
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  if (!decoder) refuse("it is a broken WebP, or there is not enough memory for its frames");
  uint8_t* canvas = nullptr;
  for (int64_t i = 0; i <= frame; ++i) {
    int milliseconds = 0;
    if (WebPAnimDecoderGetNext(decoder.get(), &canvas, &milliseconds) == 0) {
      refuse("it is a broken WebP: frame ", i, " is corrupt");
    }
  }
  std::copy_n(canvas, rgba.nbytes(), rgba.mutable_data_ptr<uint8_t>());
}

void decode_webp_still(const WebPData& data, const at::Tensor& rgba) {
  WebPDecoderConfig config;
  if (WebPInitDecoderConfig(&config) == 0) refuse("libwebp is not the version that was built with");
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {rgba.mutable_data_ptr<uint8_t>(), static_cast<int>(rgba.stride(0)),
                          rgba.nbytes()};
  const VP8StatusCode status = WebPDecode(data.bytes, data.size, &config);
  if (status == VP8_STATUS_OUT_OF_MEMORY) refuse("there is not enough memory for its pixels");
  if (status != VP8_STATUS_OK) refuse("it is a broken WebP: its pixels are corrupt");
}

}  // namespace

DecodedImage decode_webp(const InputFile& file, const ImageOptions& options) {
  const std::string bytes = file.read_all(kMaxImageFileBytes);
  file.require(8, number_at<uint32_t>(bytes, 4));
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  WebPBitstreamFeatures features;
  if (!chunks || WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) {
    refuse("it is a broken WebP: its headers are corrupt");
  }
  check_image_size(features.width, features.height, options.max_pixels);
  const int64_t frame = chosen_frame(WebPDemuxGetI(chunks.get(), WEBP_FF_FRAME_COUNT), options);
  const at::Tensor rgba = image_tensor({features.height, features.width, 4}, at::kByte);
  if (features.has_animation != 0) {
    decode_webp_frame(data, frame, rgba);
  } else {
    decode_webp_still(data, rgba);
  }
  DecodedImage image = features.has_alpha != 0
                           ? DecodedImage{.samples = rgba, .alpha = Alpha::straight}
                           : DecodedImage{.samples = rgba.narrow(2, 0, 3)};
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    image.orientation =
        exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return image;
}

}  // namespace firesteel::detail
