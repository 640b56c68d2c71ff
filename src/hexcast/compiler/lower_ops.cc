#include <array>
#include <utility>

#include "hexcast/compiler/operand.h"
#include "hexcast/compiler/stable_forms.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using Parameters = std::vector<qnn::Parameter>;
using passes::Fault;
using TensorId = Lowering::TensorId;

/// The exponentials of fp16 scores whose maximum is 0, and each row's sum of them times `shrinking`.
struct Exponentials {
  explicit Exponentials(const Operand& scores)
      : shrinking(shrinking_for_sum(scores.type.shape.back())),
        terms(emit("ElementWiseExp", {clamped(scores, kNegligibleScore, 0)})),
        sums(reduce_rows("ReduceSum", shrinking < 1 ? terms * number_like(terms, shrinking) : terms)) {}

  static constexpr double kNegligibleScore = -32;
  double shrinking;
  Operand terms;
  Operand sums;
};

Operand log_sum_exp(const Operand& scores) {
  const Exponentials exponentials(scores);
  const Operand logarithm = emit("ElementWiseLog", {exponentials.sums});
  return exponentials.shrinking < 1 ? logarithm - number_like(scores, std::log(exponentials.shrinking)) : logarithm;
}

Operand spelled_softmax(const Operand& scores) {
  const Exponentials exponentials(scores);
  // A quarter of the sum is within the range of divisors that the NPU handles.
  const Operand shares = exponentials.terms / (exponentials.sums * number_like(scores, 0.25));
  return shares * number_like(scores, exponentials.shrinking / 4);
}

class OpLowerer {
 public:
  OpLowerer(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        node_(node),
        x_(lowering.graph().type(node.inputs[0])),
        y_(lowering.graph().type(node.outputs[0])) {}

  void operator()(const Unary&) { lower_unary(lowering_, node_); }
  void operator()(const Binary&) { lower_binary(lowering_, node_); }

  /// A quantized ReluMinMax ignores its bounds, and only saturates at the ends of its encoding.
  bool clamp_within_encoding(const Clamp& op) {
    const Encoding& encoding = *y_.encoding;
    std::vector<std::pair<std::string_view, double>> limits;
    if (encoding.lowest() < op.min - encoding.scale() / 2) limits.emplace_back("ElementWiseMaximum", op.min);
    if (encoding.highest() > op.max + encoding.scale() / 2) limits.emplace_back("ElementWiseMinimum", op.max);
    TensorId x = inputs()[0];
    for (size_t i = 0; i < limits.size(); ++i) {
      const Tensor bound = quantize(Tensor::full(DType::F32, {1}, limits[i].second), encoding);
      const TensorId y = i + 1 == limits.size() ? output() : lowering_.temporary(y_);
      lowering_.add(limits[i].first, {x, lowering_.constant({"bound", {DType::F32, {1}, encoding}, bound})}, {y});
      x = y;
    }
    return !limits.empty();
  }

  /// Qualcomm's compiler fuses a 16-bit PReLU into the convolution before it, but not a ReLU whose encoding has
  /// negative values.
  bool is_faster_as_prelu() const {
    const Node* source = lowering_.uses().producer(node_.inputs[0]);
    return y_.encoding && y_.encoding->grid == kUnsigned16 && y_.encoding->zero_point() > 0 &&
           x_.encoding == y_.encoding && y_.rank() == 4 && source != nullptr && source->as<Conv>() != nullptr;
  }

  void add_relu_as_prelu() {
    const Shape channels = {y_.shape.back()};
    const Encoding encoding = fit_range({0, 1}, kUnsigned16);
    const TensorId slopes =
        lowering_.constant({"slopes", {DType::F32, channels, encoding}, Tensor::full(DType::U16, channels, 0)});
    lowering_.add("Prelu", {inputs()[0], slopes}, {output()});
  }

  void operator()(const Clamp& op) {
    if (y_.encoding && x_.encoding->scale() > 0x1p14 * y_.encoding->scale() && lowering_.avoids(Fault::kClampRescaling))
      qnn::refuse("the NPU's clamp overflows into so fine an encoding");
    if (y_.encoding && !op.is_relu() && lowering_.avoids(Fault::kClampIgnoresBounds) && clamp_within_encoding(op))
      return;
    if (op.is_relu()) return is_faster_as_prelu() ? add_relu_as_prelu() : add("Relu");
    const double largest = y_.encoding ? std::numeric_limits<float>::max() : kLargestHalf;
    const double min = std::clamp(op.min, -largest, largest);
    const double max = std::clamp(op.max, -largest, largest);
    if (!y_.encoding) return store(clamped(operand_of(lowering_, node_.inputs[0]), min, max), node_.outputs[0]);
    add("ReluMinMax", {real_parameter("min_value", min), real_parameter("max_value", max)});
  }

  void operator()(const Where&) { add("ElementWiseSelect"); }
  void operator()(const Cast&) { lower_cast(lowering_, node_); }

  void operator()(const Requantize&) { lower_requantize(lowering_, node_); }
  void operator()(const Reshape&) { add("Reshape"); }
  void operator()(const Transpose& op) { lower_transpose(lowering_, op, node_); }
  void operator()(const Tile& op) { add("Tile", {list_parameter("multiples", op.repeats)}); }
  void operator()(const Concat& op) { lower_concat(lowering_, op, node_); }

  void operator()(const Slice& op) {
    Ints ranges;
    for (size_t axis = 0; axis < op.begin.size(); ++axis) {
      const int64_t last = op.begin[axis] + (op.size[axis] - 1) * op.step[axis];
      ranges = joined(ranges, {op.begin[axis], last + (op.step[axis] > 0 ? 1 : -1), op.step[axis]});
    }
    add("StridedSlice", {list_parameter("ranges", ranges, 3, qnn::DataType::I32)});
  }

  void operator()(const Pad& op) { lower_pad(lowering_, op, node_); }
  void operator()(const Gather& op) { lower_gather(lowering_, op, node_); }

  void operator()(const GatherElements& op) { add("GatherElements", {number_parameter("axis", op.axis)}); }

  void operator()(const ScatterElements& op) {
    if (op.combine != ScatterElements::Combine::Replace)
      qnn::refuse("the NPU scatters only by replacing, and this is too large to rewrite");
    add("ScatterElements", {number_parameter("axis", op.axis)});
  }

  void operator()(const Pool& op) {
    if (op.kind == Pool::Kind::Average) require_short_sum(element_count(op.kernel));
    // The NPU's ceil mode keeps a last window that PyTorch drops, so extra padding replaces ceil mode.
    Ints after;
    for (size_t axis = 0; axis < op.kernel.size(); ++axis) {
      const int64_t reach = (y_.shape[axis + 1] - 1) * op.stride[axis] + op.kernel[axis] - op.padding[axis];
      after.push_back(std::max<int64_t>(reach - x_.shape[axis + 1], 0));
    }
    Parameters parameters = {list_parameter("filter_size", op.kernel), list_parameter("stride", op.stride),
                             padding_parameter(op.padding, after)};
    // Qualcomm's compiler merges a preceding pad into the pool, and the pad's zeros must still count in the average.
    if (op.kind == Pool::Kind::Average)
      parameters.push_back(
          flag_parameter("count_pad_for_edges", op.count_padding || op.padding == Ints(op.padding.size(), 0)));
    add(format("Pool{}{}d", op.kind == Pool::Kind::Max ? "Max" : "Avg", op.kernel.size()), parameters);
  }

  void operator()(const Resize& op) {
    const bool is_linear = op.mode == Resize::Mode::Linear;
    add(is_linear ? "ResizeBilinear" : "ResizeNearestNeighbor",
        {flag_parameter("align_corners", op.align_corners),
         flag_parameter("half_pixel_centers", is_linear && !op.align_corners)});
  }

  void operator()(const DepthToSpace& op) { add_shuffle("DepthToSpace", op.block); }
  void operator()(const SpaceToDepth& op) { add_shuffle("SpaceToDepth", op.block); }

  void operator()(const ChannelShuffle& op) {
    add("ChannelShuffle", {number_parameter("num_groups", op.groups), number_parameter("axis", x_.rank() - 1)});
  }

  void operator()(const GridSample& op) {
    if (op.mode == GridSample::Mode::Cubic) qnn::refuse("the NPU has no bicubic grid sampling");
    const bool is_thin = x_.shape[1] == 1 || x_.shape[2] == 1;
    const bool has_16_bits = x_.encoding && x_.encoding->grid.bits() > 8;
    if (is_thin && has_16_bits && op.align_corners && lowering_.avoids(Fault::kThinGridSample))
      qnn::refuse("the NPU's 16-bit grid sampling is wrong on an image that is one pixel high or wide");
    add("GridSample",
        {flag_parameter("align_corners", op.align_corners), number_parameter("mode", static_cast<int64_t>(op.mode)),
         number_parameter("padding_mode", static_cast<int64_t>(op.outside))});
  }

  void operator()(const Reduce& op) {
    constexpr std::array kTypes = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    const std::string_view type = kTypes.at(static_cast<size_t>(op.kind));
    const Parameters parameters = {list_parameter("axes", op.axes), flag_parameter("keep_dims", true)};
    if (op.flow() == Flow::Moves) return add(type, parameters);
    const int64_t count = element_count(permuted(x_.shape, op.axes));
    require_short_sum(count);
    if (x_.encoding && y_.encoding && y_.encoding->grid.bits() == 16) {
      constexpr double kCoarsestSum = 32768;
      const double coarsening = y_.encoding->scale() / x_.encoding->scale();
      if (op.kind == Reduce::Kind::Sum && coarsening > kCoarsestSum && lowering_.avoids(Fault::kCoarseSum))
        qnn::refuse("the NPU's 16-bit sum saturates in so coarse an encoding");
      constexpr int64_t kLeastPixels = 196;
      const bool is_of_image = x_.rank() == 4 && op.axes == Ints{1, 2} && count >= kLeastPixels;
      if (op.kind == Reduce::Kind::Mean && is_of_image && coarsening * static_cast<double>(count) <= kCoarsestSum)
        return add_mean_as_sum(count, parameters);
    }
    add_sum(type, parameters);
  }

  void operator()(const ArgReduce& op) {
    add(op.largest ? "Argmax" : "Argmin", {number_parameter("axis", op.axis), flag_parameter("keep_dims", true)});
  }

  void operator()(const CumSum& op) {
    if (x_.encoding && lowering_.avoids(Fault::kCumSum))
      qnn::refuse("the NPU's quantized cumulative sum rounds at every step");
    add_sum("CumulativeSum",
            {number_parameter("axis", op.axis), flag_parameter("exclusive", false), flag_parameter("reverse", false)});
  }

  void operator()(const TopK& op) {
    if (x_.shape.back() > kLongestIndexAxis && lowering_.avoids(Fault::kLongIndexAxis))
      qnn::refuse("the NPU's top-k has 16-bit indices, and this one keeps too many elements to search in chunks");
    lowering_.add("TopK", inputs(), {output(), lowering_.tensor(node_.outputs[1])},
                  {number_parameter("k", op.k), flag_parameter("largest", op.largest)});
  }

  void operator()(const Softmax& op) {
    if (!op.log) require_short_sum(x_.shape.back());
    if (op.log && y_.encoding && passes::reach_of(*y_.encoding) > 16384 && lowering_.avoids(Fault::kWideFunctionInput))
      qnn::refuse("the NPU's quantized log_softmax is wrong on so wide a range");
    if (op.log && x_.encoding && x_.shape.back() % 64 == 1 && lowering_.avoids(Fault::kQuantizedLogSoftmax))
      qnn::refuse("the NPU's quantized log_softmax is wrong on 64 n + 1 scores");
    Operand x = operand_of(lowering_, node_.inputs[0]);
    if (!x_.encoding && lowering_.avoids(Fault::kSoftmaxOffset)) x = x - reduce_rows("ReduceMax", x);
    if (!x_.encoding && op.log && lowering_.avoids(Fault::kFp16LogSoftmax))
      return store(x - log_sum_exp(x), node_.outputs[0]);
    if (!x_.encoding && !op.log && x_.shape.back() > 65536 && lowering_.avoids(Fault::kLongSoftmax))
      return store(spelled_softmax(x), node_.outputs[0]);
    store(emit(op.log ? "LogSoftmax" : "Softmax", {x}, y_, {number_parameter("axis", x_.rank() - 1)}),
          node_.outputs[0]);
  }

  void operator()(const LayerNorm& op) {
    require_short_sum(x_.shape.back());
    add("LayerNorm", norm_parameters(x_, op.epsilon));
  }

  void operator()(const GroupNorm& op) {
    if (x_.encoding && x_.shape.back() > 1024 && lowering_.avoids(Fault::kWideGroupNorm))
      qnn::refuse("the NPU's quantized group norm is wrong on so many channels");
    add("GroupNorm", {real_parameter("epsilon", op.epsilon), number_parameter("group", op.groups)});
  }

  void operator()(const RmsNorm& op) {
    const int64_t width = x_.shape.back();
    require_short_sum(width);
    const bool is_bad_width = width == 1 || (width > 1024 && width % 32 != 0);
    if (x_.encoding && is_bad_width && lowering_.avoids(Fault::kRmsNormWidth))
      qnn::refuse("the NPU's quantized RMS norm does not compile at this width");
    if (x_.rank() < 4 || !lowering_.avoids(Fault::kRmsNormOfRank4))
      return add("RmsNorm", norm_parameters(x_, op.epsilon));
    const Type rows = {y_.dtype, {element_count(x_.shape, 0, x_.rank() - 1), x_.shape.back()}, y_.encoding};
    std::vector<TensorId> operands = inputs();
    operands[0] = lowering_.reshaped(operands[0], {x_.dtype, rows.shape, x_.encoding});
    const TensorId normed = lowering_.temporary(rows);
    lowering_.add("RmsNorm", operands, {normed}, norm_parameters(rows, op.epsilon));
    lowering_.add("Reshape", {normed}, {output()});
  }

  void operator()(const Conv&) { lower_matmul_or_conv(lowering_, node_); }
  void operator()(const MatMul&) { lower_matmul_or_conv(lowering_, node_); }

 private:
  /// The NPU sums an image much faster than it averages it. On a grid `count` times as coarse, the sum has the very
  /// levels of the mean.
  void add_mean_as_sum(int64_t count, const Parameters& parameters) {
    Type total = y_;
    total.encoding->scales[0] *= static_cast<float>(count);
    const Operand sum = emit("ReduceSum", {operand_of(lowering_, node_.inputs[0])}, total, parameters);
    const double share = 1 / static_cast<double>(count);
    constexpr double kLevelOfShare = 128;
    Operand factor = sum;
    factor.type.encoding = {y_.encoding->grid, {static_cast<float>(share / kLevelOfShare)}, {0}};
    store(emit("ElementWiseMultiply", {sum, number_like(factor, share)}, y_), node_.outputs[0]);
  }

  void require_short_sum(int64_t count) const {
    constexpr int64_t kLongestSum = 32768;
    if (x_.encoding && count > kLongestSum && lowering_.avoids(Fault::kLongQuantizedSum))
      qnn::refuse("the NPU's quantized sums overflow on so many elements");
  }

  void add_sum(std::string_view type, const Parameters& parameters) {
    const Node* producer = lowering_.uses().producer(node_.inputs[0]);
    const bool counts_booleans = producer != nullptr &&
                                 lowering_.graph().type(producer->inputs[0]).dtype == DType::Bool &&
                                 producer->as<Cast>() != nullptr;
    if (size_of(x_.dtype) == 1 || is_float(x_.dtype) || counts_booleans || !lowering_.avoids(Fault::kLargeIntegerSum))
      return add(type, parameters);
    const Operand x = operand_of(lowering_, node_.inputs[0]);
    const Operand base = number_like(x, 256);
    // Multiples of 256 are exact in float32 throughout the range of int32.
    const Operand high = x / base * base;
    const Operand low_sums = emit(type, {x - high}, y_, parameters);
    store(emit(type, {high}, y_, parameters) + low_sums, node_.outputs[0]);
  }

  std::vector<TensorId> inputs() {
    std::vector<TensorId> tensors;
    for (const ValueId id : node_.inputs) tensors.push_back(lowering_.tensor(id));
    return tensors;
  }

  TensorId output() { return lowering_.tensor(node_.outputs[0]); }

  void add(std::string_view type, Parameters parameters = {}) {
    const std::vector<TensorId> operands = inputs();
    lowering_.add(type, operands, {output()}, std::move(parameters));
  }

  void add_shuffle(std::string_view type, int64_t block) {
    constexpr int64_t kChannelsOutermost = 1;
    add(type, {list_parameter("block_size", {block, block}), number_parameter("mode", kChannelsOutermost)});
  }

  static Parameters norm_parameters(const Type& x, double epsilon) {
    return {real_parameter("epsilon", epsilon), list_parameter("axes", {x.rank() - 1})};
  }

  Lowering& lowering_;
  const Node& node_;
  const Type& x_;
  const Type& y_;
};

}  // namespace

void lower_op(Lowering& lowering, const Node& node) { std::visit(OpLowerer(lowering, node), node.op); }

}  // namespace hexcast::compiler
