#pragma once

// All of Firesteel.

#include "firesteel/core/error.h"
#include "firesteel/core/stateful.h"
#include "firesteel/devices/device.h"
#include "firesteel/engine/engine.h"
#include "firesteel/logging/progress_bar.h"
