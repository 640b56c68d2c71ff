#pragma once

#include <cstdint>

namespace hexcast::qnn {

/// The values are ExecuTorch's numbers for the HTP performance modes.
enum class PerformanceMode : uint8_t {
  NoVote,
  Sustained,
  Burst,
  High,
  PowerSaver,
  LowPowerSaver,
  HighPowerSaver,
  LowBalanced,
  Balanced,
};

inline constexpr int kLastPerformanceMode = static_cast<int>(PerformanceMode::Balanced);
inline constexpr const char* kPerformanceModeHelp =
    "0 (no vote); or, fastest first, 2 (burst), 1 or 3 (high), 8 (balanced), 7, 6, 4 (power saver), 5";

}  // namespace hexcast::qnn
