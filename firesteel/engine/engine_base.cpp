#include "firesteel/engine/engine_base.h"

#include <c10/util/Type.h>

#include <filesystem>

#include "firesteel/engine/loop.h"

namespace firesteel {

using detail::Loop;

void HandlerHandle::remove() {
  if (const auto handler = handler_.lock()) handler->removed = true;
}

bool HandlerHandle::attached() const {
  const auto handler = handler_.lock();
  return handler && !handler->removed;
}

EngineRef::EngineRef(EngineBase& engine) : engine_(engine.loop().owner) {}

EngineBase& EngineRef::get() const {
  const auto engine = engine_.lock();
  if (!engine) detail::fail("EngineRef::get", "the engine has been destroyed");
  return **engine;
}

EngineBase::EngineBase(std::shared_ptr<StateBase> state, Step step)
    : state_(std::move(state)), loop_(std::make_unique<Loop>(*state_, std::move(step))) {
  *loop_->owner = this;
}

EngineBase::EngineBase(EngineBase&& other) noexcept { *this = std::move(other); }
EngineBase::~EngineBase() = default;

EngineBase& EngineBase::operator=(EngineBase&& other) noexcept {
  loop_ = std::move(other.loop_);  // First, as the loop refers to the state.
  state_ = std::move(other.state_);
  if (loop_) *loop_->owner = this;
  return *this;
}

Loop& EngineBase::loop() const {
  if (!loop_) detail::fail("Engine", "this engine has been moved from");
  return *loop_;
}

HandlerHandle EngineBase::add_handler(const EventSet& events, Step call, HandlerOptions options,
                                      const std::source_location& where) {
  if (options.name.empty()) {
    options.name = detail::concat(std::filesystem::path(where.file_name()).filename().string(), ':',
                                  where.line());
  }
  const auto handler = std::make_shared<detail::Handler>(
      detail::Handler{std::move(call), std::move(options.name), options.order});
  loop().dispatcher.add(events, handler);
  return HandlerHandle(handler);
}

// The bare class name, which unlike the full one is the same under every compiler.
std::string EngineBase::name_of(const std::type_info& type) {
  std::string name = c10::demangle(type.name());
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

void EngineBase::track(std::string name, AnyStateful object) {
  track(std::move(name), std::move(object), {.is_users = true});
}

void EngineBase::track(std::string name, AnyStateful object, detail::Tracking tracking) {
  loop().track(std::move(name), std::move(object), std::move(tracking));
}

void EngineBase::fire(Event event) { loop().dispatcher.fire_for(*this, event, nullptr); }

void EngineBase::fire(Event event, const torch::optim::Optimizer& optimizer) {
  loop().dispatcher.fire_for(*this, event, &optimizer);
}

const torch::optim::Optimizer* EngineBase::event_optimizer() const {
  return loop().dispatcher.optimizer();
}

int64_t EngineBase::count(Event event) const { return loop().dispatcher.count(event); }
Event EngineBase::last_event() const { return loop().dispatcher.last_event(); }

void EngineBase::terminate() noexcept {
  if (loop_) loop_->request(Loop::kTerminate);
}

void EngineBase::terminate_epoch() noexcept {
  if (loop_) loop_->request(Loop::kTerminateEpoch);
}

void EngineBase::interrupt() noexcept {
  if (loop_) loop_->request(Loop::kInterrupt);
}

void EngineBase::run_with(std::unique_ptr<detail::Source> source, const RunOptions& options) {
  loop().prepare(std::move(source), options, Loop::Driver::engine);
  loop().run(*this);
}

void EngineBase::start_with(std::unique_ptr<detail::Source> source, const RunOptions& options) {
  loop().prepare(std::move(source), options, Loop::Driver::outside);
  loop().start(*this);
}

void EngineBase::set_source(std::unique_ptr<detail::Source> source) {
  loop().set_source(std::move(source));
}

bool EngineBase::step() { return loop().step(*this, nullptr); }

bool EngineBase::step_with(const std::function<void()>& store_batch) {
  return loop().step(*this, &store_batch);
}

void EngineBase::finish() { loop().finish(*this); }
bool EngineBase::is_running() const { return loop().is_running(); }
bool EngineBase::has_unfinished_run() const { return loop().has_unfinished_run(); }
bool EngineBase::was_terminated() const { return loop().history().is_stopping; }

void EngineBase::share_with_ranks(WhenIdle when_idle) { loop().share_with_ranks(when_idle); }
bool EngineBase::is_shared() const { return loop().is_shared(); }
const EngineError* EngineBase::error() const { return loop().error(); }
void EngineBase::mark_error_handled() { loop().mark_error_handled(); }

void EngineBase::defer(std::function<void(EngineBase&)> action, std::string name, Phase phase) {
  loop().defer(std::move(action), std::move(name), phase);
}

void EngineBase::add_observer(std::shared_ptr<EngineObserver> observer) {
  loop().dispatcher.add_observer(std::move(observer));
}

Dict EngineBase::state_dict() const { return loop().state_dict(); }
void EngineBase::load_state_dict(const Dict& state) { loop().load_state_dict(state); }

}  // namespace firesteel
