#include "firesteel/formats/images/image_formats.h"

#include <algorithm>

namespace firesteel::detail {
namespace {

constexpr uint64_t kLongestSignature = 132;

const std::vector<ImageFormat>& image_formats() {
  using namespace std::string_view_literals;
  static const std::string dicom = std::string(128, '?') + "DICM";
  static const std::vector<ImageFormat> formats = {
      {"JPEG", ".jpg .jpeg .jpe .jfif .pjpeg .pjp .mpo ", {"\xff\xd8\xff"}, decode_jpeg},
      {"PNG", ".png .apng ", {"\x89PNG"}, decode_png},
      {"WebP", ".webp ", {"RIFF????WEBP"}, decode_webp},
      // Most cameras' raw files start as a TIFF does, so this comes first.
      {"camera raw",
       ".arw .cr2 .cr3 .dng .nef .orf .raf .rw2 ",
       {"II*\0????CR\2"sv, "????ftypcrx "}},
      {"TIFF", ".tif .tiff ", {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, decode_tiff},
      // The zeros are the high bytes of the header's size. No text that starts with BM has them.
      {"BMP", ".bmp .dib ", {"BM?????????????\0\0\0"sv}, decode_bmp},
      {"GIF", ".gif ", {"GIF87a", "GIF89a"}},
      {"AVIF", ".avif ", {"????ftypavi"}},
      {"HEIC", ".heic .heif .hif ", {"????ftyphe", "????ftypmif1", "????ftypmsf1"}},
      {"JPEG 2000", ".jp2 .j2k .jpf .jpx ", {"\0\0\0\x0cjP  "sv, "\xff\x4f\xff\x51"}},
      {"JPEG XL", ".jxl ", {"\0\0\0\x0cJXL "sv}},
      {"Netpbm", ".pbm .pgm .ppm .pnm .pam .pfm ", {"P5\n?????", "P6\n?????"}},
      {"OpenEXR", ".exr ", {"v/1\x01"}},
      {"Radiance", "", {"#?RADIANCE"}},
      {"Photoshop", ".psd ", {"8BPS\0"sv}},
      {"DICOM", ".dcm .dicom ", {dicom}},
      {"QOI", ".qoi ", {"qoif\0"sv}},
      {"TGA", ".tga ", {}},
      {"PCX", ".pcx ", {}},
      {"DDS", ".dds ", {"DDS |\0"sv}},
      {"ICO", ".ico ", {}},
      {"SVG", ".svg ", {"<svg"}},
  };
  return formats;
}

}  // namespace

const ImageFormat* format_by_content(const InputFile& file) {
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), kLongestSignature));
  const auto matches = [&](std::string_view signature) {
    return std::ranges::equal(signature, std::string_view(start).substr(0, signature.size()),
                              [](char wanted, char got) { return wanted == '?' || wanted == got; });
  };
  for (const ImageFormat& format : image_formats()) {
    if (std::ranges::any_of(format.signatures, matches)) return &format;
  }
  return nullptr;
}

const ImageFormat* format_by_extension(const std::string& lower_case_extension) {
  if (lower_case_extension.empty()) return nullptr;
  const std::string word = lower_case_extension + ' ';
  for (const ImageFormat& format : image_formats()) {
    if (format.extensions.find(word) != std::string_view::npos) return &format;
  }
  return nullptr;
}

void require_decoder(const ImageFormat& format) {
  if (format.decode != nullptr) return;
  refuse("it is an image in the ", format.name, " format; convert it to ", kReadableImageFormats);
}

}  // namespace firesteel::detail
