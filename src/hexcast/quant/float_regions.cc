#include "hexcast/quant/float_regions.h"

#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/float32_nodes.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/whole_numbers.h"
#include "hexcast/quant/fillers.h"

namespace hexcast::quant {
namespace {

using namespace ir;
using passes::NodeSet;

/// Returns the input whose small values the node magnifies, and which therefore needs relative precision.
std::optional<ValueId> pole_operand(const Graph& graph, const Node& node) {
  if (graph.type(node.outputs[0]).dtype != DType::F32) return std::nullopt;
  if (node.applies(kDiv)) return node.inputs[1];
  const bool is_steep_power = node.applies(kPow) && graph.is_constant(node.inputs[1]) &&
                              std::ranges::min(graph.values[node.inputs[1]].data->values<float>()) < 0.5F;
  return node.applies(kLog) || node.applies(kRsqrt) || is_steep_power ? std::optional(node.inputs[0]) : std::nullopt;
}

/// A value as it was before a floor or an epsilon was applied, and the size of that floor or epsilon.
struct Unfloored {
  ValueId id;
  double floor = 0;
};

Unfloored without_floor(const Graph& graph, const Uses& uses, ValueId id) {
  id = passes::unmoved(uses, id);
  const Node* node = uses.producer(id);
  if (node == nullptr) return {id};
  if (const auto* op = node->as<Clamp>(); op != nullptr && op->min > 0)
    return {passes::unmoved(uses, node->inputs[0]), op->min};
  for (size_t side = 0; side < 2 && (node->applies(kAdd) || node->applies(kMax)); ++side) {
    const std::optional<Tensor>& number = graph.values[node->inputs[side]].data;
    if (number && number->size() == 1 && number->values<float>()[0] > 0)
      return {passes::unmoved(uses, node->inputs[1 - side]), number->values<float>()[0]};
  }
  return {id};
}

/// Whether the node is a move that leaves elements out.
bool picks(const Node& node) {
  return node.as<Slice>() != nullptr || node.as<Gather>() != nullptr || node.as<GatherElements>() != nullptr ||
         node.as<TopK>() != nullptr || (node.as<Reduce>() != nullptr && flow_of(node.op) == Flow::Moves);
}

/// Returns a cat of floats, with the moves and joins that its values go through. Empty unless a move takes the values
/// apart or the graph returns them. Also empty if a layer reads them, as channel scaling then equalizes them.
NodeSet cat_region(const Graph& graph, const Uses& uses, const Node& cat) {
  if (cat.as<Concat>() == nullptr || graph.type(cat.outputs[0]).dtype != DType::F32) return {};
  NodeSet region = {&cat};
  bool is_taken_apart = false;
  for (std::vector<ValueId> open = {cat.outputs[0]}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    const auto user_outputs = std::span(graph.outputs).first(graph.user_output_count());
    is_taken_apart = is_taken_apart || std::ranges::count(user_outputs, id) > 0;
    for (const Node* reader : uses.readers(id)) {
      if (reader->is_matmul_or_conv() && !is_taken_apart) return {};
      if (flow_of(reader->op) == Flow::Computes || !region.insert(reader).second) continue;
      is_taken_apart = is_taken_apart || (picks(*reader) && std::ranges::none_of(uses.readers(reader->outputs[0]),
                                                                                 &Node::is_matmul_or_conv));
      open.push_back(reader->outputs[0]);
    }
  }
  return is_taken_apart ? region : NodeSet();
}

class RegionFinder {
 public:
  RegionFinder(const Graph& graph, const Sharing& sharing, const Ranges& ranges, const Options& options)
      : graph_(graph),
        sharing_(sharing),
        ranges_(ranges),
        uses_(graph),
        // The search for a target can widen 8 bits to 16.
        grid_(options.settings.mixed ? kUnsigned16 : options.scheme.activations.value_or(kUnsigned16)),
        layers_before_(passes::count_layers_before(graph)),
        whole_(passes::find_whole_numbers(graph)) {}

  FloatRegions run() && {
    for (const auto& [node, reason] : passes::find_exact_nodes(graph_)) regions_.on_cpu.insert(node);
    const NodeSet with_fillers = find_nodes_with_fillers(graph_, sharing_, ranges_, grid_);
    regions_.in_fp16 = with_fillers;
    for (const Node& node : graph_.nodes) {
      if (const std::optional<ValueId> operand = pole_operand(graph_, node)) check_pole(node, *operand);
      if (node.applies(kMul) || node.applies(kDiv)) check_factors(node);
      if (passes::takes_angle(node)) check_angle(node);
      check_cat(node);
      // For fillers, the compiler decides which may be clamped to fp16's range.
      if (!with_fillers.contains(&node) && exceeds_fp16(node)) regions_.beyond_fp16.insert(&node);
    }
    for (const Node& node : graph_.nodes) {
      if (graph_.type(node.outputs[0]).dtype == DType::Bool) follow_inputs(node);
    }
    return std::move(regions_);
  }

 private:
  Range range_of(ValueId id) const {
    // A clamp's input may have no range of its own.
    const ValueId source = sharing_.source[id];
    const bool is_unseen = sharing_.is_clamped(source) && ranges_.wide[source].magnitude() == 0;
    return ranges_.wide[is_unseen ? sharing_.sole_consumer[source]->outputs[0] : source];
  }

  double step_of(ValueId id) const { return (range_of(id).max - range_of(id).min) / grid_.max; }
  bool is_wide() const { return grid_.bits() > 8; }
  bool is_float_value(ValueId id) const { return graph_.type(id).dtype == DType::F32; }

  Magnitudes magnitudes_of(ValueId id) const {
    if (!graph_.is_constant(id)) return ranges_.magnitudes.at(passes::unmoved(uses_, id));
    Magnitudes magnitudes;
    magnitudes.add(graph_.values[id].data->values<float>());
    return magnitudes;
  }

  bool exceeds_fp16(const Node& node) const {
    const auto is_large = [&](ValueId id) { return range_of(id).magnitude() > kLargestHalf; };
    // Other samples may well give larger sums and exponentials.
    const double margin = node.is_matmul_or_conv() || node.as<Reduce>() != nullptr || node.applies(kExp) ? 2 : 1;
    return margin * range_of(node.outputs[0]).magnitude() > kLargestHalf || std::ranges::any_of(node.inputs, is_large);
  }

  /// Returns the nodes that must be in floats for a tensor's small values to survive. Sums and products of positive
  /// numbers keep relative precision, so the cone ends at the first signed tensor. A front end such as an STFT is
  /// included whole.
  NodeSet precise_cone(ValueId operand) const {
    const ValueId first = sharing_.source[without_floor(graph_, uses_, operand).id];
    return passes::cone_of(uses_, operand, [&](ValueId id) {
      const Node& producer = *uses_.producer(id);
      // The CPU has no kernel for a max pool.
      const bool is_max_pool = producer.as<Pool>() != nullptr && flow_of(producer.op) == Flow::Moves;
      const bool is_front_end = layers_before_[id] <= 1;
      const bool is_positive = range_of(id).min >= 0 && !sharing_.is_clamped(sharing_.source[id]) &&
                               (!weight_channel_axis(graph_, producer) ||
                                ir::range_of(graph_.values[producer.inputs[1]].data->values<float>()).min >= 0);
      return is_float_value(id) && !is_max_pool &&
             (id == operand || sharing_.source[id] == first || is_front_end || is_positive);
    });
  }

  void check_pole(const Node& node, ValueId operand) {
    const double fewest_steps = is_wide() ? 32 : 4;
    if (magnitudes_of(operand).least() >= fewest_steps * step_of(operand)) return;

    const auto [unfloored, floor] = without_floor(graph_, uses_, operand);
    NodeSet nodes = precise_cone(operand);
    nodes.insert(&node);
    if (node.applies(kDiv)) nodes.merge(precise_cone(node.inputs[0]));
    // A reciprocal has as wide a range as its input, so the nodes that multiply by it need floats too.
    if (!node.applies(kLog) && (!node.applies(kDiv) || graph_.is_constant(node.inputs[0]))) {
      for (const Node* consumer : sharing_.consumers[node.outputs[0]]) nodes.insert(consumer);
    }
    const bool underflows = magnitudes_of(unfloored).share_between(floor, passes::kTinyHalf) > 0.002;
    const bool overflows = std::ranges::any_of(nodes, [&](const Node* each) { return exceeds_fp16(*each); });
    (underflows || overflows ? regions_.on_cpu : regions_.in_fp16).merge(nodes);
  }

  /// Keeps raw features of very different magnitudes in floats, up to the constant factors that normalize them.
  void check_factors(const Node& node) {
    const size_t side = node.applies(kMul) && graph_.is_constant(node.inputs[0]) ? 1 : 0;
    const ValueId x = node.inputs[side];
    const ValueId factors = node.inputs[1 - side];
    if (!is_float_value(x) || !graph_.is_constant(factors) || layers_before_[x] > 0) return;
    const Magnitudes sizes = magnitudes_of(factors);
    const double gain = node.applies(kMul) ? sizes.largest() : 1 / sizes.least();
    if (step_of(x) * gain <= (is_wide() ? 64 : 4) * step_of(node.outputs[0]) || !std::isfinite(gain) || gain > 1e30)
      return;
    NodeSet nodes = passes::cone_of(uses_, node.outputs[0], [&](ValueId id) { return is_float_value(id); });
    const bool underflows = node.applies(kMul) && sizes.least() < 0x1p-16;
    if (sizes.least() < sizes.largest()) (underflows ? regions_.on_cpu : regions_.in_fp16).merge(nodes);
  }

  /// Runs a comparison in the precision of its inputs, so that it sees the small values that floats preserved.
  void follow_inputs(const Node& node) {
    for (const ValueId id : node.inputs) {
      const Node* producer = is_float_value(id) ? uses_.producer(id) : nullptr;
      if (regions_.in_fp16.contains(producer)) regions_.in_fp16.insert(&node);
      if (regions_.on_cpu.contains(producer)) regions_.on_cpu.insert(&node);
    }
  }

  void check_angle(const Node& node) {
    if (step_of(node.inputs[0]) <= (is_wide() ? 0x1p-7 : 0x1p-4)) return;
    // Up to this angle, fp16's step is finer than 8 bits need.
    constexpr double kLargestInFp16 = 128;
    const bool fits_fp16 = range_of(node.inputs[0]).magnitude() <= kLargestInFp16;
    (fits_fp16 ? regions_.in_fp16 : regions_.on_cpu).merge(passes::angle_cone(graph_, uses_, node));
  }

  /// Keeps a cat in floats if a shared scale would round its small part away, such as a detector's scores beside its
  /// boxes, or would make a class id a fraction.
  void check_cat(const Node& node) {
    if (node.as<Concat>() == nullptr) return;
    double smallest = kInfinity;
    double largest = 0;
    bool has_whole_numbers = false;
    for (const ValueId part : node.inputs) {
      const double magnitude = range_of(part).magnitude();
      if (magnitude > 0) smallest = std::min(smallest, magnitude);
      largest = std::max(largest, magnitude);
      has_whole_numbers = has_whole_numbers || (whole_[part] && !graph_.is_constant(part));
    }
    if (largest <= passes::kUnlikeRatio * smallest && !has_whole_numbers) return;
    for (const Node* each : cat_region(graph_, uses_, node)) {
      regions_.in_fp16.insert(each);
      if (picks(*each)) regions_.picks.insert(each);
    }
  }

  const Graph& graph_;
  const Sharing& sharing_;
  const Ranges& ranges_;
  Uses uses_;
  Grid grid_;
  std::vector<int> layers_before_;
  std::vector<std::optional<passes::WholeNumbers>> whole_;
  FloatRegions regions_;
};

}  // namespace

WatchList watch_list(const Graph& graph, const Uses& uses) {
  WatchList list = {{}, {graph.inputs.begin(), graph.inputs.end()}};
  for (const Node& node : graph.nodes) {
    if (const std::optional<ValueId> operand = pole_operand(graph, node))
      list.magnitudes.insert({passes::unmoved(uses, *operand), without_floor(graph, uses, *operand).id});
    for (const Node* each : cat_region(graph, uses, node)) {
      if (picks(*each)) list.ranges.insert(each->outputs[0]);
    }
  }
  return list;
}

FloatRegions find_float_regions(const Graph& graph, const Sharing& sharing, const Ranges& ranges,
                                const Options& options) {
  return RegionFinder(graph, sharing, ranges, options).run();
}

}  // namespace hexcast::quant
