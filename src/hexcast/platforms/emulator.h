#pragma once

#include "hexcast/qnn/worker.h"
#include "hexcast/runtime/platform.h"

namespace hexcast::platforms {

/// Runs each binary on the emulator, in a worker of its own. It has only the kernels of the runtime library, so that a
/// check of hexcast's own file shows that an app can run it.
runtime::Platform emulator(const qnn::Settings& settings, bool profile = false);

}  // namespace hexcast::platforms
