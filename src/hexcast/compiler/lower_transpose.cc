// Lowers a transpose. Those of an image with few channels have faster forms than the NPU's general one.

#include "hexcast/compiler/operand.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

/// The NPU's space to depth is used for an image that is at least this many blocks high and wide.
constexpr int64_t kFewestBlocks = 16;

Operand transposed(const Operand& x, const Ints& order) {
  return emit("Transpose", {x}, {x.type.dtype, permuted(x.type.shape, order), x.type.encoding},
              {list_parameter("perm", order)});
}

/// Whether the transpose joins two rows of an image whose pixels are in pairs already.
bool is_space_to_depth(const Transpose& op, const Type& x) {
  constexpr int64_t kMostChannels = 4;
  return op.order == Ints{0, 2, 1, 3} && x.dtype == DType::F32 && x.shape[1] == 2 && x.shape[3] % 2 == 0 &&
         x.shape[3] <= 2 * kMostChannels && std::min(x.shape[0], x.shape[2]) >= kFewestBlocks;
}

Operand as_space_to_depth(const Operand& x) {
  const Shape& shape = x.type.shape;
  const Operand image = with_shape(x, {1, 2 * shape[0], 2 * shape[2], shape[3] / 2});
  return emit("SpaceToDepth", {image}, {x.type.dtype, {1, shape[0], shape[2], 2 * shape[3]}, x.type.encoding},
              {list_parameter("block_size", {2, 2})});
}

/// Whether the transpose spreads the rows of each square block of an RGB image.
bool is_depth_to_space(const Transpose& op, const Type& x) {
  return op.order == Ints{0, 2, 1, 3} && x.encoding && x.shape[2] > 1 && x.shape[3] == 3 * x.shape[2] &&
         std::min(x.shape[0], x.shape[1]) >= kFewestBlocks;
}

Operand as_depth_to_space(const Operand& x) {
  const Shape& shape = x.type.shape;
  const int64_t block = shape[2];
  const Operand image = with_shape(x, {1, shape[0], shape[1], block * shape[3]});
  return emit("DepthToSpace", {image}, {x.type.dtype, {1, block * shape[0], block * shape[1], 3}, x.type.encoding},
              {list_parameter("block_size", {block, block})});
}

/// Qualcomm's compiler has a fast way to make a large input channels-last. A smaller one goes faster as a matrix.
bool is_faster_as_matrix(const Lowering& lowering, const Transpose& op, const Node& node) {
  const Type& x = lowering.graph().type(node.inputs[0]);
  const Node* source = lowering.uses().producer(node.inputs[0]);
  const bool is_input = source != nullptr && source->as<Requantize>() != nullptr &&
                        lowering.uses().producer(source->inputs[0]) == nullptr;
  if (!is_input || !x.encoding || op.order != Ints{0, 2, 3, 1} || x.shape[0] != 1 || x.shape[1] != 3) return false;

  constexpr int64_t kFewestBytesOfLargeInput = 160'000;
  const int64_t bytes = element_count(x.shape) * static_cast<int64_t>(size_of(x.encoding->grid.storage));
  if (bytes >= kFewestBytesOfLargeInput) return false;
  if (x.encoding->grid.bits() <= 8) return bytes >= kFewestBytesOfLargeInput / 3;
  const auto takes_each_pixel = [](const Node* reader) {
    return reader->as<Conv>() != nullptr && reader->as<Conv>()->stride == Ints{1, 1};
  };
  return bytes >= kFewestBytesOfLargeInput / 8 &&
         std::ranges::all_of(lowering.uses().readers(node.outputs[0]), takes_each_pixel);
}

/// Whether the transpose makes an image of few channels channels-last, and swaps its rows and columns too. In one step,
/// the compiler's estimate is up to 15 times higher.
bool is_turned_image(const Transpose& op, const Type& x) {
  constexpr int64_t kMostChannels = 4;
  constexpr int64_t kShortestSide = 64;
  return op.order == Ints{0, 3, 2, 1} && x.dtype == DType::F32 && x.shape[0] == 1 && x.shape[1] <= kMostChannels &&
         std::min(x.shape[2], x.shape[3]) >= kShortestSide;
}

Operand channels_last_as_matrix(const Operand& x) {
  const Shape& shape = x.type.shape;
  return with_shape(transposed(with_shape(x, {shape[1], shape[2] * shape[3]}), {1, 0}), permuted(shape, {0, 2, 3, 1}));
}

}  // namespace

void lower_transpose(Lowering& lowering, const Transpose& op, const Node& node) {
  const Operand x = operand_of(lowering, node.inputs[0]);
  const Type& y = lowering.graph().type(node.outputs[0]);
  const bool keeps_encoding = x.type.encoding == y.encoding;
  if (keeps_encoding && is_space_to_depth(op, x.type))
    return store(with_shape(as_space_to_depth(x), y.shape), node.outputs[0]);
  if (keeps_encoding && is_depth_to_space(op, x.type))
    return store(with_shape(as_depth_to_space(x), y.shape), node.outputs[0]);
  if (keeps_encoding && is_faster_as_matrix(lowering, op, node))
    return store(channels_last_as_matrix(x), node.outputs[0]);
  if (keeps_encoding && is_turned_image(op, x.type))
    return store(channels_last_as_matrix(transposed(x, {0, 1, 3, 2})), node.outputs[0]);
  lowering.add("Transpose", {x.id}, {lowering.tensor(node.outputs[0])}, {list_parameter("perm", op.order)});
}

}  // namespace hexcast::compiler
