#include "firesteel/formats/logs/event_file.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/pictures.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/protobuf.h"

namespace firesteel::detail {
namespace {

// Field numbers, from the .proto files of tensorboard/compat/proto and tensorboard/plugins/hparams.
namespace tb {
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SessionLog { kSessionStatus = 1 };
enum Summary { kValue = 1 };
enum SummaryValue { kTag = 1, kSimple = 2, kImage = 4, kHisto = 5, kTensor = 8, kMetadata = 9 };
enum Image { kHeight = 1, kWidth, kColorspace, kEncoded };
enum Histogram { kMin = 1, kMax, kNum, kSum, kSumSquares, kBucketLimit, kBucket };
enum Tensor { kDtype = 1, kShape = 2, kStringVal = 8 };
enum Metadata { kPluginData = 1 };
enum PluginData { kPluginName = 1, kContent };
enum HParams { kSessionStartInfo = 3, kSessionEndInfo };
enum SessionEnd { kEndStatus = 1, kEndTime };
enum SessionStart { kHParams = 1, kStartTime = 5 };
enum MapEntry { kMapKey = 1, kMapValue };
enum AnyValue { kNumber = 2, kString, kBool };
constexpr int kDtString = 7, kStart = 1, kSuccess = 1;
}  // namespace tb

// An event is framed as its size, the size's checksum, its bytes and their checksum.
constexpr size_t kFrameHead = 12;
constexpr size_t kFrameTail = 4;

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// zlib has only the other CRC-32.
constexpr auto kCrc32cTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
    table[byte] = crc;
  }
  return table;
}();

std::string masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = kCrc32cTable[(crc ^ uint8_t(byte)) & 0xFF] ^ (crc >> 8);
  return little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string framed(const Proto& event) {
  const std::string size = little_endian<uint64_t>(event.data().size());
  return size + masked_crc32c(size) + event.data() + masked_crc32c(event.data());
}

Proto event_at(double time, int64_t step) {
  return Proto().real64(tb::kWallTime, time).integer(tb::kStep, step);
}

std::string value_event(double time, int64_t step, const Proto& value) {
  return framed(event_at(time, step).message(tb::kSummary, Proto().message(tb::kValue, value)));
}

Proto plugin_metadata(std::string_view plugin, const Proto& content) {
  return Proto().message(tb::kPluginData,
                         Proto().bytes(tb::kPluginName, plugin).message(tb::kContent, content));
}

std::string hparams_value_event(double time, int64_t step, std::string_view tag,
                                const Proto& data) {
  return value_event(
      time, step,
      Proto().bytes(tb::kTag, tag).message(tb::kMetadata, plugin_metadata("hparams", data)));
}

Proto image_proto(const LogImage& image) {
  return Proto()
      .integer(tb::kHeight, image.height)
      .integer(tb::kWidth, image.width)
      .integer(tb::kColorspace, image.channels)
      .bytes(tb::kEncoded, png_of(image));
}

Proto histogram_proto(const LogHistogram& histogram) {
  std::vector<double> limits;
  std::vector<double> counts;
  double total = 0;
  for (size_t i = 0; i < histogram.counts.size(); ++i) {
    const double fraction = double(i + 1) / double(histogram.counts.size());
    limits.push_back((1 - fraction) * histogram.min + fraction * histogram.max);
    counts.push_back(double(histogram.counts[i]));
    total += double(histogram.counts[i]);
  }
  return Proto()
      .real64(tb::kMin, histogram.min)
      .real64(tb::kMax, histogram.max)
      .real64(tb::kNum, total)
      .real64(tb::kSum, histogram.sum)
      .real64(tb::kSumSquares, histogram.sum_of_squares)
      .reals64(tb::kBucketLimit, limits)
      .reals64(tb::kBucket, counts);
}

}  // namespace

std::string version_event(double time) {
  return framed(Proto().real64(tb::kWallTime, time).bytes(tb::kFileVersion, "brain.Event:2"));
}

std::string restart_event(double time, int64_t step) {
  const Proto log = Proto().integer(tb::kSessionStatus, tb::kStart);
  return framed(event_at(time, step).message(tb::kSessionLog, log));
}

std::string entry_event(const LogRecord& record, const LogEntry& entry) {
  Proto value = Proto().bytes(tb::kTag, entry.name);
  if (const auto* number = std::get_if<double>(&entry.value)) {
    value.real32(tb::kSimple, static_cast<float>(*number));
  } else if (const auto* text = std::get_if<std::string>(&entry.value)) {
    const Proto tensor = Proto()
                             .integer(tb::kDtype, tb::kDtString)
                             .message(tb::kShape, {})
                             .bytes(tb::kStringVal, valid_utf8(*text));
    value.message(tb::kTensor, tensor).message(tb::kMetadata, plugin_metadata("text", {}));
  } else if (const auto* histogram = std::get_if<LogHistogram>(&entry.value)) {
    if (histogram->counts.empty()) return "";
    value.message(tb::kHisto, histogram_proto(*histogram));
  } else if (const auto* image = std::get_if<LogImage>(&entry.value)) {
    value.message(tb::kImage, image_proto(*image));
  } else {
    value.message(tb::kImage, image_proto(heat_map(std::get<LogMatrix>(entry.value))));
  }
  return value_event(record.time, record.step, value);
}

std::string hparams_event(double time, int64_t step, const Dict& parameters) {
  Proto session = Proto().real64(tb::kStartTime, time);
  for (const auto& [name, value] : parameters) {
    Proto any;
    if (value.kind() == Value::Kind::boolean) {
      any.integer(tb::kBool, value.as<bool>() ? 1 : 0);
    } else if (value.is_number() && std::isfinite(value.as<double>())) {
      // TensorBoard leaves out any other number.
      any.real64(tb::kNumber, value.as<double>());
    } else {
      any.bytes(tb::kString, plain_text(value));
    }
    session.message(tb::kHParams, Proto().bytes(tb::kMapKey, name).message(tb::kMapValue, any));
  }
  return hparams_value_event(time, step, kHparamsTag,
                             Proto().message(tb::kSessionStartInfo, session));
}

std::string success_event(double time, int64_t step) {
  const Proto end = Proto().integer(tb::kEndStatus, tb::kSuccess).real64(tb::kEndTime, time);
  return hparams_value_event(time, step, "_hparams_/session_end_info",
                             Proto().message(tb::kSessionEndInfo, end));
}

void cut_event_file(const std::filesystem::path& path, int64_t step,
                    std::map<std::string, int64_t, std::less<>>& kept) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(concat("cannot open ", path));
  const uint64_t file_size = std::filesystem::file_size(path);
  uint64_t offset = 0;
  for (std::string head(kFrameHead, '\0'), body; file.read(head.data(), kFrameHead);) {
    uint64_t size = 0;
    std::memcpy(&size, head.data(), sizeof size);
    if (size > file_size - offset || !head.ends_with(masked_crc32c(little_endian(size)))) break;
    body.resize(size + kFrameTail);
    const std::string_view event(body.data(), size);
    if (!file.read(body.data(), std::ssize(body)) || !body.ends_with(masked_crc32c(event))) break;
    const int64_t event_step = proto_integer(event, tb::kStep);
    const auto tag =
        proto_bytes(proto_bytes(proto_bytes(event, tb::kSummary), tb::kValue), tb::kTag);
    if (!tag.empty()) {
      if (event_step > step) break;
      int64_t& last = kept[std::string(tag)];
      last = std::max(last, event_step);
    }
    offset += kFrameHead + body.size();
  }
  if (file.bad()) throw Error(concat("cannot read ", path));
  if (offset < file_size) std::filesystem::resize_file(path, offset);
}

}  // namespace firesteel::detail
