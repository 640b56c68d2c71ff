#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

namespace hexcast {

/// What a prediction was made from. bench/latency fits the parameters to these.
struct LatencyBasis {
  /// How much work of each kind the NPU does.
  std::map<std::string, double> work = {};
  /// The estimate of Qualcomm's compiler for the reference chip, if it was asked.
  std::optional<double> estimate_ms = std::nullopt;
  /// The bytes to and from main memory, without the rows of embedding tables that are not read.
  double moved_bytes = 0;
  size_t calls = 1;
};

/// The predicted time of one call of a method, in milliseconds. Nothing ran on a device.
struct Latency {
  double predicted = 0;
  double low = 0;
  double high = 0;
  /// Says that this is a prediction, and what widens its interval.
  std::string note = {};
  /// A compiled file does not keep this.
  std::optional<LatencyBasis> basis = std::nullopt;
};

}  // namespace hexcast
