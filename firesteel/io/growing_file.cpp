#include "firesteel/io/growing_file.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "firesteel/core/console.h"
#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path, int code) {
  throw Error(concat("cannot ", verb, ' ', path, ": ", std::generic_category().message(code)));
}

}  // namespace

void append_to_file(const std::filesystem::path& path, std::string_view bytes,
                    std::string_view header) {
  std::filesystem::create_directories(path.parent_path());
  reserve_standard_descriptors();
  const int file = ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) fail_to("open", path, errno);
  const auto close = c10::make_scope_exit([file] { ::close(file); });
  const off_t size = ::lseek(file, 0, SEEK_END);
  for (const std::string_view part : {size == 0 ? header : std::string_view(), bytes}) {
    if (const int code = write_fully(file, part)) {
      [[maybe_unused]] const int undone = ::ftruncate(file, size);
      fail_to("write", path, code);
    }
  }
}

uint64_t read_whole_lines(const std::filesystem::path& path,
                          const std::function<bool(std::string_view line)>& visit) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_to("open", path, errno);
  uint64_t size = 0;
  for (std::string line; std::getline(file, line) && !file.eof(); size += line.size() + 1) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    std::string_view text = line;
    if (size == 0 && text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    if (text.ends_with('\r')) text.remove_suffix(1);
    if (!visit(text)) break;
  }
  if (file.bad()) fail_to("read", path, errno);
  return size;
}

std::filesystem::path fixed_path(std::string_view where, const std::filesystem::path& path) {
  if (path.empty()) fail(where, "expected a path, got an empty one");
  return std::filesystem::absolute(path).lexically_normal();
}

}  // namespace firesteel::detail
