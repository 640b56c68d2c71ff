// Swin rolls its image with slices and cats, and cuts it into windows with a transpose. For a small image, one gather
// of rows does all that in less time.

#include <map>
#include <numeric>

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// A value that only holds elements of `source`, with the position there of each.
struct Moved {
  ValueId source;
  Tensor positions;
  bool is_transposed = false;
};

bool only_moves(const Graph& graph, const Node& node) {
  const bool is_move = node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr ||
                       node.as<Slice>() != nullptr || node.as<Concat>() != nullptr;
  const auto keeps_encoding = [&](ValueId id) {
    return graph.type(id).encoding == graph.type(node.outputs[0]).encoding;
  };
  return is_move && node.placement == Unit::Any && std::ranges::all_of(node.inputs, keeps_encoding);
}

/// A gather takes longer for each row than the other moves, which take longer for each op.
bool has_few_long_rows(const Type& type) {
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kShortestRow = 256;
  if (!type.encoding || type.encoding->grid != kUnsigned16 || type.rank() < 3) return false;
  const int64_t length = type.shape.back();
  return length >= kShortestRow && length % 32 == 0 && element_count(type.shape) <= kMostRows * length;
}

/// Returns the rows that the positions list, if they keep each row whole.
std::optional<Ints> rows_in(const Tensor& positions, int64_t length) {
  const std::span<const int32_t> all = positions.values<int32_t>();
  Ints rows;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    if (i % length == 0) rows.push_back(all[i] / length);
    if (all[i] != rows.back() * length + i % length) return std::nullopt;
  }
  return rows;
}

class RowGatherer {
 public:
  explicit RowGatherer(const Graph& graph) : graph_(graph), uses_(graph) {}

  Replacement operator()(const Node& node, const Vars& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) vars_.insert_or_assign(node.inputs[i], inputs[i]);
    const std::optional<Moved> moved = only_moves(graph_, node) ? follow(node) : std::nullopt;
    if (!moved) return {};
    const ValueId result = node.outputs[0];
    moved_.emplace(result, *moved);
    const auto goes_on = [&](const Node* reader) { return only_moves(graph_, *reader); };
    if (!moved->is_transposed || std::ranges::any_of(uses_.readers(result), goes_on)) return {};

    const Var source = vars_.at(moved->source);
    const Shape& shape = graph_.type(result).shape;
    const bool keeps_rows = shape.back() == source.size(-1) && element_count(shape) == element_count(source.shape());
    const std::optional<Ints> rows = keeps_rows ? rows_in(moved->positions, shape.back()) : std::nullopt;
    if (!rows) return {};
    return reshape(gather(reshape(source, {-1, shape.back()}), 0, indices_of(source.builder(), *rows)), shape);
  }

 private:
  std::optional<Moved> moved_of(ValueId id) const {
    if (moved_.contains(id)) return moved_.at(id);
    if (!has_few_long_rows(graph_.type(id)) || graph_.is_constant(id)) return std::nullopt;
    Tensor positions(DType::I32, graph_.type(id).shape);
    std::iota(positions.mutable_values<int32_t>().begin(), positions.mutable_values<int32_t>().end(), 0);
    return Moved{id, positions};
  }

  /// Applies the node to the positions. Its inputs must all come from one source.
  std::optional<Moved> follow(const Node& node) const {
    std::optional<Moved> result;
    Tensors positions;
    for (const ValueId id : node.inputs) {
      const std::optional<Moved> input = moved_of(id);
      if (!input || (result && result->source != input->source)) return std::nullopt;
      result = input;
      positions.push_back(input->positions);
    }
    Tensors outputs = {{DType::I32, graph_.type(node.outputs[0]).shape}};
    evaluate(node.op, positions, outputs);
    return Moved{result->source, outputs[0], result->is_transposed || node.as<Transpose>() != nullptr};
  }

  const Graph& graph_;
  Uses uses_;
  /// These two are keyed by the values of the old graph.
  std::map<ValueId, Moved> moved_;
  std::map<ValueId, Var> vars_;
};

}  // namespace

Graph gather_rows(const Graph& graph) { return rewrite(graph, RowGatherer(graph)); }

}  // namespace hexcast::passes
