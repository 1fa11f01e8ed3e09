// Reads each input as a tokenizer.json, and uses what loads. Anything but a result or an Error is a
// failure, and so is decoded text that is not UTF-8.

#include "firesteel/core/text.h"
#include "firesteel/formats/tokenizer/parts.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  const std::string_view json(reinterpret_cast<const char*>(data), size);
  fs::testing::may_refuse<fs::Error>([&] {
    const fs::Tokenizer tokenizer(fs::detail::tokenizer::TokenizerParts::read(json));
    const std::string own(json.substr(size / 2, 300));
    for (const std::string& text : {own, std::string(" Abc ab's <e> e\u0301 12 語\n\n👍🏽 ")}) {
      fs::testing::may_refuse<fs::Error>([&] {
        std::vector<int64_t> ids = tokenizer.encode(text);
        tokenizer.type_ids(text, "fire");
        ids.resize(std::min<size_t>(ids.size(), 200));
        for (int64_t id = 0; id < 12; ++id) ids.push_back(id);
        if (!fs::detail::is_utf8(tokenizer.decode(ids))) std::abort();
      });
    }
  });
  return 0;
}
