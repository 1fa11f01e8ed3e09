// Gives each input to the reader of .pt2 files. Anything but a result or a refusal is a failure.
// A zip file's checksums keep changed bytes from its members' readers, so the input is also taken
// as the lines "program, index of weights, weight, example", and zipped.

#include <c10/util/StringUtil.h>
#include <zlib.h>

#include "firesteel/formats/pt2/pt2_file.h"
#include "firesteel/graph/model/segments.h"
#include "tests/support/fuzz.h"

namespace {

namespace detail = firesteel::detail;

std::string four_bytes(size_t number) {
  const auto value = static_cast<uint32_t>(number);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string zipped(const std::vector<std::pair<std::string, std::string_view>>& members) {
  std::string file;
  std::string directory;
  for (const auto& [name, content] : members) {
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    const std::string header = std::string(10, '\0') + four_bytes(crc) +
                               four_bytes(content.size()) + four_bytes(content.size()) +
                               four_bytes(name.size());
    directory.append("PK\1\2").append(2, '\0').append(header).append(10, '\0');
    directory.append(four_bytes(file.size())).append(name);
    file.append("PK\3\4").append(header).append(name).append(content);
  }
  return file + directory + "PK\5\6" + std::string(8, '\0') + four_bytes(directory.size()) +
         four_bytes(file.size()) + std::string(2, '\0');
}

void read_file(std::string_view bytes) {
  firesteel::testing::may_refuse([&] {
    const auto path = firesteel::testing::file_holding(
        reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    for (const auto& program : detail::pt2::read_pt2(path, "", {}).programs) {
      std::vector<bool> is_chosen(program.graph.layers.size());
      is_chosen.back() = true;
      find_segments(program.graph, is_chosen);
    }
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  read_file(input);
  std::vector<std::string_view> lines = c10::split(input, '\n');
  lines.resize(4);
  const std::string example = zipped({{"data.pkl", lines[3]}});
  read_file(zipped({{"archive_format", "pt2"},
                    {"archive_version", "0"},
                    {"models/model.json", lines[0]},
                    {"data/weights/model_weights_config.json", lines[1]},
                    {"data/weights/weight_0", lines[2]},
                    {"data/sample_inputs/model.pt", example},
                    {"data/constants/model_constants_config.json", R"({"config": {}})"}}));
  return 0;
}
