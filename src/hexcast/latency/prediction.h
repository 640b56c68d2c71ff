#pragma once

#include <set>

#include "hexcast/base/latency.h"
#include "hexcast/latency/work.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::latency {

/// The chip whose estimate stands for all others, with the VTCM of the given one. Qualcomm's compiler estimates the
/// latency of few chips, and this is one.
qnn::Chip reference_chip(const qnn::Chip& chip);

/// A graph as it will run: laid out, and with explicit conversions.
struct Schedule {
  const ir::Graph& graph;
  /// The positions of the nodes on the CPU.
  std::set<size_t> on_cpu = {};
  /// How many context binaries one run calls.
  size_t calls = 1;
  /// What Qualcomm's compiler says of the same graph on the reference chip, if it was asked.
  std::optional<qnn::Costs> reference = std::nullopt;
};

/// One node's part of a predicted time, in milliseconds.
struct NodeTime {
  double total = 0;
  /// How much of that is for tensors that do not fit the VTCM.
  double spill = 0;
};

struct Prediction {
  Latency latency;
  /// The latency is the sum of these, which are indexed by node, and of the cost of the calls.
  std::vector<NodeTime> nodes = {};
  double call_ms = 0;
};

Prediction predict(const Schedule& schedule, const qnn::Chip& chip);

}  // namespace hexcast::latency
