// Stops a process whose LibTorch is not the one that Firesteel was built with, and says why.
//
// A constructor of libfiresteel.so would come too late: the loader first binds its symbols, and
// gives up with a mangled name. The loader binds a library's dependencies before the library, so
// this is a dependency, and it speaks from an indirect function's resolver. Nothing is initialized
// at that time, so it uses only system calls.

#include <sys/syscall.h>
#include <torch/headeronly/version.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>

// Part of LibTorch's stable C interface since 2.9.
extern "C" [[gnu::weak]] uint64_t aoti_torch_abi_version();

namespace {

constexpr int kCannotLoad = 127;

template <size_t Size>
void print(const char (&text)[Size]) {  // NOLINT(modernize-avoid-c-arrays): a literal.
  syscall(SYS_write, STDERR_FILENO, text, Size - 1);
}

void print_number(uint64_t number) {
  if (number >= 10) print_number(number / 10);
  const auto digit = static_cast<char>('0' + number % 10);
  syscall(SYS_write, STDERR_FILENO, &digit, 1);
}

void print_version(uint64_t version) {
  if (version == 0) return print("older than 2.9");
  print_number(version >> 56);
  print(".");
  print_number(version >> 48 & 0xFF);
}

void go_on() {}
void stop() { _exit(kCannotLoad); }

}  // namespace

extern "C" auto firesteel_compare_libtorch() -> void (*)() {
  const uint64_t loaded = aoti_torch_abi_version != nullptr ? aoti_torch_abi_version() : 0;
  if (loaded >> 48 == TORCH_ABI_VERSION >> 48) return go_on;
  print("firesteel: this libfiresteel.so was built with LibTorch ");
  print_version(TORCH_ABI_VERSION);
  print(", but the LibTorch that was loaded is ");
  print_version(loaded);
  print(". LibTorch's C++ interface changes with every minor version. Put the lib folder of a ");
  print("matching LibTorch first in LD_LIBRARY_PATH, or build Firesteel and the program again. ");
  print("`ldd PROGRAM | grep libtorch_cpu` shows which one is loaded.\n");
  return stop;
}

// Hidden by hand, since -fvisibility does not reach an indirect function.
extern "C" [[gnu::ifunc("firesteel_compare_libtorch"), gnu::visibility("hidden")]] void
firesteel_require_libtorch();

namespace {

[[gnu::constructor]] void require_libtorch() { firesteel_require_libtorch(); }

}  // namespace
