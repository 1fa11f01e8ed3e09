// Reads each input as records, and runs it as a chat template. Anything but a result or an Error is
// a failure.

#include "firesteel/formats/jinja/template.h"
#include "firesteel/formats/text/records.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  for (const fs::RecordFormat format : {fs::RecordFormat::json, fs::RecordFormat::automatic}) {
    fs::testing::may_refuse([&] {
      const fs::Records records = fs::read_records(path, {format, fs::TextUnit::paragraph});
      for (int64_t i = 0; i < records.size(); ++i) records.get(i)["place"] = records.place(i);
    });
  }
  fs::testing::may_refuse<fs::Error>([&] {
    const fs::Dict message{{"role", "user"}, {"content", " é b "}};
    fs::detail::jinja::Template({reinterpret_cast<const char*>(data), size})
        .render({message, message}, {{"tools", fs::Value::List{1.5, true, message}}});
  });
  return 0;
}
