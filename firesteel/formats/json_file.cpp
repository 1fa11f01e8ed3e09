#include "firesteel/formats/json_file.h"

#include "firesteel/io/durable_file.h"
#include "firesteel/io/json.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel {

std::string json_text(const Dict& fields) {
  std::string text = "{";
  const char* separator = "\n  ";
  for (const auto& [name, value] : fields) {
    const std::string key = detail::write_log_json({{name, Value::List()}});
    const std::string field = detail::write_log_json({{name, value}});
    const size_t start = key.size() - std::string_view("[]}").size();
    text.append(std::exchange(separator, ",\n  ")).append(field, 1, start - 1);
    text.append(" ").append(field, start, field.size() - start - 1);
  }
  return text + "\n}\n";
}

void save_json(const std::filesystem::path& path, const Dict& fields) {
  detail::write_file_atomically(path, json_text(fields));
}

Dict load_json(const std::filesystem::path& path) {
  return detail::reading(path, [&] {
    const Value value =
        detail::parse_json(detail::read_text(path, "UTF-8", detail::kMaxHeaderBytes));
    return Dict(value.as<Dict>("its JSON"));
  });
}

}  // namespace firesteel
