// Lowers a change of encoding, also from or to floats.

#include "hexcast/compiler/operand.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

/// The NPU quantizes an input row by row, so the short rows of a feature map leave most of each vector unused.
bool is_narrow_feature_map(const Lowering& lowering, const Node& node) {
  constexpr int64_t kFewestChannels = 32;
  constexpr int64_t kLongestRow = 28;
  const Shape& shape = lowering.graph().type(node.inputs[0]).shape;
  const auto makes_channels_last = [](const Node* reader) { return reader->op == Op(Transpose{{0, 2, 3, 1}}); };
  return lowering.uses().producer(node.inputs[0]) == nullptr && shape.size() == 4 && shape[0] == 1 &&
         shape[1] >= kFewestChannels && shape[2] % 2 == 0 && shape[3] <= kLongestRow &&
         std::ranges::all_of(lowering.uses().readers(node.outputs[0]), makes_channels_last);
}

/// The NPU reshapes floats in fp16. That adds no error only before an 8-bit encoding that lies well within fp16's
/// range.
bool is_coarser_than_fp16(const Encoding& encoding) {
  return encoding.grid.bits() <= 8 && encoding.scale() > 1e-3 && encoding.scale() < 100;
}

}  // namespace

void lower_requantize(Lowering& lowering, const Node& node) {
  const Operand x = operand_of(lowering, node.inputs[0]);
  const Type& y = lowering.graph().type(node.outputs[0]);
  const bool quantizes = !x.type.encoding && y.encoding;
  if (quantizes && is_coarser_than_fp16(*y.encoding) && is_narrow_feature_map(lowering, node)) {
    const Shape in_pairs = {1, y.shape[1], y.shape[2] / 2, 2 * y.shape[3]};
    const Operand levels = emit("Quantize", {with_shape(x, in_pairs)}, {y.dtype, in_pairs, y.encoding});
    return store(with_shape(levels, y.shape), node.outputs[0]);
  }
  if (const Shape* view = lowering.view_of(node.outputs[0]))
    return lowering.add("Dequantize", {with_shape(x, *view).id}, {lowering.tensor(node.outputs[0])});
  const char* operation = x.type.encoding ? "Convert" : "Quantize";
  lowering.add(y.encoding ? operation : "Dequantize", {x.id}, {lowering.tensor(node.outputs[0])}, {});
}

}  // namespace hexcast::compiler
