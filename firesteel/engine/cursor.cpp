#include "firesteel/engine/cursor.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/same_value.h"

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
    if (mode_ == NextMove::read) mode_ = NextMove::seek;
  }
  released_ = takes_any_length_ = false;
  size_ = source_ ? source_->size() : std::nullopt;
  batch_size_ = source_ ? source_->batch_size() : std::nullopt;
}

void Cursor::replace(std::unique_ptr<Source> source) {
  const std::optional<int64_t> saved_size = size_;
  adopt(std::move(source));
  restart_pass();
  calls_ = failures_ = 0;
  restored_ = replaced_ = awaits_data_ = false;
  const Value saved = std::exchange(saved_, {});
  // Borrowed data outlives a run, so the unbroken program would have gone on with its state.
  if (std::exchange(is_handed_down_, false) && source_ && source_->borrowed() != nullptr &&
      source_->size() == saved_size) {
    hand_down(*source_, saved);
  }
}

// A loader goes on with the numbering of the passes, whatever its length.
void Cursor::hand_down(Source& source, const Value& state) {
  source.is_loader() ? source.follow(state) : source.load(state);
}

void Cursor::follow_with(std::unique_ptr<Source> source) {
  if (source->is_loader()) {
    source->follow(has_data() ? source_->save() : saved_);
    is_handed_down_ = false;
  }
  replace(std::move(source));
}

void Cursor::set_data(std::unique_ptr<Source> source, bool mid_run) {
  if (restored_ && !mid_run) {
    replaced_ = std::exchange(awaits_data_, false);
    return continue_in(std::move(source));
  }
  const bool is_same = has_data() && source->borrowed() != nullptr &&
                       source->borrowed() == source_->borrowed() && !awaits_data_;
  const bool replaced = is_same ? replaced_ : mid_run;
  is_handed_down_ &= awaits_data_;
  replace(std::move(source));
  replaced_ = replaced;
}

bool Cursor::fits(Source& source) const {
  if (takes_any_length_) return true;
  if (source.size() != size_) return false;
  const Value own = source.is_loader() ? source.save() : Value();
  if (own.is_null() || saved_.kind() != Value::Kind::dict || !saved_.as<Dict>().contains("length"))
    return true;
  return same_values(own.as<Dict>().at("length"), saved_.as<Dict>().at("length"));
}

std::unique_ptr<Source> Cursor::take() { return has_data() ? std::move(source_) : nullptr; }

void Cursor::continue_in(std::unique_ptr<Source> source) {
  if (awaits_data_) {
    source_ = std::move(source);
    released_ = false;
    return;
  }
  if (takes_any_length_) {
    hand_down(*source, saved_);
  } else if (restored_) {
    // First, since a loader's state may hold a batch size that was changed during the run.
    source->load(saved_);
    require_as_saved("batch count", size_, source->size());
    require_as_saved("batch size", batch_size_, source->batch_size());
  } else if (size_ != source->size()) {
    return replace(std::move(source));
  }
  is_handed_down_ = false;
  adopt(std::move(source));
}

void Cursor::release() {
  if (has_data() && !awaits_data_) saved_ = source_->save();
  released_ = true;
  // This also ends a loader's workers, which would go on reading it.
  if (source_ && !source_->must_outlast(*source_)) source_.reset();
}

void Cursor::restart_pass() {
  mode_ = NextMove::begin;
  position_ = 0;
  dry_ = false;
}

// Data that shuffles with LibTorch's generator must draw the order that it drew before, and the
// batches that are skipped must not use up the random numbers of the steps to come.
void Cursor::seek(int64_t calls) {
  const auto restore =
      c10::make_scope_exit([now = cpu_random_state()] { set_cpu_random_state(now); });
  if (!pass_random_.is_null()) set_cpu_random_state(pass_random_.as<at::Tensor>("pass_random"));
  if (source_->is_generator() && calls > 0) return find_place_in_function();
  if (!source_->is_loader() || pass_state_.is_null()) return source_->resume_pass(position_, calls);
  const Value now = source_->save();
  // Data that `run` is given in the same process may be another loader, with an order of its own.
  const auto number = [](const Value& state, const char* key) {
    return state.as<Dict>().get<int64_t>(key);
  };
  if (number(now, "seed") == number(pass_state_, "seed")) source_->follow(pass_state_);
  source_->resume_pass(position_, calls);
  if (number(now, "passes") > number(pass_state_, "passes")) source_->load(now);
}

// A function finds its place by being called as often as before. One call shows if it keeps that
// place in a tracked object, such as a replay buffer, which has been restored already.
void Cursor::find_place_in_function() {
  if (!source_->save().is_null()) return;
  const Dict tracked = tracker_.copy_of_users();
  const std::string closure = source_->closure();
  source_->resume_pass(position_, 1);
  const auto has_changed = [&] {
    return !same_values(Value(tracked), Value(tracker_.copy_of_users()));
  };
  if (source_->closure() != closure || !has_changed()) {
    source_->resume_pass(position_, calls_ - 1);
    if (!has_changed()) return;
  }
  tracker_.load_users(tracked);
}

bool Cursor::next() {
  if (mode_ != NextMove::read) {
    if (awaits_data_) {
      fail("Engine::run",
           "set_data had changed the data of the saved run, and this run has not set it again;",
           " call set_data in a handler of started when state().iteration is above 0");
    }
    if (mode_ == NextMove::seek && size_ && position_ >= *size_) dry_ = true;
    if (dry_) return false;
    if (shared_) source_->share_next_pass();
    // A generator has no passes to begin, so it is moved to its place even between two.
    if (mode_ == NextMove::seek || (restored_ && source_->is_generator())) {
      seek(restored_ ? calls_ : 0);
    } else {
      pass_random_ = cpu_random_state();
      source_->begin_pass();
      pass_state_ = source_->is_loader() ? source_->save() : Value();
    }
    mode_ = NextMove::read;
    restored_ = false;
  }
  if (dry_) return false;
  ++calls_;
  try {
    dry_ = !source_->next();
  } catch (...) {
    ++failures_;
    // A torch::data loader has used the batch up, and must begin its pass again.
    if (batch_size_) mode_ = NextMove::seek;
    throw;
  }
  failures_ = 0;
  if (dry_) return false;
  ++position_;
  return has_batch_ = true;
}

void Cursor::pass_over_failed() {
  ++position_;
  failures_ = 0;
  mode_ = NextMove::seek;
}

bool Cursor::splits_batches() const {
  if (!has_data() || !source_->is_loader()) return false;
  return source_->save().as<Dict>().get<bool>("splits");
}

// A resumed run has fetched nothing yet, so it goes back for the batch.
bool Cursor::keep_last_batch() {
  if (has_batch_ || position_ == 0 || source_->is_generator()) return has_batch_;
  --position_;
  seek(calls_);
  ++position_;
  return has_batch_ = source_->next();
}

Dict Cursor::state_dict(bool unread) const {
  const int64_t back = unread && position_ > 0 ? 1 : 0;
  return {{"size", size_ ? Value(*size_) : Value()},
          {"batch_size", batch_size_ ? Value(*batch_size_) : Value()},
          {"pass_random", pass_random_},
          {"pass_state", pass_state_},
          {"replaced", replaced_ || awaits_data_},
          {"in_pass", mode_ != NextMove::begin},
          {"dry", dry_},
          {"position", position_ - back},
          {"fetches", calls_ - back},
          {"state", has_data() && !awaits_data_ ? source_->save() : saved_}};
}

void Cursor::load_state_dict(const Dict& state) {
  const auto size =
      state.at("size").is_null() ? std::nullopt : std::optional(state.get<int64_t>("size"));
  const Value& saved_batch_size = state.at("batch_size");
  const auto batch_size = saved_batch_size.is_null()
                              ? std::nullopt
                              : std::optional(saved_batch_size.as<int64_t>("batch_size"));
  awaits_data_ = state.get<bool>("replaced") && !replaced_;
  const bool is_loaded = has_data() && !awaits_data_;
  takes_any_length_ = state.contains("any_length") && !is_loaded;
  if (is_loaded && state.contains("any_length")) {
    hand_down(*source_, state.at("state"));
  } else if (is_loaded) {
    // First, since a loader's state may hold a batch size that was changed during the run.
    source_->load(state.at("state"));
    size_ = source_->size();
    require_as_saved("batch count", size, size_);
    require_as_saved("batch size", batch_size, batch_size_);
  }
  pass_random_ = state.at("pass_random");
  pass_state_ = state.at("pass_state");
  mode_ = state.get<bool>("in_pass") ? NextMove::seek : NextMove::begin;
  dry_ = state.get<bool>("dry");
  position_ = state.get<int64_t>("position");
  calls_ = state.get<int64_t>("fetches");
  saved_ = state.at("state");
  restored_ = true;
  is_handed_down_ = !is_loaded;
  if (!is_loaded) {
    size_ = size;
    batch_size_ = batch_size;
  }
}

}  // namespace firesteel::detail
