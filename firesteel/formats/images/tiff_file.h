#pragma once

#include <tiffio.h>

#include <memory>
#include <string>

#include "firesteel/io/input_file.h"

namespace firesteel::detail {

/// libtiff's handle on a file. It prints nothing, and keeps the first fault that libtiff reports.
class TiffFile {
 public:
  /// libtiff allocates at most `max_bytes` at a time.
  TiffFile(const InputFile& file, int64_t max_bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// A tag of the current page that holds one number. `T` must be the type that libtiff has for it.
  template <class T>
  T tag(uint32_t id, T otherwise) const {
    TIFFGetField(get(), id, &otherwise);
    return otherwise;
  }

  /// Whether the file has more channels than its tags explain. libtiff then makes up the tag.
  bool lacks_extra_samples_tag() const { return lacks_extra_samples_tag_; }

  /// Refuses the file if a call that read tags failed. libtiff goes on past a tag that it dislikes.
  void check_tags(bool succeeded);
  /// Refuses the file if a call that read pixels failed, or reported damage and made them up.
  void check_pixels(bool succeeded) const;

 private:
  static tmsize_t on_read(thandle_t self, void* target, tmsize_t count);
  static toff_t on_seek(thandle_t self, toff_t offset, int origin);
  static int on_error(TIFF* tiff, void* self, const char* module, const char* format, va_list args);
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list args);

  const InputFile& file_;
  uint64_t position_ = 0;
  uint64_t bytes_read_ = 0;
  bool lacks_extra_samples_tag_ = false;
  std::string read_fault_;
  std::string error_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace firesteel::detail
