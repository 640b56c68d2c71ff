#include "hexcast/quant/fillers.h"

#include <ranges>

#include "hexcast/passes/masks.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// Whether a filler in the node's input is still a filler in its result.
bool hands_fillers_on(const Node& node) {
  return passes::carries_masks(node) || node.applies(kNeg) || node.applies(kAbs) || node.as<Reduce>() != nullptr ||
         node.as<CumSum>() != nullptr || node.op == Op(Softmax{.log = true});
}

class FillerFinder {
 public:
  FillerFinder(const Graph& graph, const Sharing& sharing, const Ranges& ranges, const Grid& grid)
      : graph_(graph),
        sharing_(sharing),
        ranges_(ranges),
        uses_(graph),
        swamping_ratio_(grid.bits() > 8 ? 64 : 8),
        only_feeds_softmax_(graph.values.size()),
        is_mask_(graph.values.size()) {
    find_softmax_feeders();
    find_zero_one_masks();
  }

  passes::NodeSet run() const {
    std::vector<bool> has_fillers(graph_.values.size());
    for (const ValueId id : graph_.inputs) has_fillers[id] = input_has_fillers(id);
    passes::NodeSet nodes;
    for (const Node& node : graph_.nodes) {
      const bool reads = std::ranges::any_of(node.inputs, [&](ValueId id) -> bool { return has_fillers[id]; });
      const bool is_float_result = graph_.type(node.outputs[0]).dtype == DType::F32;
      const bool makes = is_float_result && makes_fillers(node);
      if (reads || makes) nodes.insert(&node);
      has_fillers[node.outputs[0]] = makes || (reads && is_float_result && hands_fillers_on(node));
    }
    return nodes;
  }

 private:
  /// A constant below this magnitude is assumed to be data.
  static constexpr double kLeastFiller = 100;
  /// A factor or an input below this magnitude is assumed to hold pixel values or the like.
  static constexpr double kLeastComputedFiller = 1000;

  double magnitude_of(ValueId id) const { return ranges_.wide[sharing_.source[id]].magnitude(); }

  /// Whether the node may shrink a mask, as a temperature does.
  /// A quantized mask lies only just far enough below the scores.
  bool weakens_masks(const Node& node) const {
    if (!node.applies(kMul) && !node.applies(kDiv)) return false;
    for (const ValueId id : node.inputs) {
      if (!graph_.is_constant(id) || graph_.type(id).dtype != DType::F32) continue;
      const auto weakens = [&](float factor) { return (node.applies(kMul) ? factor : 1 / factor) < 1; };
      return std::ranges::any_of(graph_.values[id].data->values<float>(), weakens);
    }
    return true;
  }

  void find_softmax_feeders() {
    const auto settle = [&](ValueId id) {
      only_feeds_softmax_[id] = !uses_.is_output(id) && std::ranges::all_of(uses_.readers(id), [&](const Node* reader) {
        const ValueId result = reader->outputs[0];
        return reader->op == Op(Softmax{}) || graph_.type(result).dtype == DType::Bool ||
               (passes::carries_masks(*reader) && !weakens_masks(*reader) && only_feeds_softmax_[result]);
      });
    };
    for (const Node& node : std::views::reverse(graph_.nodes)) settle(node.outputs[0]);
    std::ranges::for_each(graph_.inputs, settle);
    const passes::Masks masks = passes::find_masks(graph_);
    for (ValueId id = 0; id < graph_.values.size(); ++id)
      only_feeds_softmax_[id] = only_feeds_softmax_[id] && masks.feeds_softmax[id];
  }

  void find_zero_one_masks() {
    // The limit is above 1, as a range may include headroom.
    const auto is_small = [&](ValueId id) { return magnitude_of(id) <= 1.5; };
    for (const ValueId id : graph_.inputs) is_mask_[id] = is_small(id);
    for (const Node& node : graph_.nodes) {
      const auto is_mask = [&](ValueId id) {
        return is_mask_[id] || graph_.is_constant(id) || graph_.type(id).dtype != DType::F32;
      };
      is_mask_[node.outputs[0]] =
          is_small(node.outputs[0]) && std::ranges::all_of(node.inputs, is_mask) && !node.is_matmul_or_conv();
    }
  }

  /// Calibration gives a softmax's scores room for a mask far below them, and a small mask does no harm.
  bool is_softmax_mask(ValueId masked, double filler) const {
    constexpr double kLargestHarmless = 256;
    return only_feeds_softmax_[masked] && (filler < passes::Masks::kThreshold || std::abs(filler) <= kLargestHarmless);
  }

  bool input_has_fillers(ValueId id) const {
    const auto seen = ranges_.magnitudes.find(id);
    if (seen == ranges_.magnitudes.end() || seen->second.largest() < kLeastComputedFiller || !seen->second.has_gap())
      return false;
    const bool has_others = seen->second.has_zeros() || seen->second.least() < seen->second.largest() / 64;
    return has_others && !is_softmax_mask(id, -seen->second.largest());
  }

  /// Returns the constant's element of the largest magnitude, if a gap separates it from the others; else 0.
  double filler_in(ValueId id, bool may_be_everywhere) const {
    if (!graph_.is_constant(id) || graph_.type(id).dtype != DType::F32) return 0;
    const std::span<const float> values = graph_.values[id].data->values<float>();
    Magnitudes magnitudes;
    magnitudes.add(values);
    const bool is_everywhere = !magnitudes.has_zeros() && magnitudes.least() >= magnitudes.largest() / 2;
    if (values.empty() || !magnitudes.has_gap() || (is_everywhere && !may_be_everywhere)) return 0;
    return std::ranges::max(values, {}, [](float value) { return std::abs(value); });
  }

  bool makes_fillers(const Node& node) const {
    const ValueId result = node.outputs[0];
    if (node.applies(kLog)) {
      const auto seen = ranges_.magnitudes.find(passes::unmoved(uses_, node.inputs[0]));
      return seen != ranges_.magnitudes.end() && seen->second.has_zeros();
    }
    const bool adds = node.applies(kAdd) || node.applies(kSub);
    if (!adds && !node.applies(kMul) && flow_of(node.op) != Flow::Joins) return false;
    for (const ValueId id : node.inputs) {
      // A constant that is added everywhere is an offset.
      const double filler = filler_in(id, !adds) * (node.applies(kSub) && id == node.inputs[1] ? -1 : 1);
      if (std::abs(filler) >= kLeastFiller && swamps_others(node, id, std::abs(filler)) &&
          !is_softmax_mask(result, filler))
        return true;
    }
    return false;
  }

  bool swamps_others(const Node& node, ValueId constant, double size) const {
    return std::ranges::all_of(node.inputs, [&](ValueId id) {
      if (id == constant) return true;
      return node.applies(kMul) ? is_mask_[id] && size >= kLeastComputedFiller
                                : size > swamping_ratio_ * magnitude_of(id);
    });
  }

  const Graph& graph_;
  const Sharing& sharing_;
  const Ranges& ranges_;
  Uses uses_;
  double swamping_ratio_;
  /// Both of these are indexed by value id.
  std::vector<bool> only_feeds_softmax_;
  std::vector<bool> is_mask_;
};

}  // namespace

passes::NodeSet find_nodes_with_fillers(const Graph& graph, const Sharing& sharing, const Ranges& ranges,
                                        const Grid& grid) {
  return FillerFinder(graph, sharing, ranges, grid).run();
}

}  // namespace hexcast::quant
