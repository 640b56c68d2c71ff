#pragma once

#include <functional>
#include <set>

#include "hexcast/engine/step.h"

namespace hexcast::engine {

/// Runs a graph on the host. A quantized graph is computed in floats, with each tensor rounded to its encoding.
/// Convolutions, pools and resizes are fast only if they are channels-last: see passes::lay_out.
class Engine {
 public:
  using Observer = std::function<void(const std::string& name, const Tensor& value)>;

  /// Whether the nodes that a recipe puts in fp16 round as the NPU does, or stay exact as in PyTorch.
  enum class Halves : uint8_t { Exact, Rounded };

  /// The `watched` values are shown to the observer of `run`, so they are not fused away.
  explicit Engine(const ir::Graph& graph, const std::set<std::string>& watched = {}, Halves halves = Halves::Exact,
                  Weights weights = Weights::Packed);

  /// Takes the user's inputs and gives the user's outputs. Buffers that change keep their values for the next call.
  Tensors run(const Tensors& inputs, const Observer& observer = nullptr);
  /// Like `run`, but skips the steps that only `output` needs, and returns an empty tensor for that output.
  Tensors run_without(size_t output, const Tensors& inputs);

  /// From now on, each run shows the input of each layer with packed weights, under the name of the layer's result.
  void show_layer_inputs(Observer observer) { layer_observer_ = std::move(observer); }

  const Tensors& state() const { return state_; }

  /// Returns a copy that may run beside this engine, if no value is watched. The two share their packed weights.
  Engine with_own_arena() const;
  size_t arena_size() const { return arena_.size(); }

  // An observer may call these three about the node whose result it is being shown. None of them disturbs the run.
  /// Returns the minimum and maximum of the result's finite values, if the node's kernel gathered them.
  const std::optional<kernels::Extremes>& extremes() const { return extremes_; }
  /// Returns the outputs that the graph would give if the node's result were `result`.
  Tensors finish_with(const Tensor& result);
  /// Recomputes the result without rounding, using the constants of `node`, the same node in another form of the graph.
  Tensor recompute(const ir::Graph& other, const ir::Node& node) const;

 private:
  /// A value in its place in the arena.
  struct Slot {
    std::string name;
    Tensor tensor;
    std::optional<ir::Encoding> encoding;
    bool is_watched = false;
    bool is_half = false;
    bool is_quotient = false;
  };

  /// A part of the arena, and the first and the last step that use it.
  struct Buffer {
    Tensor bytes;
    size_t first_step;
    size_t last_step;
  };

  struct BoundStep {
    Step step;
    Tensors inputs;
    Tensors outputs;
    bool is_skipped = false;
  };

  void place_values(const ir::Graph& graph, const std::vector<Step>& steps);
  void run_steps(size_t first, const Observer& observer);
  Tensors run_all_but(std::optional<size_t> skipped_output, const Tensors& inputs, const Observer& observer);
  void skip_steps_for(std::optional<size_t> output);
  Tensors read_outputs() const;
  void settle(ir::ValueId id, bool needs_rounding, const Observer& observer);

  std::vector<Slot> slots_;
  std::vector<BoundStep> steps_;
  std::vector<ir::ValueId> inputs_;
  std::vector<ir::ValueId> outputs_;
  Tensors state_;
  Bytes arena_;
  std::vector<Buffer> buffers_;
  Observer layer_observer_;
  std::optional<size_t> skipped_output_;
  /// The step that is running.
  size_t current_ = 0;
  std::optional<kernels::Extremes> extremes_;
};

void round_to_encoding(Tensor& tensor, const ir::Encoding& encoding);

/// Estimates how long one run takes, in units of one multiply-add of a matmul or convolution.
double work_of(const ir::Graph& graph);

}  // namespace hexcast::engine
