#include "firesteel/io/lock_claim.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <optional>
#include <random>
#include <system_error>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

constexpr std::chrono::seconds kTouchPeriod{2};
constexpr std::chrono::seconds kLongestSilence{60};

// Names the processes that this one can look up by number: those of one boot and one container.
std::string process_space() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat space{};
  ::stat("/proc/self/ns/pid", &space);
  return concat(boot, '-', space.st_ino);
}

// When a process started, which tells it from a later one with its number. Empty if it has ended.
std::string start_of_process(const std::string& process) {
  constexpr int kFieldsFromStateToStart = 19;
  std::string line;
  std::getline(std::ifstream("/proc/" + process + "/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  if (!(fields >> field) || field == "Z") return "";
  for (int i = 0; i < kFieldsFromStateToStart; ++i) fields >> field;
  return field;
}

// Opening it makes a network file system ask its server.
std::optional<std::chrono::seconds> last_touch(const std::filesystem::path& claim) {
  const std::ifstream opened(claim);
  struct stat status{};
  if (::stat(claim.c_str(), &status) != 0) return std::nullopt;
  return std::chrono::seconds(status.st_mtime);
}

// `own` gives the file system's time, which may not be this machine's.
bool is_being_touched(const std::filesystem::path& claim, const std::filesystem::path& own) {
  const auto first = last_touch(claim);
  if (!first) return false;
  const auto silence = std::max(last_touch(own).value_or(*first) - *first, {});
  const auto end = std::chrono::steady_clock::now() + kLongestSilence - silence;
  for (bool is_first = true; std::chrono::steady_clock::now() < end; is_first = false) {
    if (is_first) {
      warn("a run on another machine left ", claim.string(), "; waiting up to ",
           (kLongestSilence - silence).count(), " s to see whether it still runs");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (const auto now = last_touch(claim); now != first) return now.has_value();
  }
  return false;
}

// A claim's name ends with ".claim-SPACE.PROCESS.START.SERIAL".
bool claim_counts(const std::filesystem::path& claim, const std::filesystem::path& own) {
  const std::filesystem::path up_to_start = claim.stem();
  const std::filesystem::path up_to_process = up_to_start.stem();
  // Another user's processes may be hidden from this one.
  struct stat status{};
  if (up_to_process.stem() != own.stem().stem().stem() || ::stat(claim.c_str(), &status) != 0 ||
      status.st_uid != ::geteuid()) {
    return is_being_touched(claim, own);
  }
  const std::string process = up_to_process.extension().string().substr(1);
  return '.' + start_of_process(process) == up_to_start.extension();
}

}  // namespace

LockClaim::LockClaim(std::filesystem::path claim) : path_(std::move(claim)) {
  const int file = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) throw std::system_error(errno, std::generic_category());
  ::close(file);
  toucher_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, kTouchPeriod, [&] { return stop.stop_requested(); })) {
      ::utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
    }
  });
}

LockClaim::~LockClaim() { ::unlink(path_.c_str()); }

std::shared_ptr<LockClaim> LockClaim::try_to_make(const std::filesystem::path& file) {
  constexpr int kTries = 4;  // Two who see each other both step back, for a random while.
  static std::atomic<int> serial{0};
  const std::string start = file.filename().string() + ".claim-";
  for (int i = 0; i < kTries; ++i) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(i == 0 ? 0 : std::random_device()() % 100));
    const std::filesystem::path own =
        file.parent_path() / concat(start, process_space(), '.', ::getpid(), '.',
                                    start_of_process("self"), '.', serial++);
    auto claim = make_for_this_process<LockClaim>(own);
    for (const auto& entry : std::filesystem::directory_iterator(file.parent_path())) {
      if (entry.path() == own || !entry.path().filename().string().starts_with(start)) continue;
      if (claim_counts(entry.path(), own)) {
        claim = nullptr;
        break;
      }
      ::unlink(entry.path().c_str());
    }
    if (claim) return claim;
  }
  return nullptr;
}

}  // namespace firesteel::detail
