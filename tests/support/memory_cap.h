#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace firesteel::testing {

/// While it lives, the process can map only this many more bytes.
class MemoryCap {
 public:
  explicit MemoryCap(size_t bytes) {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    EXPECT_EQ(getrlimit(RLIMIT_AS, &earlier_), 0);
    const rlimit lower{std::min<rlim_t>(earlier_.rlim_cur, pages * getpagesize() + bytes),
                       earlier_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &lower), 0);
  }
  ~MemoryCap() { setrlimit(RLIMIT_AS, &earlier_); }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

 private:
  rlimit earlier_{};
};

}  // namespace firesteel::testing
