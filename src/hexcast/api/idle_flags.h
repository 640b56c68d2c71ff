#pragma once

#include "hexcast/api/hexcast.h"

// A flag that would have no effect is an error, as whoever gave it expects one.

namespace hexcast::api {

/// Each flag with whether it was given.
using GivenFlags = std::vector<std::pair<std::string_view, bool>>;

/// The reason follows "has no effect".
void refuse_given(const GivenFlags& flags, std::string_view reason);

GivenFlags photo_flags(const Preprocessing& steps);

/// --shared_buffer may also be for the compiler.
void refuse_idle_device_flags(const DeviceOptions& device, bool compiles);

}  // namespace hexcast::api
