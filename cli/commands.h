#pragma once

namespace CLI {
class App;
}

namespace firesteel::cli {

// Each function adds one subcommand, whose callback does the work. A callback reports a failure by
// throwing.

}  // namespace firesteel::cli
