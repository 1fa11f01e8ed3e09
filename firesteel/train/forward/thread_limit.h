#pragma once

namespace firesteel::detail {

/// While it lives, this thread's CPU operators use that many threads. `torch::set_num_threads`
/// would also change the count of each thread that starts later.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int outer_;
  int outer_of_mkl_ = 0;
};

}  // namespace firesteel::detail
