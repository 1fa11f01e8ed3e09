#include "firesteel/engine/cursor.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

void require_as_saved(std::string_view what, std::optional<int64_t> saved,
                      std::optional<int64_t> given) {
  if (saved && given && *saved != *given) {
    fail("Engine::run", "the saved run had a ", what, " of ", *saved, ", and this data has ",
         *given, "; use the same data and batch size, or start a new run");
  }
}

at::Tensor cpu_random_state() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return generator.get_state();
}

void set_cpu_random_state(const at::Tensor& state) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(state);
}

}  // namespace

void Cursor::adopt(std::unique_ptr<Source> source) {
  if (!source_ || !source || !source_->must_outlast(*source)) {
    source_ = std::move(source);
    if (mode_ == Mode::read) mode_ = Mode::seek;
  }
  released_ = false;
  size_ = source_ ? source_->size() : std::nullopt;
  batch_size_ = source_ ? source_->batch_size() : std::nullopt;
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
    require_as_saved("batch count", size_, source->size());
    require_as_saved("batch size", batch_size_, source->batch_size());
  } else if (size_ != source->size()) {
    return replace(std::move(source));
  }
  adopt(std::move(source));
  if (restored_) source_->load(saved_);
}

void Cursor::release() {
  if (has_data()) saved_ = source_->save();
  released_ = true;
  // This also ends a loader's workers, which would go on reading it.
  if (source_ && !source_->must_outlast(*source_)) source_.reset();
}

void Cursor::restart_pass() {
  mode_ = Mode::begin;
  position_ = 0;
  dry_ = false;
}

// Data that shuffles with LibTorch's generator must draw the order that it drew before, and the
// batches that are skipped must not use up the random numbers of the steps to come.
void Cursor::seek_as_saved() {
  const auto restore =
      c10::make_scope_exit([now = cpu_random_state()] { set_cpu_random_state(now); });
  if (!pass_random_.is_null()) set_cpu_random_state(pass_random_.as<at::Tensor>("pass_random"));
  source_->resume_pass(position_, calls_);
}

bool Cursor::next() {
  if (mode_ != Mode::read) {
    if (mode_ == Mode::seek && size_ && position_ >= *size_) dry_ = true;
    if (dry_) return false;
    if (shared_) source_->share_next_pass();
    // A generator has no passes to begin, so it is moved to its place even between two.
    if (restored_ && (mode_ == Mode::seek || source_->is_generator())) {
      seek_as_saved();
    } else if (mode_ == Mode::seek) {
      source_->resume_pass(position_, 0);
    } else {
      pass_random_ = cpu_random_state();
      source_->begin_pass();
    }
    mode_ = Mode::read;
    restored_ = false;
  }
  if (dry_) return false;
  ++calls_;
  ++position_;  // A batch that fails to load is passed over.
  if (source_->next()) return has_batch_ = true;
  --position_;
  dry_ = true;
  return false;
}

// A resumed run has fetched nothing yet, so it goes back for the batch.
bool Cursor::keep_last_batch() {
  if (has_batch_ || position_ == 0 || source_->is_generator()) return has_batch_;
  --position_;
  seek_as_saved();
  ++position_;
  return has_batch_ = source_->next();
}

Dict Cursor::state_dict(bool unread) const {
  const int64_t back = unread && position_ > 0 ? 1 : 0;
  return {{"size", size_ ? Value(*size_) : Value()},
          {"batch_size", batch_size_ ? Value(*batch_size_) : Value()},
          {"pass_random", pass_random_},
          {"in_pass", mode_ != Mode::begin},
          {"dry", dry_},
          {"position", position_ - back},
          {"fetches", calls_ - back},
          {"state", has_data() ? source_->save() : saved_}};
}

void Cursor::load_state_dict(const Dict& state) {
  const auto size =
      state.at("size").is_null() ? std::nullopt : std::optional(state.get<int64_t>("size"));
  const Value& saved_batch_size = state.at("batch_size");
  const auto batch_size = saved_batch_size.is_null()
                              ? std::nullopt
                              : std::optional(saved_batch_size.as<int64_t>("batch_size"));
  if (has_data()) {
    // First, since a loader's state may hold a batch size that was changed during the run.
    source_->load(state.at("state"));
    size_ = source_->size();
    require_as_saved("batch count", size, size_);
    require_as_saved("batch size", batch_size, batch_size_);
  }
  pass_random_ = state.at("pass_random");
  mode_ = state.get<bool>("in_pass") ? Mode::seek : Mode::begin;
  dry_ = state.get<bool>("dry");
  position_ = state.get<int64_t>("position");
  calls_ = state.get<int64_t>("fetches");
  saved_ = state.at("state");
  restored_ = true;
  if (!has_data()) {
    size_ = size;
    batch_size_ = batch_size;
  }
}

}  // namespace firesteel::detail
