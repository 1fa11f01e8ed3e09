// bench_tokenizer TOKENIZER FILE... prints the seconds that loading takes, and then for each file
// the seconds that encoding it takes and the number of its ids.

#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>

#include "firesteel/formats/tokenizer/tokenizer.h"

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  if (argc < 2) {
    std::cerr << "usage: bench_tokenizer TOKENIZER FILE...\n";
    return 2;
  }
  Clock::time_point start = Clock::now();
  const firesteel::Tokenizer tokenizer = firesteel::load_tokenizer(argv[1]);
  std::cout << since(start) << " 0\n";
  for (int i = 2; i < argc; ++i) {
    const std::string text = (std::ostringstream() << std::ifstream(argv[i]).rdbuf()).str();
    start = Clock::now();
    const size_t count = tokenizer.encode(text).size();
    std::cout << since(start) << ' ' << count << '\n';
  }
}
