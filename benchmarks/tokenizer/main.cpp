// bench_tokenizer TOKENIZER FILE... prints the processor's seconds for loading, and then for each
// file those for encoding it and the number of its ids.

#include <ctime>
#include <fstream>
#include <iostream>
#include <sstream>

#include "firesteel/formats/tokenizer/tokenizer.h"

int main(int argc, char** argv) {
  const auto since = [](std::clock_t start) {
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  if (argc < 2) {
    std::cerr << "usage: bench_tokenizer TOKENIZER FILE...\n";
    return 2;
  }
  std::clock_t start = std::clock();
  const firesteel::Tokenizer tokenizer = firesteel::load_tokenizer(argv[1]);
  std::cout << since(start) << " 0\n";
  for (int i = 2; i < argc; ++i) {
    const std::string text = (std::ostringstream() << std::ifstream(argv[i]).rdbuf()).str();
    start = std::clock();
    const size_t count = tokenizer.encode(text).size();
    std::cout << since(start) << ' ' << count << '\n';
  }
}
