#include "hexcast/engine/attention.h"

#include <numeric>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/attention.h"

namespace hexcast::engine {
namespace {

using ir::Node;
using ir::ValueId;

/// A value, with the strides by which it is seen as [batch..., rows, columns].
struct View {
  ValueId id = 0;
  Ints strides = {};

  int64_t offset_at(const Ints& batch_index) const {
    return std::inner_product(batch_index.begin(), batch_index.end(), strides.begin(), int64_t{0});
  }

  kernels::MatrixView matrix_at(const Tensor& tensor, const Ints& batch_index) const {
    return {floats(tensor) + offset_at(batch_index), strides[strides.size() - 2], strides.back()};
  }
};

struct Pattern {
  std::vector<const Node*> nodes = {};
  /// [batch..., queries, keys]
  Shape scores = {};
  int64_t depth = 0;
  int64_t value_width = 0;
  double factor = 1;
  View queries = {};
  View keys = {};
  View values = {};
  std::optional<View> mask = std::nullopt;
  View result = {};
};

class Matcher {
 public:
  Matcher(const ir::Graph& graph, const ir::Uses& uses, const std::set<std::string>& watched,
          const std::set<const Node*>& fused)
      : graph_(graph), uses_(uses), watched_(watched), fused_(fused) {}

  std::optional<Pattern> match(const Node& mix) {
    if (!is_batched_matmul(&mix) || !is_plain(mix)) return std::nullopt;
    const Node* softmax = inner_node(mix.inputs[0]);
    if (softmax == nullptr || softmax->op != ir::Op(ir::Softmax{})) return std::nullopt;
    pattern_ = {.nodes = {&mix, softmax}, .scores = graph_.type(mix.inputs[0]).shape};
    const Node* product = inner_node(past_factor(past_mask(softmax->inputs[0])));
    const Shape& mixed = graph_.type(mix.outputs[0]).shape;
    if (!is_batched_matmul(product) ||
        with_item(mixed, std::ssize(mixed) - 1, pattern_.scores.back()) != pattern_.scores)
      return std::nullopt;
    pattern_.nodes.push_back(product);
    pattern_.depth = graph_.type(product->inputs[0]).shape.back();
    pattern_.value_width = mixed.back();
    pattern_.queries = view_of(past_factor(product->inputs[0]), true);
    pattern_.queries.id = past_factor(pattern_.queries.id);
    pattern_.keys = second_operand(*product);
    pattern_.values = second_operand(mix);
    pattern_.result = result_of(mix);
    return pattern_;
  }

 private:
  bool is_batched_matmul(const Node* node) const {
    return node != nullptr && node->as<ir::MatMul>() != nullptr && node->inputs.size() == 2 &&
           graph_.type(node->inputs[1]).rank() > 2 && element_count(graph_.type(node->inputs[0]).shape) > 0;
  }

  /// Whether the node is not fused yet, and its result is a float that is neither rounded nor watched.
  bool is_plain(const Node& node) const {
    const ir::Value& result = graph_.values[node.outputs[0]];
    return !fused_.contains(&node) && node.placement == ir::Unit::Any && result.type.dtype == DType::F32 &&
           !result.type.encoding && !watched_.contains(result.name);
  }

  /// Returns the producer of a value if the value can be fused away, and null otherwise.
  const Node* inner_node(ValueId id) const {
    const Node* node = uses_.producer(id);
    return node != nullptr && uses_.sole_reader(id) != nullptr && is_plain(*node) ? node : nullptr;
  }

  ValueId past_mask(ValueId id) {
    const Node* add = inner_node(id);
    if (add == nullptr || !add->applies(ir::kAdd)) return id;
    const Shape& mask = graph_.type(add->inputs[1]).shape;
    if (graph_.type(add->inputs[0]).shape != pattern_.scores || mask.back() != pattern_.scores.back()) return id;
    pattern_.nodes.push_back(add);
    pattern_.mask = {add->inputs[1], strides_of(mask)};
    return add->inputs[0];
  }

  ValueId past_factor(ValueId id) {
    const Node* node = inner_node(id);
    if (node == nullptr || !(node->applies(ir::kMul) || node->applies(ir::kDiv))) return id;
    const ir::Value& number = graph_.values[node->inputs[1]];
    if (!number.data || number.data->size() != 1) return id;
    const double value = floats(number.reals())[0];
    pattern_.factor *= node->applies(ir::kMul) ? value : 1 / value;
    pattern_.nodes.push_back(node);
    return node->inputs[0];
  }

  /// Returns strides that are 0 along axes of size 1, so that those axes broadcast.
  static Ints strides_of(const Shape& shape) { return broadcast_strides(shape, shape); }

  View view_of(ValueId id, bool needs_dense_rows) {
    const Node* node = inner_node(id);
    const auto* transpose_op = node != nullptr ? node->as<ir::Transpose>() : nullptr;
    if (transpose_op == nullptr ||
        (needs_dense_rows && transpose_op->order.back() != std::ssize(transpose_op->order) - 1))
      return {id, strides_of(graph_.type(id).shape)};
    pattern_.nodes.push_back(node);
    return {node->inputs[0], permuted(strides_of(graph_.type(node->inputs[0]).shape), transpose_op->order)};
  }

  View second_operand(const Node& product) {
    View view = view_of(product.inputs[1], false);
    if (product.as<ir::MatMul>()->transpose_b) std::swap(view.strides.back(), view.strides[view.strides.size() - 2]);
    return view;
  }

  View result_of(const Node& mix) {
    const Node* reader = uses_.sole_reader(mix.outputs[0]);
    const auto* transpose_op = reader != nullptr && is_plain(*reader) ? reader->as<ir::Transpose>() : nullptr;
    if (transpose_op == nullptr || transpose_op->order.back() != std::ssize(transpose_op->order) - 1)
      return {mix.outputs[0], dense_strides(graph_.type(mix.outputs[0]).shape)};
    pattern_.nodes.push_back(reader);
    return {reader->outputs[0],
            permuted(dense_strides(graph_.type(reader->outputs[0]).shape), inverse(transpose_op->order))};
  }

  const ir::Graph& graph_;
  const ir::Uses& uses_;
  const std::set<std::string>& watched_;
  const std::set<const Node*>& fused_;
  Pattern pattern_;
};

/// The inputs are queries, keys, values, and any mask.
void run_heads(const Pattern& pattern, const Tensors& inputs, Tensor& output) {
  const int64_t rows_axis = std::ssize(pattern.scores) - 2;
  const Shape batch = sub_list(pattern.scores, 0, rows_axis);
  parallel_for(element_count(batch), 1, [&](int64_t head, int64_t) {
    Ints index(batch.size());
    for (int64_t axis = rows_axis - 1; axis >= 0; head /= batch[axis--]) index[axis] = head % batch[axis];
    kernels::attend({.query_count = pattern.scores[rows_axis],
                     .key_count = pattern.scores.back(),
                     .depth = pattern.depth,
                     .value_width = pattern.value_width,
                     .factor = static_cast<float>(pattern.factor),
                     .queries = pattern.queries.matrix_at(inputs[0], index),
                     .keys = pattern.keys.matrix_at(inputs[1], index),
                     .values = pattern.values.matrix_at(inputs[2], index),
                     .mask = pattern.mask ? pattern.mask->matrix_at(inputs[3], index).data : nullptr,
                     .has_mask_rows = pattern.mask && pattern.mask->strides[rows_axis] != 0,
                     .y = mutable_floats(output) + pattern.result.offset_at(index),
                     .y_stride = pattern.result.strides[rows_axis]});
  });
}

}  // namespace

std::map<const Node*, Step> plan_attention(const ir::Graph& graph, const ir::Uses& uses,
                                           const std::set<std::string>& watched, std::set<const Node*>& fused) {
  std::map<const Node*, Step> steps;
  Matcher matcher(graph, uses, watched, fused);
  for (const Node& node : graph.nodes) {
    const std::optional<Pattern> pattern = matcher.match(node);
    if (!pattern) continue;
    fused.insert(pattern->nodes.begin(), pattern->nodes.end());
    const auto kernel = [found = *pattern](const Tensors& inputs, Tensors& outputs) {
      run_heads(found, inputs, outputs[0]);
    };
    Step& step = steps[&node] = {
        {pattern->queries.id, pattern->keys.id, pattern->values.id}, {pattern->result.id}, kernel, node.origin};
    if (pattern->mask) step.inputs.push_back(pattern->mask->id);
  }
  return steps;
}

}  // namespace hexcast::engine
