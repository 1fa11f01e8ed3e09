#include "firesteel/logging/progress/line_logger.h"

#include "firesteel/core/text.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/terminal.h"

namespace firesteel {

std::string LineLogger::name() const { return "LineLogger"; }

void LineLogger::write(std::span<const LogRecord> records) {
  const auto terminal = detail::Terminal::of(descriptor_);
  for (const LogRecord& record : records) {
    std::string cells;
    for (const auto& [name, value] : record.entries) {
      if (const auto* number = std::get_if<double>(&value)) {
        cells += detail::concat("  ", detail::printable(name), ' ', detail::short_number(*number));
      } else if (const auto* text = std::get_if<std::string>(&value)) {
        cells += detail::concat("  ", detail::printable(name), ' ', detail::printable(*text));
      }
    }
    if (cells.empty()) continue;
    const std::scoped_lock lock(terminal->mutex);
    terminal->print(detail::concat("epoch ", record.epoch, "  step ", record.step, cells));
  }
}

}  // namespace firesteel
