#include "firesteel/backends/xla/runtime/constants_check.h"

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "firesteel/backends/xla/runtime/buffer.h"

namespace firesteel::detail::xla {
namespace {

struct SeenConstants {
  std::set<Fingerprint> programs;
  std::unordered_map<uint64_t, Fingerprint> by_serial;  // So that each is read once.
  Fingerprint contents;
};

SeenConstants& seen_constants() {
  static auto* const seen = new SeenConstants;
  return *seen;
}

}  // namespace

void digest_constants(const Linearization& trace) {
  SeenConstants& seen = seen_constants();
  if (!seen.programs.insert(trace.fingerprint).second) return;
  // Each device takes only its own rows of these, so hosts may have transformed them differently.
  std::unordered_set<const LazyNode*> batch;
  for (const LazyNode* node : trace.nodes) {
    if (node->split > 1 && node->operands.size() == 1) batch.insert(node->operands[0].node());
  }
  for (size_t i = 0; i < trace.buffers.size(); ++i) {
    const LazyNode& buffer = *trace.buffers[i];
    if (trace.donated_to[i] >= 0 || buffer.split > 1 || batch.contains(&buffer)) continue;
    if (!seen.by_serial.contains(serial_of(buffer))) {
      std::string bytes(bytes_of(buffer.type), '\0');
      download(buffer, bytes.data());
      seen.by_serial[serial_of(buffer)].add(bytes);
    }
    seen.contents.add(seen.by_serial.at(serial_of(buffer)).low);
  }
}

uint64_t take_constants_digest() { return std::exchange(seen_constants().contents, {}).low; }

}  // namespace firesteel::detail::xla
