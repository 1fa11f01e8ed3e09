#include "firesteel/formats/images/tiff_file.h"

#include <array>
#include <cstdio>

namespace firesteel::detail {

TiffFile::TiffFile(const InputFile& file, int64_t max_bytes) : file_(file) {
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), max_bytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  const auto on_write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto on_close = [](thandle_t) { return 0; };
  const auto on_size = [](thandle_t self) -> toff_t {
    return static_cast<TiffFile*>(self)->file_.size();
  };
  tiff_.reset(TIFFClientOpenExt("the file", "rm", this, on_read, on_write, on_seek, on_close,
                                on_size, nullptr, nullptr, options.get()));
  check_tags(tiff_ != nullptr);
}

void TiffFile::check_tags(bool succeeded) {
  if (succeeded) error_.clear();
  check_pixels(succeeded);
}

void TiffFile::check_pixels(bool succeeded) const {
  if (!read_fault_.empty()) refuse(read_fault_);
  if (!error_.empty()) refuse("it is a broken TIFF: libtiff says ", in_quotes(error_));
  if (!succeeded) refuse("it is a broken TIFF");
}

tmsize_t TiffFile::on_read(thandle_t self, void* target, tmsize_t count) {
  TiffFile& tiff = *static_cast<TiffFile*>(self);
  if (!tiff.read_fault_.empty()) return -1;
  try {
    // Any number of tags and strips can point at the same bytes, which would take quadratic time.
    if (tiff.bytes_read_ > 16 * tiff.file_.size() + (64 << 20)) {
      refuse("it is a broken TIFF: its parts overlap more than 16 times");
    }
    tiff.file_.read_into(target, tiff.position_, count);
  } catch (const Error& error) {
    tiff.read_fault_ = error.what();
    return -1;
  }
  tiff.position_ += count;
  tiff.bytes_read_ += count;
  return count;
}

toff_t TiffFile::on_seek(thandle_t self, toff_t offset, int origin) {
  TiffFile& tiff = *static_cast<TiffFile*>(self);
  if (origin == SEEK_CUR) offset += tiff.position_;
  if (origin == SEEK_END) offset += tiff.file_.size();
  return tiff.position_ = offset;
}

int TiffFile::on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                       va_list args) {
  std::string& error = static_cast<TiffFile*>(self)->error_;
  if (error.empty()) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, args);
    error = text.data();
  }
  return 1;
}

// Most warnings are about tags that no reader needs. These few are about pixels that are missing.
int TiffFile::on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                         va_list args) {
  const std::string_view source = module == nullptr ? "" : module;
  const std::string_view text = format;
  if (text.starts_with("Sum of Photometric"))
    static_cast<TiffFile*>(self)->lacks_extra_samples_tag_ = true;
  const bool damaged =
      source == "JPEGLib" || source.starts_with("Fax") || text.starts_with("Improper JPEG strip");
  return damaged ? on_error(tiff, self, module, format, args) : 1;
}

}  // namespace firesteel::detail
