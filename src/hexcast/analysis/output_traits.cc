#include "hexcast/analysis/output_traits.h"

#include <set>

#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/whole_numbers.h"

namespace hexcast::analysis {
namespace {

using namespace ir;

/// Returns the node that computed a value, before any moves and changes of encoding or of float dtype.
const Node* computing_node(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* node = uses.producer(id);
  if (node == nullptr) return nullptr;
  const bool changes_float = node->as<Cast>() != nullptr && is_float(graph.type(id).dtype);
  const bool passes_on = flow_of(node->op) == Flow::Moves || node->as<Requantize>() != nullptr || changes_float;
  return passes_on ? computing_node(graph, uses, node->inputs[0]) : node;
}

/// Returns, for each value, the top-k whose indices chose its rows, as long as the value still has an axis of k rows.
std::vector<const Node*> find_choosing_top_ks(const Graph& graph) {
  std::vector<const Node*> chosen_by(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (const auto* top_k = node.as<TopK>()) {
      if (top_k->k > 1) chosen_by[node.outputs[1]] = &node;
      continue;
    }
    const Shape& shape = graph.type(node.outputs[0]).shape;
    for (const ValueId id : node.inputs) {
      if (chosen_by[id] == nullptr || node.as<ScatterElements>() != nullptr) continue;
      const bool keeps_rows = std::ranges::count(shape, chosen_by[id]->as<TopK>()->k) > 0;
      if (keeps_rows || node.as<Reshape>() != nullptr) chosen_by[node.outputs[0]] = chosen_by[id];
    }
  }
  return chosen_by;
}

std::optional<TopKRows> rows_of(const Graph& graph, const Type& output, const Node& top_k) {
  const int64_t k = top_k.as<TopK>()->k;
  // The indices of a whole sort are always the same set.
  if (!is_float(output.dtype) && k == graph.type(top_k.inputs[0]).shape.back()) return std::nullopt;
  const size_t number = &top_k - graph.nodes.data();
  // The batch axis is tried last, as its size may be k by chance.
  for (int64_t step = 1; step <= output.rank(); ++step) {
    const int64_t axis = step % output.rank();
    if (output.shape[axis] == k) return TopKRows{number, axis};
  }
  return std::nullopt;
}

/// An output's columns are an image's channels, or else lie along the shorter of the second axis and the last. The
/// result is empty if there are many columns.
std::optional<AxisView> find_columns(const Shape& shape) {
  // Beyond this, a vector is an embedding or a classifier's scores, whose columns are no quantities of their own.
  constexpr int64_t kMostColumns = 256;
  const int64_t last = std::ssize(shape) - 1;
  if (last < 0) return std::nullopt;
  const bool has_channels = last > 1 && shape[1] > 1 && (last > 2 || shape[1] < shape[last] || shape[last] == 1);
  const AxisView view(shape, has_channels && shape[1] <= kFewColumns ? 1 : last);
  if (view.size < 2 || view.size > (last <= 1 ? kMostColumns : kFewColumns)) return std::nullopt;
  return view;
}

bool is_probability(const Node* source) {
  return source != nullptr && (source->applies(kSigmoid) || source->op == Op(Softmax{}));
}

/// Adds each element's column to the labels, which so far tell its part, or are empty.
void add_columns(const Graph& graph, const Uses& uses, ValueId output, OutputTraits& traits) {
  const Shape& shape = graph.type(output).shape;
  const std::optional<AxisView> view = find_columns(shape);
  if (!view) return;
  traits.column_count = view->size;
  std::set<size_t> probabilities;
  const std::vector<ValueId> parts = passes::find_joined_output(graph, uses, output).parts;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (is_probability(computing_node(graph, uses, parts[part]))) probabilities.insert(part);
  }
  std::vector<int32_t> labels(element_count(shape));
  if (!parts.empty()) labels = traits.labels.to_vector<int32_t>();
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const size_t column = probabilities.contains(labels[i]) ? view->size : i / view->inner % view->size;
    labels[i] = static_cast<int32_t>(traits.label_for(labels[i], column));
  }
  traits.labels = Tensor::of(shape, labels);
}

}  // namespace

std::vector<OutputTraits> traits_of_outputs(const Graph& graph) {
  const Uses uses(graph);
  const Tensors parts = passes::label_output_parts(graph);
  const std::vector<const Node*> chosen_by = find_choosing_top_ks(graph);
  std::vector<OutputTraits> outputs;
  for (size_t i = 0; i < graph.user_output_count(); ++i) {
    const ValueId id = graph.outputs[i];
    OutputTraits& traits = outputs.emplace_back(OutputTraits{parts[i]});
    if (chosen_by[id] != nullptr) traits.rows = rows_of(graph, graph.type(id), *chosen_by[id]);
    const Node* source = computing_node(graph, uses, id);
    if (source == nullptr) continue;
    traits.is_probability = is_probability(source);
    const bool makes_bytes = source->as<Cast>() != nullptr && graph.type(id).dtype == DType::U8;
    traits.is_pixels = makes_bytes && !passes::find_whole_numbers(graph)[source->inputs[0]];
    if (is_float(graph.type(id).dtype) && !traits.is_probability) add_columns(graph, uses, id, traits);
  }
  return outputs;
}

}  // namespace hexcast::analysis
