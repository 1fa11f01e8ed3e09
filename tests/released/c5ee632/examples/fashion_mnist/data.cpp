#include "examples/fashion_mnist/data.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <stdexcept>

namespace {

constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;
constexpr int64_t kMostSamples = 1'000'000;
// Of the training images' pixels, from 0 to 255.
constexpr double kMean = 72.94;
constexpr double kDeviation = 90.02;

class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& plain)
      : path_(std::filesystem::exists(plain) ? plain.string() : plain.string() + ".gz"),
        file_(gzopen(path_.c_str(), "rb")) {
    if (!file_)
      refuse("cannot open it; pass --data FOLDER, or let `./run demo` fetch Fashion-MNIST");
  }

  /// The bytes as a tensor whose items have the shape `item`.
  torch::Tensor read(const std::vector<int64_t>& item) {
    constexpr int64_t kUnsignedBytes = 0x800;
    expect("the IDX type", read_number(), kUnsignedBytes + 1 + std::ssize(item));
    std::vector<int64_t> shape{read_number()};
    if (shape[0] < 1 || shape[0] > kMostSamples) {
      refuse(c10::str("expected 1 to ", kMostSamples, " samples, got ", shape[0]));
    }
    for (const int64_t size : item) {
      expect("an image side of", read_number(), size);
      shape.push_back(size);
    }
    torch::Tensor bytes = torch::empty(shape, torch::kByte);
    const int64_t count = read_bytes(bytes.data_ptr(), bytes.numel());
    if (count < bytes.numel())
      refuse(
          c10::str("it is cut short: expected ", bytes.numel(), " bytes of samples, got ", count));
    // Reading to the end is also what makes zlib compare its checksum.
    if (char extra = 0; read_bytes(&extra, 1) > 0)
      refuse("it is corrupt: it goes on after its samples");
    return bytes;
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw std::runtime_error(path_ + ": " + reason);
  }

 private:
  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };

  void expect(const char* what, int64_t found, int64_t wanted) const {
    if (found != wanted)
      refuse(c10::str("it is not Fashion-MNIST: expected ", what, " ", wanted, ", got ", found));
  }

  int64_t read_bytes(void* to, int64_t count) {
    const int done = gzread(file_.get(), to, static_cast<unsigned>(count));
    int code = Z_OK;
    const std::string message = gzerror(file_.get(), &code);
    if (code != Z_OK) {
      refuse((code == Z_BUF_ERROR ? "it is cut short" : "it is corrupt") +
             message.substr(std::min(message.rfind(':'), message.size())));
    }
    return done;
  }

  int64_t read_number() {
    std::array<uint8_t, 4> bytes{};
    if (read_bytes(bytes.data(), bytes.size()) < std::ssize(bytes))
      refuse("it is cut short in its header");
    int64_t number = 0;
    for (const uint8_t byte : bytes) number = (number << 8) + byte;
    return number;
  }

  std::string path_;
  std::unique_ptr<gzFile_s, Close> file_;
};

}  // namespace

Split read_split(const std::filesystem::path& folder, const std::string& name,
                 std::optional<int64_t> limit) {
  const torch::Tensor images = IdxFile(folder / (name + "-images-idx3-ubyte")).read({kSide, kSide});
  IdxFile label_file(folder / (name + "-labels-idx1-ubyte"));
  const torch::Tensor labels = label_file.read({}).to(torch::kLong);
  if (labels.size(0) != images.size(0)) {
    label_file.refuse(
        c10::str("expected a label for each of ", images.size(0), " images, got ", labels.size(0)));
  }
  if (const auto highest = labels.max().item<int64_t>(); highest >= kClasses) {
    label_file.refuse(
        c10::str("it is corrupt: expected labels below ", kClasses, ", got ", highest));
  }
  return {images.slice(0, 0, limit).unsqueeze(1).to(torch::kFloat).sub_(kMean).div_(kDeviation),
          labels.slice(0, 0, limit)};
}

torch::Tensor unit_range(const torch::Tensor& images) {
  return images.mul(kDeviation / 255).add_(kMean / 255);
}
