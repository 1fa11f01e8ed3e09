#pragma once

#include <string>
#include <vector>

#include "firesteel/engine/engine.h"
#include "tests/support/support.h"

namespace firesteel::testing {

/// An engine that notes its batches, and the events that it is asked to, as words.
class EngineTest : public ::testing::Test {
 protected:
  void note(const std::string& word) { words_ += (words_.empty() ? "" : " ") + word; }
  void note_events(const EventSet& events) {
    engine.on(events, [this] { note(std::string(engine.last_event().name())); });
  }
  /// Notes "(" and ")" around each epoch.
  void note_epochs() {
    engine.on(events::epoch_started, [this] { note("("); });
    engine.on(events::epoch_completed, [this] { note(")"); });
  }
  /// What has been noted since the last call.
  std::string notes() { return std::exchange(words_, ""); }

  std::vector<int> data{1, 2, 3};
  Engine<int, int> engine{[this](int& batch) {
    note(std::to_string(batch));
    return 10 * batch;
  }};

 private:
  std::string words_;
};

}  // namespace firesteel::testing
