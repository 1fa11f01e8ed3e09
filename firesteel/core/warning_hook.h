#pragma once

namespace firesteel::detail {

/// `hook` is called before each warning is written, so that a progress bar can give up its line.
void set_warning_hook(void (*hook)());

}  // namespace firesteel::detail
