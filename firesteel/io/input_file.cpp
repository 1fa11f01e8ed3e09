#include "firesteel/io/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace firesteel::detail {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) refuse(std::generic_category().message(errno));
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    refuse("it is not a regular file");
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::require(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > size_ - offset) {
    refuse("it is cut short: it has ", size_, " bytes, and ", count, " are expected at byte ",
           offset);
  }
}

void InputFile::read_into(void* target, uint64_t offset, uint64_t count) const {
  require(offset, count);
  for (uint64_t done = 0; done < count;) {
    const auto got = ::pread(descriptor_, static_cast<char*>(target) + done, count - done,
                             static_cast<off_t>(offset + done));
    if (got == 0) refuse("it was cut short while it was being read");
    if (got < 0 && errno != EINTR) refuse(std::generic_category().message(errno));
    if (got > 0) done += got;
  }
}

std::string InputFile::read(uint64_t offset, uint64_t count) const {
  require(offset, count);
  std::string bytes(count, '\0');
  read_into(bytes.data(), offset, count);
  return bytes;
}

std::string InputFile::read_all(uint64_t limit) const {
  if (size_ > limit) refuse("it has ", size_, " bytes; the limit is ", limit);
  return read(0, size_);
}

std::shared_ptr<char> InputFile::map() const {
  void* const start =
      ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor_, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<char*>(start), [size = size_](char* bytes) { ::munmap(bytes, size); }};
}

}  // namespace firesteel::detail
