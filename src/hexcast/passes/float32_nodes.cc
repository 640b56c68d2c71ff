#include "hexcast/passes/float32_nodes.h"

#include "hexcast/passes/masks.h"
#include "hexcast/passes/whole_numbers.h"

namespace hexcast::passes {
namespace {

using namespace ir;

void add_all(const NodeSet& nodes, std::string_view reason, Float32Nodes& found) {
  for (const Node* node : nodes) found.emplace(node, reason);
}

/// Whether the node is part of the work between layers, which is cheap on the CPU.
bool is_light(const Node& node) {
  return !node.is_matmul_or_conv() && node.as<Pool>() == nullptr && node.as<Requantize>() == nullptr;
}

bool makes_special_values(const Graph& graph, const Node& node) {
  const auto is_infinite_constant = [&](ValueId id) {
    if (!graph.is_constant(id) || !is_plain_float(graph.type(id))) return false;
    return !std::ranges::all_of(graph.values[id].data->values<float>(), [](float each) { return std::isfinite(each); });
  };
  return (node.applies(kDiv) && !graph.values[node.inputs[1]].data) || node.applies(kLog) || node.applies(kSqrt) ||
         node.applies(kRsqrt) || node.applies(kExp) || node.applies(kPow) ||
         std::ranges::any_of(node.inputs, is_infinite_constant);
}

void find_special_values(const Graph& graph, const Uses& uses, Float32Nodes& found) {
  constexpr std::string_view kReason = "the model tests for infinity or NaN, which the NPU does not have";
  const auto is_test = [&](const Node& node) { return tests_for_special_values(graph, node); };
  if (std::ranges::none_of(graph.nodes, is_test)) return;
  const Masks masks = find_masks(graph);
  std::vector<bool> may_be_special(graph.values.size());
  for (const ValueId id : graph.inputs) may_be_special[id] = is_plain_float(graph.type(id));
  const auto is_marked = [&](ValueId id) -> bool { return may_be_special[id]; };
  for (const Node& node : graph.nodes) {
    const bool reads_special = std::ranges::any_of(node.inputs, is_marked);
    may_be_special[node.outputs[0]] = is_light(node) && is_plain_float(graph.type(node.outputs[0])) &&
                                      (reads_special || makes_special_values(graph, node));
    if (!reads_special || !is_test(node) || (tests_input_for_mask(graph, node) && masks.feeds_softmax[node.inputs[0]]))
      continue;
    found.emplace(&node, kReason);
    for (const ValueId id : node.inputs) add_all(cone_of(uses, id, is_marked), kReason, found);
  }
}

bool rounds_to_whole(const Graph& graph, const Node& node) {
  const DType dtype = graph.type(node.outputs[0]).dtype;
  return node.applies(kFloor) || node.applies(kCeil) || node.applies(kRound) ||
         (node.as<Cast>() != nullptr && !is_float(dtype) && dtype != DType::Bool);
}

/// Finds float arithmetic on integers that is then rounded.
/// In `(length * 0.3).floor()`, any error can change the length.
void find_rounded_integers(const Graph& graph, const Uses& uses, Float32Nodes& found) {
  constexpr std::string_view kReason = "it leads from integers to integers through fractions, which needs float32";
  std::vector<bool> is_from_integers(graph.values.size());
  const auto is_marked = [&](ValueId id) -> bool { return is_from_integers[id]; };
  const auto has_no_other_floats = [&](ValueId id) {
    return is_from_integers[id] || graph.is_constant(id) || graph.type(id).dtype != DType::F32;
  };
  for (const Node& node : graph.nodes) {
    const DType first = graph.type(node.inputs[0]).dtype;
    const bool begins = node.as<Cast>() != nullptr && (first == DType::I32 || first == DType::I64);
    const bool continues = is_light(node) && std::ranges::any_of(node.inputs, is_marked) &&
                           std::ranges::all_of(node.inputs, has_no_other_floats);
    is_from_integers[node.outputs[0]] = is_plain_float(graph.type(node.outputs[0])) && (begins || continues);
    // The nodes after a rounding stay on the CPU too, as its result may be a whole number that fp16 cannot hold.
    if (!continues || (!rounds_to_whole(graph, node) && !found.contains(uses.producer(node.inputs[0])))) continue;
    found.emplace(&node, kReason);
    for (const ValueId id : node.inputs) add_all(cone_of(uses, id, is_marked), kReason, found);
  }
}

/// Whether the node leaves some elements of an input as they are: a clamp, a product with a mask, or arithmetic with a
/// constant that is neutral in places, as when the boxes in a detector's rows are scaled.
bool keeps_some_elements(const Graph& graph, const Node& node, const std::vector<std::optional<WholeNumbers>>& whole) {
  if (node.as<Clamp>() != nullptr) return true;
  const bool scales = node.applies(kMul) || node.applies(kDiv);
  if (!scales && !node.applies(kAdd) && !node.applies(kSub)) return false;
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    if (node.applies(kMul) && whole[id] && whole[id]->bound <= 1) return true;
    if (!graph.is_constant(id) || !is_plain_float(graph.type(id))) return false;
    return std::ranges::count(graph.values[id].data->values<float>(), scales ? 1.0F : 0.0F) > 0;
  });
}

/// Finds nodes that move whole numbers in floats, such as the class ids in a detector's rows of boxes and scores. The
/// NPU moves floats in fp16, and sets the last bit of each float32 that it converts from fp16.
void find_moved_integers(const Graph& graph, const Uses& uses, Float32Nodes& found) {
  constexpr std::string_view kReason = "it handles whole numbers that must stay exact";
  const std::vector<std::optional<WholeNumbers>> whole = find_whole_numbers(graph);
  // For each value, a bound on the whole numbers among its floats.
  std::vector<double> bounds(graph.values.size());
  const auto may_overflow = [&](ValueId id) {
    return is_plain_float(graph.type(id)) && whole[id] && whole[id]->may_overflow;
  };
  const auto add_moves_to = [&](ValueId end, double harmless) {
    if (bounds[end] <= harmless) return;
    // A mask that multiplies the numbers must be exactly 1 too.
    const auto is_exact = [&](ValueId id) {
      return bounds[id] > harmless || (whole[id] && is_plain_float(graph.type(id)));
    };
    const NodeSet cone = cone_of(uses, end, is_exact);
    // A cast by itself writes float32.
    if (cone.size() > 1) add_all(cone, kReason, found);
  };
  for (const Node& node : graph.nodes) {
    const ValueId output = node.outputs[0];
    if (rounds_to_whole(graph, node)) add_moves_to(node.inputs[0], kLargestWholeHalf);
    if (graph.type(output).dtype == DType::Bool && std::ranges::any_of(node.inputs, may_overflow)) {
      found.emplace(&node, kReason);
      for (const ValueId id : node.inputs) add_moves_to(id, kLargestWholeHalf);
    }
    if (!is_plain_float(graph.type(output))) continue;
    if (may_overflow(output) || (node.as<Cast>() != nullptr && whole[output])) bounds[output] = whole[output]->bound;
    if (!is_light(node)) continue;
    for (const ValueId id : node.inputs) {
      if (graph.type(id).dtype != DType::F32 || bounds[id] == 0) continue;
      // Arithmetic on whole numbers alone has become int32 already.
      const bool passes_on =
          flow_of(node.op) != Flow::Computes || (!whole[id] && keeps_some_elements(graph, node, whole));
      if (passes_on) bounds[output] = std::max(bounds[output], bounds[id]);
    }
  }
  // A bound of 2 leaves out masks and signs, which are not ids.
  for (const ValueId id : graph.outputs) add_moves_to(id, 2);
}

/// Whether the node's result is divided by its angle. The division cancels the error that grows with the angle.
bool is_sinc(const Uses& uses, const Node& node) {
  const Node* reader = uses.sole_reader(node.outputs[0]);
  if (reader == nullptr || !reader->applies(kDiv) || reader->inputs[0] != node.outputs[0]) return false;
  const Node* guard = uses.producer(reader->inputs[1]);
  const bool is_guarded = guard != nullptr && guard->as<Where>() != nullptr && guard->inputs.back() == node.inputs[0];
  return is_guarded || reader->inputs[1] == node.inputs[0];
}

}  // namespace

Float32Nodes find_exact_nodes(const Graph& graph) {
  const Uses uses(graph);
  Float32Nodes found;
  find_rounded_integers(graph, uses, found);
  find_moved_integers(graph, uses, found);
  find_special_values(graph, uses, found);
  return found;
}

NodeSet angle_cone(const Graph& graph, const Uses& uses, const Node& node) {
  return cone_of(uses, node.outputs[0], [&](ValueId id) {
    const Node& producer = *uses.producer(id);
    const bool is_bounded =
        producer.traits().is_norm || producer.applies(kAtan) || producer.applies(kTanh) || producer.applies(kSigmoid);
    return is_plain_float(graph.type(id)) && is_light(producer) && !is_bounded;
  });
}

Float32Nodes find_unbounded_angles(const Graph& graph) {
  constexpr std::string_view kReason = "it leads to an angle that may be many turns large, which needs float32";
  const Uses uses(graph);
  const std::vector<int> layers = count_layers_before(graph);
  Float32Nodes found;
  for (const Node& node : graph.nodes) {
    if (!takes_angle(node) || !is_plain_float(graph.type(node.inputs[0])) || is_sinc(uses, node)) continue;
    const NodeSet cone = angle_cone(graph, uses, node);
    // An angle from a layer or a bounded function is assumed to span a few periods at most, unless a cumsum follows.
    const auto reads_source = [&](const Node* each) {
      return std::ranges::any_of(each->inputs, [&](ValueId id) {
        return !graph.is_constant(id) && graph.type(id).dtype != DType::Bool &&
               (uses.producer(id) == nullptr || graph.type(id).dtype != DType::F32);
      });
    };
    const bool is_from_input = layers[node.inputs[0]] == 0 && std::ranges::any_of(cone, reads_source);
    const auto may_grow = [&](const Node* each) {
      const bool scales = each->applies(kMul) || each->applies(kDiv) || each->as<Cast>() != nullptr;
      return each->as<CumSum>() != nullptr || (scales && is_from_input);
    };
    if (std::ranges::any_of(cone, may_grow)) add_all(cone, kReason, found);
  }
  return found;
}

}  // namespace hexcast::passes
