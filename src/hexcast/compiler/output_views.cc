#include "hexcast/compiler/output_views.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

constexpr int64_t kFloatsInVector = 32;

/// Returns the largest multiple of `step` up to `most` that divides `count`, or 0.
int64_t largest_divisor(int64_t count, int64_t step, int64_t most) {
  int64_t divisor = most - most % step;
  while (divisor > 0 && count % divisor != 0) divisor -= step;
  return divisor;
}

}  // namespace

std::optional<Shape> output_view(const Graph& graph, const Uses& uses, ValueId id, OutputBlock block) {
  constexpr int64_t kFewestElements = 8192;
  const Type& type = graph.type(id);
  const Node* producer = uses.producer(id);
  const bool is_dequantized = producer != nullptr && producer->as<Requantize>() != nullptr && !type.encoding;
  const int64_t count = element_count(type.shape);
  if (!is_dequantized || !uses.readers(id).empty() || count < kFewestElements || type.rank() < 3 || type.rank() > 4)
    return std::nullopt;

  const int64_t in_whole_vectors = largest_divisor(count, kFloatsInVector, block.row_length);
  const int64_t row_length = in_whole_vectors > 0 ? in_whole_vectors : largest_divisor(count, 1, block.row_length);
  if (row_length < kFloatsInVector) return std::nullopt;
  const int64_t rows = largest_divisor(count / row_length, 1, block.rows);
  const Shape view = {count / row_length / rows, rows, row_length};
  // Where the ranks are equal, a runtime may pass the tensor's own shape to QNN.
  return type.rank() == 3 ? joined({1}, view) : view;
}

int64_t viewed_output_size(const Graph& graph, OutputBlock block) {
  const Uses uses(graph);
  int64_t size = 0;
  for (const ValueId id : graph.outputs) {
    if (output_view(graph, uses, id, block)) size += element_count(graph.type(id).shape);
  }
  return size;
}

}  // namespace hexcast::compiler
