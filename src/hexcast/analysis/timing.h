#pragma once

#include <optional>
#include <vector>

#include "hexcast/base/latency.h"

namespace hexcast::analysis {

/// A node of the compiled graph.
struct TimedNode {
  /// What a node is, if it does none of the model's own arithmetic.
  enum class Overhead : uint8_t { None, Conversion, Transpose, Cpu };

  std::string tensor;
  std::string module;
  std::string op;
  /// "8 bits", "16 bits", "fp16", "integers" or "CPU"
  std::string precision;
  std::string shape;
  /// The earlier nodes that it reads.
  std::vector<size_t> sources = {};
  double milliseconds = 0;
  /// How much of its time is for tensors that do not fit the VTCM.
  double spill_ms = 0;
  Overhead overhead = Overhead::None;
};

/// The noise that a layer's quantization adds to the model's outputs, as a share of their signal.
struct LayerNoise {
  std::string tensor;
  std::string module;
  std::string op;
  double share = 0;
};

/// Where a method's predicted time goes.
struct Timing {
  Latency latency;
  double call_ms = 0;
  std::vector<TimedNode> nodes = {};
  /// Empty unless there was a search, or the user asked for the layers.
  std::vector<LayerNoise> noises = {};
};

/// The nodes of one module or op type.
struct TimeRow {
  std::string name;
  size_t node_count = 0;
  double milliseconds = 0;
  /// The SQNR of the outputs if only these nodes were quantized.
  std::optional<double> effect_db = std::nullopt;
};

/// Time that does none of the model's arithmetic, with what would remove it.
struct OverheadRow {
  TimeRow total;
  std::string remedy;
  /// The modules with most of it.
  std::vector<std::string> places = {};
};

/// These three lists have the slowest row first.
std::vector<TimeRow> time_by_module(const Timing& timing);
std::vector<TimeRow> time_by_op(const Timing& timing);
std::vector<OverheadRow> overheads_of(const Timing& timing);

/// "1.23 ms, likely 0.88 to 1.72"
std::string describe(const Latency& latency);

}  // namespace hexcast::analysis
