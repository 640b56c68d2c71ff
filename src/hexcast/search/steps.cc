#include "hexcast/search/steps.h"

#include <map>
#include <set>

#include "hexcast/analysis/sqnr.h"

namespace hexcast::search {
namespace {

using namespace ir;

/// Tensors that share one encoding. Their noise disappears only once all nodes that write or read them are widened.
struct Group {
  std::set<size_t> nodes;
  double elements = 0;
  /// The group's noise at the model's outputs, as a share of their signal.
  double noise = 0;
};

double elements_of(const Graph& graph, ValueId id) { return static_cast<double>(element_count(graph.type(id).shape)); }

/// Maps each tensor name of the quantized graph to the value of the float graph that it is, or is converted from.
std::map<std::string, ValueId> trace_names(const Graph& float_graph, const Graph& quantized) {
  std::map<std::string, ValueId> ids;
  for (ValueId id = 0; id < float_graph.values.size(); ++id) ids[float_graph.values[id].name] = id;
  for (const Node& node : quantized.nodes) {
    const auto source = ids.find(quantized.values[node.inputs[0]].name);
    if (node.as<Requantize>() != nullptr && source != ids.end())
      ids[quantized.values[node.outputs[0]].name] = source->second;
  }
  return ids;
}

std::vector<Group> find_groups(const quant::Calibrated& model, const Graph& quantized,
                               const std::vector<analysis::Layer>& layers) {
  const Graph& graph = model.graph();
  const quant::Sharing& sharing = model.sharing();
  const auto head_of = [&](ValueId id) {
    id = sharing.source[id];
    while (sharing.is_clamped(id) ||
           (sharing.sole_consumer[id] != nullptr && flow_of(sharing.sole_consumer[id]->op) == Flow::Joins)) {
      id = sharing.sole_consumer[id]->outputs[0];
    }
    return id;
  };
  std::map<ValueId, Group> by_head;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (sharing.source[node.outputs[0]] != node.outputs[0]) continue;
    for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (graph.type(id).dtype != DType::F32 || graph.is_constant(id)) continue;
        Group& group = by_head[head_of(id)];
        group.nodes.insert(i);
        group.elements = std::max(group.elements, elements_of(graph, id));
      }
    }
  }
  const std::map<std::string, ValueId> ids = trace_names(graph, quantized);
  for (const analysis::Layer& layer : layers) {
    if (ids.contains(layer.tensor))
      by_head[head_of(ids.at(layer.tensor))].noise += analysis::noise_share_of(layer.activation_effect);
  }
  std::vector<Group> groups;
  for (auto& [head, group] : by_head) groups.push_back(std::move(group));
  return groups;
}

/// Estimates what 16-bit activations add to a node's time, in bytes moved.
/// A matmul or convolution also takes twice as long.
double widening_cost(const Graph& graph, const Node& node) {
  // The NPU does about this many multiplications in the time that it takes to move a byte.
  constexpr double kProductsPerByte = 256;
  double cost = elements_of(graph, node.outputs[0]);
  if (node.is_matmul_or_conv()) {
    const Shape& weights = graph.type(node.inputs[1]).shape;
    const int64_t depth =
        node.as<Conv>() != nullptr ? element_count(weights) / weights[0] : graph.type(node.inputs[0]).shape.back();
    cost *= 1 + static_cast<double>(depth) / kProductsPerByte;
  }
  for (const ValueId id : node.inputs)
    cost += graph.is_constant(id) && node.is_matmul_or_conv() ? 0 : elements_of(graph, id);
  return cost;
}

/// A conversion reads and writes its tensor once more.
double conversion_cost(const Group& group) { return 3 * group.elements; }

/// In a fit to the compiler's estimates for 200 mixes of five CNNs, a conversion between 8 and 16 bits costs this much
/// more than its bytes, when set against `widening_cost`.
constexpr double kSlownessOfConversions = 2.5;

/// Widens one group at a time, and keeps count of the conversions between widened nodes and the others.
class Widener {
 public:
  Widener(const Graph& graph, std::vector<Group> groups)
      : groups_(std::move(groups)), groups_of_(graph.nodes.size()), is_wide_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) costs_.push_back(widening_cost(graph, node));
    for (size_t i = 0; i < groups_.size(); ++i) {
      for (const size_t node : groups_[i].nodes) groups_of_[node].push_back(i);
    }
  }

  Steps run() {
    Steps steps;
    while (true) {
      Offer best;
      for (const Group& group : groups_) {
        if (Offer offer = offer_for(group);
            !offer.nodes.empty() && (best.nodes.empty() || offer.worth() > best.worth()))
          best = std::move(offer);
      }
      if (best.nodes.empty()) return steps;
      // A group that saves more in conversions than it costs joins the previous step.
      if (steps.empty() || best.cost > 0) steps.push_back({{}, &quant::find_scheme("16a8w")});
      steps.back().noise += best.noise;
      steps.back().cost += std::max(best.cost, 0.0);
      for (const size_t node : best.nodes) {
        is_wide_[node] = true;
        steps.back().nodes.push_back(node);
      }
    }
  }

 private:
  struct Offer {
    std::vector<size_t> nodes;
    double cost = 0;
    double noise = 0;

    double worth() const { return cost > 0 ? noise / cost : kInfinity; }
  };

  Offer offer_for(const Group& group) const {
    Offer offer;
    std::map<size_t, size_t> raised;
    for (const size_t node : group.nodes) {
      if (is_wide_[node]) continue;
      offer.nodes.push_back(node);
      offer.cost += costs_[node];
      for (const size_t touched : groups_of_[node]) ++raised[touched];
    }
    for (const auto& [index, added] : raised) {
      const Group& other = groups_[index];
      const size_t before = std::ranges::count_if(other.nodes, [&](size_t node) { return is_wide_[node]; });
      const bool is_complete = before + added == other.nodes.size();
      offer.cost += kSlownessOfConversions * conversion_cost(other) * ((is_complete ? 0 : 1) - (before > 0 ? 1 : 0));
      if (is_complete) offer.noise += other.noise;
    }
    return offer;
  }

  std::vector<Group> groups_;
  /// These three lists are indexed by node.
  std::vector<std::vector<size_t>> groups_of_;
  std::vector<double> costs_;
  std::vector<bool> is_wide_;
};

}  // namespace

int64_t weight_count(const Graph& graph, const Node& node) {
  return weight_channel_axis(graph, node) ? element_count(graph.type(node.inputs[1]).shape) : 0;
}

bool reads_table(const Graph& graph, const Node& node) {
  return node.as<Gather>() != nullptr && graph.is_constant(node.inputs[0]);
}

Steps widen_activations(const quant::Calibrated& model, const Graph& quantized,
                        const std::vector<analysis::Layer>& layers) {
  return Widener(model.graph(), find_groups(model, quantized, layers)).run();
}

Steps widen_further(const quant::Calibrated& model, const Graph& quantized,
                    const std::vector<analysis::Layer>& layers) {
  const Graph& graph = model.graph();
  const quant::Options& options = model.options();
  const quant::Scheme* half = &quant::find_scheme("fp16");
  const auto weight_bytes = [&](const Node& node) { return static_cast<double>(weight_count(graph, node)); };
  std::multimap<double, Step, std::greater<>> by_worth;

  std::map<std::string, double> weight_noise;
  for (const analysis::Layer& layer : layers)
    weight_noise[layer.tensor] = analysis::noise_share_of(layer.weight_effect);
  for (size_t i = 0; i < graph.nodes.size() && (options.has_16x16 || options.has_fp16); ++i) {
    const Node& node = graph.nodes[i];
    if (weight_bytes(node) == 0) continue;
    const double noise = weight_noise[graph.values[node.outputs[0]].name];
    by_worth.emplace(noise / weight_bytes(node),
                     Step{{i}, options.has_16x16 ? &quant::find_scheme("16a16w") : half, noise, weight_bytes(node)});
  }
  for (const Group& group : options.has_fp16 ? find_groups(model, quantized, layers) : std::vector<Group>()) {
    // fp16 is slower too, and needs a conversion on either side.
    double cost = 2 * conversion_cost(group) + 1;
    for (const size_t node : group.nodes)
      cost += weight_bytes(graph.nodes[node]) + widening_cost(graph, graph.nodes[node]);
    by_worth.emplace(group.noise / cost, Step{{group.nodes.begin(), group.nodes.end()}, half, group.noise, cost});
  }
  Steps steps;
  for (auto& [worth, step] : by_worth) steps.push_back(std::move(step));
  return steps;
}

std::optional<Step> widen_all_to_fp16(const quant::Calibrated& model) {
  if (!model.options().has_fp16 || !model.options().allows_floats) return std::nullopt;
  const Graph& graph = model.graph();
  Step step = {{}, &quant::find_scheme("fp16")};
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!reads_table(graph, node) && !model.float_regions().beyond_fp16.contains(&node)) step.nodes.push_back(i);
  }
  return step;
}

Steps with_cpu_for_fp16(const Graph& graph, const Steps& steps) {
  Steps changed;
  for (Step step : steps) {
    const auto stays_on_npu = [&](size_t node) {
      return graph.nodes[node].is_matmul_or_conv() || graph.nodes[node].as<Pool>() != nullptr;
    };
    const bool widens_weights = step.nodes.size() == 1 && stays_on_npu(step.nodes[0]);
    if (!widens_weights) {
      std::erase_if(step.nodes, stays_on_npu);
      step.scheme = nullptr;
    }
    if (!step.nodes.empty()) changed.push_back(std::move(step));
  }
  return changed;
}

}  // namespace hexcast::search
