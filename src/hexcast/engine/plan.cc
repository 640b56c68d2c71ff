#include "hexcast/base/interrupt.h"
#include "hexcast/engine/attention.h"
#include "hexcast/engine/step.h"

namespace hexcast::engine {
namespace {

bool has_gemm_kernel(const ir::Node& node) {
  const auto* conv = node.as<ir::Conv>();
  return node.as<ir::MatMul>() != nullptr || (conv != nullptr && conv->channels_last);
}

class Planner {
 public:
  Planner(const ir::Graph& graph, const std::set<std::string>& watched, Weights weights)
      : graph_(graph), uses_(graph), watched_(watched), weights_(weights) {}

  std::vector<Step> plan() {
    std::vector<Step> steps;
    const std::map<const ir::Node*, Step> attention = plan_attention(graph_, uses_, watched_, fused_);
    for (const ir::Node& node : graph_.nodes) {
      check_interrupt();
      if (attention.contains(&node)) steps.push_back(attention.at(&node));
      if (!fused_.contains(&node)) steps.push_back(plan_node(node));
    }
    return steps;
  }

 private:
  Step plan_node(const ir::Node& node) {
    Step step = {node.inputs, node.outputs, nullptr, node.origin};
    step.needs_rounding = !keeps_values(node);
    if (weights_ == Weights::InPlace && prepare_in_place(graph_, node, step)) return step;
    if (has_gemm_kernel(node)) {
      const Tail tail = fuse_epilogue(node, step.outputs[0]);
      step.watch = watch_for(step.outputs[0]);
      step.layer = node.outputs[0];
      prepare_product(graph_, node, tail, step, bind_integers(graph_, node, weights_));
    } else if (node.as<ir::Reshape>() == nullptr || step.needs_rounding || graph_.is_constant(node.inputs[0])) {
      step.watch = watch_for(step.outputs[0]);
      step.kernel = prepare_kernel(graph_, node, step.watch.get());
    }
    return step;
  }

  std::shared_ptr<kernels::Watch> watch_for(ir::ValueId id) const {
    const bool is_rounded = graph_.type(id).encoding || uses_.producer(id)->placement == ir::Unit::Fp16;
    return watched_.contains(graph_.values[id].name) && !is_rounded ? std::make_shared<kernels::Watch>() : nullptr;
  }

  /// Whether the node only copies values that are on its result's grid already.
  bool keeps_values(const ir::Node& node) const {
    const std::optional<ir::Encoding>& encoding = graph_.type(node.outputs[0]).encoding;
    const auto has_it = [&](ir::ValueId id) { return graph_.type(id).encoding == encoding; };
    if (node.as<ir::Concat>() != nullptr) return encoding && std::ranges::all_of(node.inputs, has_it);
    return flow_of(node.op) == ir::Flow::Moves && has_it(node.inputs[0]);
  }

  /// Returns the only reader of a value if the value can be fused away, and null otherwise.
  const ir::Node* fusable_reader(ir::ValueId id) const {
    const ir::Node* reader = uses_.sole_reader(id);
    return watched_.contains(graph_.values[id].name) || fused_.contains(reader) ? nullptr : reader;
  }

  /// Fuses an addition and a clamp that follow a matmul or convolution, and sets `result` to the last fused output.
  Tail fuse_epilogue(const ir::Node& product, ir::ValueId& result) {
    Tail tail;
    const auto take = [&](const ir::Node* node) {
      fused_.insert(node);
      result = node->outputs[0];
    };
    if (const ir::Node* add = fusable_reader(result); add != nullptr && !graph_.type(result).encoding) {
      const ir::ValueId other = add->inputs[0] == result ? add->inputs.back() : add->inputs[0];
      const bool is_ready = uses_.producer(other) == nullptr || uses_.producer(other) < &product;
      if (add->applies(ir::kAdd) && is_ready && graph_.type(other).shape == graph_.type(result).shape) {
        tail.residual = other;
        take(add);
      }
    }
    if (const ir::Node* clamp = fusable_reader(result); clamp != nullptr && clamp->as<ir::Clamp>() != nullptr) {
      // Rounding twice to the same grid equals rounding once.
      const auto& encoding = graph_.type(result).encoding;
      if (!encoding || encoding == graph_.type(clamp->outputs[0]).encoding) {
        tail.clamp = *clamp->as<ir::Clamp>();
        take(clamp);
      }
    }
    return tail;
  }

  const ir::Graph& graph_;
  ir::Uses uses_;
  const std::set<std::string>& watched_;
  Weights weights_;
  std::set<const ir::Node*> fused_;
};

}  // namespace

std::vector<Step> plan_steps(const ir::Graph& graph, const std::set<std::string>& watched, Weights weights) {
  return Planner(graph, watched, weights).plan();
}

}  // namespace hexcast::engine
