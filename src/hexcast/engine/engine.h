#pragma once

#include <functional>
#include <set>

#include "hexcast/engine/step.h"

namespace hexcast::engine {

/// Runs a graph on the host. A quantized one computes in floats, and rounds each tensor to its encoding.
/// Convolutions, pools and resizes are fast only if they are channels-last: see passes/layout.h.
class Engine {
 public:
  using Observer = std::function<void(const std::string& name, const Tensor& value)>;

  /// The `watched` values are shown to the observer of `run`, so they are not fused away.
  explicit Engine(const ir::Graph& graph, const std::set<std::string>& watched = {});

  /// Takes the user's inputs and gives the user's outputs. Buffers that change keep their values for the next call.
  Tensors run(const Tensors& inputs, const Observer& observer = nullptr);

  const Tensors& state() const { return state_; }

 private:
  /// A value in its place in the arena.
  struct Slot {
    std::string name;
    Tensor tensor;
    std::optional<ir::Encoding> encoding;
    bool is_watched = false;
  };

  struct BoundStep {
    Step step;
    Tensors inputs;
    Tensors outputs;
  };

  void place_values(const ir::Graph& graph, const std::vector<Step>& steps);
  void settle(ir::ValueId id, bool needs_rounding, const Observer& observer);

  std::vector<Slot> slots_;
  std::vector<BoundStep> steps_;
  std::vector<ir::ValueId> inputs_;
  std::vector<ir::ValueId> outputs_;
  Tensors state_;
};

}  // namespace hexcast::engine
