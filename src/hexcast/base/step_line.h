#pragma once

namespace hexcast {

/// hexcast-run prints this line after each load and each call of a model, so that the host knows that it is alive.
inline constexpr const char* kStepLine = "step";

}  // namespace hexcast
