#include "firesteel/engine/cursor.h"

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

void require_same_size(std::optional<int64_t> saved, std::optional<int64_t> given) {
  if (saved && given && *saved != *given) {
    fail("Engine::run", "the saved run had data of ", *saved, " batches, and this data has ",
         *given, "; use the same data and batch size, or start a new run");
  }
}

}  // namespace

void Cursor::adopt(std::unique_ptr<Source> source) {
  if (!source_ || !source || !source_->must_outlast(*source)) {
    source_ = std::move(source);
    if (mode_ == Mode::read) mode_ = Mode::seek;
  }
  released_ = false;
  size_ = source_ ? source_->size() : std::nullopt;
}

void Cursor::replace(std::unique_ptr<Source> source) {
  adopt(std::move(source));
  restart_pass();
  calls_ = 0;
  restored_ = false;
  saved_ = {};
}

void Cursor::continue_in(std::unique_ptr<Source> source) {
  if (restored_) {
    require_same_size(size_, source->size());
  } else if (size_ != source->size()) {
    return replace(std::move(source));
  }
  adopt(std::move(source));
  if (restored_) source_->load(saved_);
}

void Cursor::release() {
  if (has_data()) saved_ = source_->save();
  released_ = true;
}

void Cursor::restart_pass() {
  mode_ = Mode::begin;
  position_ = 0;
  dry_ = false;
}

bool Cursor::next() {
  if (mode_ != Mode::read) {
    if (mode_ == Mode::seek && size_ && position_ >= *size_) dry_ = true;
    if (dry_) return false;
    // A generator has no passes to begin, so it is moved to its place even between two.
    if (mode_ == Mode::seek || (restored_ && source_->is_generator())) {
      source_->resume_pass(position_, restored_ ? calls_ : 0);
    } else {
      source_->begin_pass();
    }
    mode_ = Mode::read;
    restored_ = false;
  }
  if (dry_) return false;
  ++calls_;
  ++position_;  // A batch that fails to load is passed over.
  if (source_->next()) return true;
  --position_;
  dry_ = true;
  return false;
}

Dict Cursor::state_dict(bool unread) const {
  const int64_t back = unread && position_ > 0 ? 1 : 0;
  return {{"size", size_ ? Value(*size_) : Value()},
          {"in_pass", mode_ != Mode::begin},
          {"dry", dry_},
          {"position", position_ - back},
          {"fetches", calls_ - back},
          {"state", has_data() ? source_->save() : saved_}};
}

void Cursor::load_state_dict(const Dict& state) {
  const auto size =
      state.at("size").is_null() ? std::nullopt : std::optional(state.get<int64_t>("size"));
  if (has_data()) require_same_size(size, size_);
  mode_ = state.get<bool>("in_pass") ? Mode::seek : Mode::begin;
  dry_ = state.get<bool>("dry");
  position_ = state.get<int64_t>("position");
  calls_ = state.get<int64_t>("fetches");
  saved_ = state.at("state");
  restored_ = true;
  if (has_data()) {
    source_->load(saved_);
  } else {
    size_ = size;
  }
}

}  // namespace firesteel::detail
