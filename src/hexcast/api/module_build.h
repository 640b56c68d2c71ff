#pragma once

#include "hexcast/api/hexcast.h"

namespace hexcast::api {

/// `build` for named methods. Each is quantized, compiled and checked by itself, and then all go into one .pte.
BuildResult build_module(const BuildOptions& options);

}  // namespace hexcast::api
