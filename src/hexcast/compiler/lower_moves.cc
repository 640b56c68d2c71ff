// Lowers cats, pads and gathers, with workarounds for the cases that the NPU's own ops get wrong.

#include "hexcast/compiler/operand.h"
#include "hexcast/compiler/operand_encodings.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using TensorId = Lowering::TensorId;

/// Whether the pad only puts zeros around a sequence's tokens, some of them first, for an elementwise op.
bool shifts_tokens(const Lowering& lowering, const Pad& op, const Node& node) {
  const Type& y = lowering.graph().type(node.outputs[0]);
  const int64_t axis = y.rank() - 2;
  const auto is_elementwise = [](const Node* reader) {
    return reader->as<Binary>() != nullptr || reader->as<Unary>() != nullptr;
  };
  return op.mode == Pad::Mode::Constant && is_token_axis_at_16_bits(y, axis) && op.before[axis] > 0 &&
         op.before.back() + op.after.back() == 0 &&
         std::ranges::any_of(lowering.uses().readers(node.outputs[0]), is_elementwise);
}

void join_zeros_to_tokens(Lowering& lowering, const Pad& op, const Node& node) {
  const Type& y = lowering.graph().type(node.outputs[0]);
  const int64_t axis = y.rank() - 2;
  const auto zeros = [&](int64_t count) {
    const Type type = {y.dtype, with_item(y.shape, axis, count), encoding_of_zeros(*y.encoding)};
    return lowering.constant({"", type, quantize(Tensor::full(y.dtype, type.shape, 0), *type.encoding)});
  };
  std::vector<TensorId> parts = {zeros(op.before[axis]), lowering.tensor(node.inputs[0])};
  if (op.after[axis] > 0) parts.push_back(zeros(op.after[axis]));
  lowering.add("Concat", parts, {lowering.tensor(node.outputs[0])}, {number_parameter("axis", axis)});
}

/// For some indices, the NPU gathers integer rows of 8, 16 or 32 bytes wrongly. So each row gets one more element.
void gather_longer_rows(Lowering& lowering, const Node& node, const AxisView& view) {
  const Type& indices = lowering.graph().type(node.inputs[1]);
  const Type& y = lowering.graph().type(node.outputs[0]);
  const TensorId given = lowering.tensor(node.inputs[0]);
  const TensorId positions = lowering.tensor(node.inputs[1]);
  const int64_t count = element_count(indices.shape);
  const auto rows = [&](int64_t size, int64_t length) { return Type{y.dtype, {view.outer, size, length}, y.encoding}; };
  const auto first_columns = [&](TensorId from, int64_t size, int64_t length) {
    const TensorId to = lowering.temporary(rows(size, length));
    const Ints ranges = {0, view.outer, 1, 0, size, 1, 0, length, 1};
    lowering.add("StridedSlice", {from}, {to}, {list_parameter("ranges", ranges, 3, qnn::DataType::I32)});
    return to;
  };
  const TensorId table = lowering.reshaped(given, rows(view.size, view.inner));
  const TensorId longer = lowering.temporary(rows(view.size, view.inner + 1));
  lowering.add("Concat", {table, first_columns(table, view.size, 1)}, {longer}, {number_parameter("axis", 2)});
  const TensorId picked = lowering.temporary(rows(count, view.inner + 1));
  lowering.add("Gather", {longer, lowering.reshaped(positions, {indices.dtype, {count}})}, {picked},
               {number_parameter("axis", 1, qnn::DataType::I32)});
  const TensorId result = first_columns(picked, count, view.inner);
  lowering.add("Reshape", {result}, {lowering.tensor(node.outputs[0])});
}

/// The NPU can lose all but the first matrix if the gathered axis is the last but one.
void gather_with_axis_behind(Lowering& lowering, const Node& node, const AxisView& view) {
  const Type& indices = lowering.graph().type(node.inputs[1]);
  const int64_t count = element_count(indices.shape);
  const auto rows = [&](int64_t size) { return Type{DType::F32, {view.outer, size, 1, view.inner}}; };
  const TensorId table = lowering.reshaped(lowering.tensor(node.inputs[0]), rows(view.size));
  const TensorId positions = lowering.reshaped(lowering.tensor(node.inputs[1]), {indices.dtype, {count}});
  const TensorId picked = lowering.temporary(rows(count));
  lowering.add("Gather", {table, positions}, {picked}, {number_parameter("axis", 1, qnn::DataType::I32)});
  lowering.add("Reshape", {picked}, {lowering.tensor(node.outputs[0])});
}

bool is_uniform_integer_constant(const Value& value) {
  if (!value.data || is_float(value.type.dtype)) return false;
  const Ints elements = value.data->to_vector<int64_t>();
  return std::ranges::adjacent_find(elements, std::not_equal_to{}) == elements.end();
}

}  // namespace

void lower_concat(Lowering& lowering, const Concat& op, const Node& node) {
  const Graph& graph = lowering.graph();
  const Type& y = graph.type(node.outputs[0]);
  std::vector<TensorId> parts;
  for (const ValueId id : node.inputs) parts.push_back(lowering.tensor(id));
  if (op.axis != y.rank() - 1 || !is_uniform_integer_constant(graph.values[node.inputs.back()]) ||
      !lowering.avoids(passes::Fault::kIntegerCatConstant))
    return lowering.add("Concat", parts, {lowering.tensor(node.outputs[0])}, {number_parameter("axis", op.axis)});

  // The NPU can leave the constant's elements unwritten on the last axis, so a new last axis of size 1 is appended.
  const auto as_columns = [&](const Type& type) {
    return Type{type.dtype, {element_count(type.shape, 0, op.axis), type.shape.back(), 1}};
  };
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = lowering.reshaped(parts[i], as_columns(graph.type(node.inputs[i])));
  const TensorId joined = lowering.temporary(as_columns(y));
  lowering.add("Concat", parts, {joined}, {number_parameter("axis", 1)});
  lowering.add("Reshape", {joined}, {lowering.tensor(node.outputs[0])});
}

void lower_pad(Lowering& lowering, const Pad& op, const Node& node) {
  constexpr int64_t kZeros = 0;
  constexpr int64_t kMirror = 2;
  constexpr int64_t kEdge = 3;
  if (op.flow() == Flow::Joins) qnn::refuse("the NPU pads with no constant but zero");
  if (lowering.avoids(passes::Fault::kShiftBeforeSum) && shifts_tokens(lowering, op, node))
    return join_zeros_to_tokens(lowering, op, node);
  const auto add_pad = [&](TensorId from, TensorId to, const Ints& before, const Ints& after) {
    const int64_t scheme = op.mode == Pad::Mode::Constant ? kZeros : (op.mode == Pad::Mode::Reflect ? kMirror : kEdge);
    lowering.add("Pad", {from}, {to}, {number_parameter("scheme", scheme), padding_parameter(before, after)});
  };
  const Type& x = lowering.graph().type(node.inputs[0]);
  const Type& y = lowering.graph().type(node.outputs[0]);
  const int64_t last = x.rank() - 1;
  TensorId input = lowering.tensor(node.inputs[0]);
  if (op.mode != Pad::Mode::Constant || x.shape[last] == y.shape[last] ||
      !lowering.avoids(passes::Fault::kPadBeforeTranspose))
    return add_pad(input, lowering.tensor(node.outputs[0]), op.before, op.after);

  // Zeros that the NPU pads onto the last axis become garbage in a following transpose,
  // so a new last axis of size 1 is appended first.
  const Shape inner = with_item(y.shape, last, x.shape[last]);
  if (inner != x.shape) {
    const TensorId padded = lowering.temporary({y.dtype, inner, y.encoding});
    add_pad(input, padded, with_item(op.before, last, 0), with_item(op.after, last, 0));
    input = padded;
  }
  const int64_t rows = element_count(inner, 0, last);
  const TensorId wide = lowering.temporary({y.dtype, {rows, y.shape[last], 1}, y.encoding});
  add_pad(lowering.reshaped(input, {y.dtype, {rows, x.shape[last], 1}, y.encoding}), wide, {0, op.before[last], 0},
          {0, op.after[last], 0});
  lowering.add("Reshape", {wide}, {lowering.tensor(node.outputs[0])});
}

void lower_gather(Lowering& lowering, const Gather& op, const Node& node) {
  const Type& x = lowering.graph().type(node.inputs[0]);
  const AxisView view(x.shape, op.axis);
  if (lowering.avoids(passes::Fault::kGatherRowBytes) && (x.encoding ? !x.encoding->axis : !is_float(x.dtype))) {
    const size_t size = x.encoding ? size_of(x.encoding->grid.storage) : std::min<size_t>(size_of(x.dtype), 4);
    const int64_t bytes = view.inner * static_cast<int64_t>(size);
    if (bytes == 8 || bytes == 16 || bytes == 32) return gather_longer_rows(lowering, node, view);
  }
  if (is_float(x.dtype) && !x.encoding && op.axis == x.rank() - 2 && view.outer > 1 &&
      !lowering.graph().is_constant(node.inputs[1]) && lowering.avoids(passes::Fault::kGatherFromMatrices))
    return gather_with_axis_behind(lowering, node, view);
  constexpr int64_t kMostPicksFromOddRows = 256;
  const bool has_odd_rows = view.inner == 1 && view.outer > 1 && view.size % 2 == 1;
  if (x.encoding && x.encoding->grid.bits() <= 8 && has_odd_rows &&
      element_count(lowering.graph().type(node.inputs[1]).shape) > kMostPicksFromOddRows &&
      lowering.avoids(passes::Fault::kGatherFromOddRows))
    qnn::refuse("the NPU's 8-bit gather is wrong with so many indices into rows of odd length");
  TensorId table = lowering.tensor(node.inputs[0]);
  const TensorId positions = lowering.tensor(node.inputs[1]);
  if (x.encoding && x.encoding->axis) {
    // The table stays in its narrow form in the binary, although this converts all of it.
    const TensorId converted = lowering.temporary({x.dtype, x.shape, lowering.graph().type(node.outputs[0]).encoding});
    lowering.add("Convert", {table}, {converted});
    table = converted;
  }
  lowering.add("Gather", {table, positions}, {lowering.tensor(node.outputs[0])},
               {number_parameter("axis", op.axis, qnn::DataType::I32)});
}

}  // namespace hexcast::compiler
