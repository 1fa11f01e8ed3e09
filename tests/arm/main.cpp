// kernel_trials SEEDS: runs each kind of trial with so many seeds. For each array it prints a line
// "KIND SEED NUMBER SIZE" and then the bytes of the floats. It fails if a kernel was never called.
// This file also stands in for workers.cpp and kernels.cpp, which need LibTorch.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <thread>

#include "firesteel/backends/cpu/workers.h"
#include "tests/arm/trial.h"

namespace firesteel::detail::cpu {
namespace {

int threads = 1;
bool is_in_share = false;
std::set<const void*> used_members;

template <class Table>
bool are_all_used(const char* name, const Table* table, size_t bytes = sizeof(Table)) {
  bool all = true;
  for (size_t i = 0; i < bytes / sizeof(void*); ++i) {
    if (used_members.contains(reinterpret_cast<const char*>(table) + i * sizeof(void*))) continue;
    std::fprintf(stderr, "no trial calls member %zu of %s, counting from 0\n", i, name);
    all = false;
  }
  return all;
}

void print_trial(const TrialKind& kind, int seed) {
  std::fprintf(stderr, "%s %d\n", kind.name, seed);  // The last line tells what crashed.
  threads = 1 + seed % 5;
  Trial trial(seed);
  kind.make(trial);
  for (size_t i = 0; i < trial.arrays.size(); ++i) {
    const std::vector<float> values = trial.arrays[i]();
    std::printf("%s %d %zu %zu\n", kind.name, seed, i, values.size());
    std::fwrite(values.data(), sizeof(float), values.size(), stdout);
  }
}

}  // namespace

namespace FIRESTEEL_INSTRUCTION_SET {
extern const Kernels kKernels;
}

const Kernels* kernels() { return &FIRESTEEL_INSTRUCTION_SET::kKernels; }

int shares_for(int64_t /*cycles*/) { return is_in_share ? 1 : threads; }

void run_shares(int shares, void (*work)(const void*, int), const void* context) {
  if (shares == 1) return work(context, 0);
  is_in_share = true;
  std::vector<std::thread> team;
  team.reserve(shares);
  for (int share = 0; share < shares; ++share) team.emplace_back(work, context, share);
  for (std::thread& thread : team) thread.join();
  is_in_share = false;
}

Scratch::Scratch(int64_t size)
    : data(size == 0 ? nullptr
                     : static_cast<float*>(std::aligned_alloc(64, (size + 15) / 16 * 64))) {
  std::fill_n(data, size, NAN);
}

Scratch::~Scratch() { std::free(data); }

Trial::~Trial() {
  for (const auto& [start, bytes] : mappings_) munmap(start, bytes);
}

void Trial::note_use(const void* member) { used_members.insert(member); }

void* Trial::allocate(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t open = (bytes + page - 1) / page * page;
  void* const start = mmap(nullptr, open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mappings_.emplace_back(start, open + 2 * page);
  char* const first = static_cast<char*>(start) + page;
  mprotect(first, open, PROT_READ | PROT_WRITE);
  return seed % 4 == 3 ? first : first + open - bytes;
}

}  // namespace firesteel::detail::cpu

int main(int argc, char** argv) {
  using namespace firesteel::detail::cpu;
  const int seeds = argc == 2 ? std::stoi(argv[1]) : 0;
  for (const auto& kinds : {basic_trials(), loop_trials(), image_trials(), sequence_trials()}) {
    for (const TrialKind& kind : kinds) {
      for (int seed = 0; seed < seeds; ++seed) print_trial(kind, seed);
    }
  }
  const bool are_complete[] = {
      are_all_used("Kernels", kernels(), sizeof(Kernels) - 2 * sizeof(void*)),  // Less its tables.
      are_all_used("ImageKernels", kernels()->image),
      are_all_used("SequenceKernels", kernels()->sequence)};
  return std::ranges::count(are_complete, false) == 0 ? 0 : 1;
}
