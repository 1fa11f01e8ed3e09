#include "firesteel/core/step_boundary.h"

#include <utility>

namespace firesteel::detail {
namespace {

thread_local ActivityScope::Activity thread_activity = ActivityScope::other;

}  // namespace

ActivityScope::ActivityScope(Activity activity)
    : outer_(std::exchange(thread_activity, activity)) {}

ActivityScope::~ActivityScope() { thread_activity = outer_; }

ActivityScope::Activity ActivityScope::current() { return thread_activity; }

}  // namespace firesteel::detail
