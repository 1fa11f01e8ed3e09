#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace firesteel::detail {

/// As `std::make_shared`, for an object whose destructor waits for a thread or writes a file. The
/// child of a `fork` has neither the thread nor the right to the file, so it never destroys its
/// copy.
template <class T, class... Arguments>
std::shared_ptr<T> make_for_this_process(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [maker = ::getpid()](T* object) {
            if (::getpid() == maker) delete object;
          }};
}

}  // namespace firesteel::detail
