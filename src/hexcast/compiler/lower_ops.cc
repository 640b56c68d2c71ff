#include <array>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/passes/masks.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using Parameters = std::vector<qnn::Parameter>;
using TensorId = Lowering::TensorId;

const std::map<const UnaryFunction*, std::string_view> kUnaryTypes = {
    {&kAbs, "ElementWiseAbs"},

    {&kAtan, "ElementWiseAtan"},
    {&kCeil, "ElementWiseCeil"},
    {&kCos, "ElementWiseCos"},
    {&kElu, "Elu"},
    {&kExp, "ElementWiseExp"},
    {&kFloor, "ElementWiseFloor"},
    // The two GELUs differ by less than the NPU's own error.
    {&kGelu, "Gelu"},
    {&kGeluTanh, "Gelu"},
    {&kHardSwish, "HardSwish"},
    {&kLog, "ElementWiseLog"},
    {&kNeg, "ElementWiseNeg"},
    {&kNot, "ElementWiseNot"},
    {&kRound, "ElementWiseRound"},
    {&kRsqrt, "ElementWiseRsqrt"},
    {&kSigmoid, "Sigmoid"},
    {&kSign, "ElementWiseSign"},
    {&kSin, "ElementWiseSin"},
    {&kSqrt, "ElementWiseSquareRoot"},
    {&kTanh, "Tanh"},
};

const std::map<const BinaryFunction*, std::string_view> kBinaryTypes = {
    {&kAdd, "ElementWiseAdd"},
    {&kSub, "ElementWiseSubtract"},
    {&kMul, "ElementWiseMultiply"},
    {&kDiv, "ElementWiseDivide"},

    {&kPow, "ElementWisePower"},
    {&kMax, "ElementWiseMaximum"},
    {&kMin, "ElementWiseMinimum"},
    {&kPrelu, "Prelu"},
    {&kAnd, "ElementWiseAnd"},
    {&kOr, "ElementWiseOr"},
    {&kXor, "ElementWiseXor"},
    {&kEqual, "ElementWiseEqual"},
    {&kNotEqual, "ElementWiseNotEqual"},
    {&kLess, "ElementWiseLess"},
    {&kLessEqual, "ElementWiseLessEqual"},
    {&kGreater, "ElementWiseGreater"},
    {&kGreaterEqual, "ElementWiseGreaterEqual"},
};

class OpLowerer {
 public:
  OpLowerer(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        node_(node),
        x_(lowering.graph().type(node.inputs[0])),
        y_(lowering.graph().type(node.outputs[0])) {}

  void operator()(const Unary& op) {
    if (op.function == &kHardSigmoid) {
      constexpr int64_t kHardSigmoidCode = 2;
      add("ElementWiseNeuron", {number_parameter("operation", kHardSigmoidCode), real_parameter("alpha", 1.0 / 6),
                                real_parameter("beta", 0.5)});
      return;
    }
    if (op.function == &kSigmoid && !x_.encoding && comes_from_rank_5())
      fail("the NPU cannot compile an fp16 sigmoid of a volume");
    if (op.function == &kLog && has_bits(16)) fail("the NPU's 16-bit logarithm is wrong near zero");
    if (op.function == &kSign && has_bits(8)) fail("the NPU's 8-bit sign is wrong near zero");
    if (!kUnaryTypes.contains(op.function)) fail("the NPU has no {}", op.name());
    // Fused into the product before them, these lose 10 to 25 dB. A clamp takes that one place instead.
    const std::array fusable = {&kGelu, &kGeluTanh, &kSigmoid, &kTanh};
    const bool needs_clamp = !x_.encoding && std::ranges::count(fusable, op.function) > 0;
    const TensorId x = needs_clamp ? clamped_to_fp16(node_.inputs[0]) : inputs()[0];
    lowering_.add(kUnaryTypes.at(op.function), {x}, {output()});
  }

  void operator()(const Binary& op) {
    if (op.function->on_reals == nullptr && x_.dtype != DType::Bool)
      fail("the NPU has no bitwise operations on integers");
    if (op.function == &kFloorDiv && !is_float(x_.dtype)) return lower_floor_divide(lowering_, node_);

    if (op.function->gives_bool && x_.dtype == DType::F32 && !x_.encoding) return compare_floats(op);
    if (op.function == &kPrelu && has_bits(16)) require_slope_by_channel();
    if (!kBinaryTypes.contains(op.function)) fail("the NPU has no {}", op.name());
    add(kBinaryTypes.at(op.function));
  }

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

  void operator()(const Clamp& op) {
    if (y_.encoding && !op.is_relu() && clamp_within_encoding(op)) return;
    const double largest = y_.encoding ? std::numeric_limits<float>::max() : kLargestHalf;
    const auto bound = [&](const char* name, double value) {
      return real_parameter(name, std::clamp(value, -largest, largest));
    };
    op.is_relu() ? add("Relu") : add("ReluMinMax", {bound("min_value", op.min), bound("max_value", op.max)});
  }

  void operator()(const Where&) { add("ElementWiseSelect"); }

  void operator()(const Cast&) { lower_cast(lowering_, node_); }

  void operator()(const Requantize&) {
    if (x_.encoding && y_.encoding) return add("Convert");
    add(y_.encoding ? "Quantize" : "Dequantize");
  }

  void operator()(const Reshape&) { add("Reshape"); }
  void operator()(const Transpose& op) { add("Transpose", {list_parameter("perm", op.order)}); }
  void operator()(const Tile& op) { add("Tile", {list_parameter("multiples", op.repeats)}); }
  void operator()(const Concat& op) { add("Concat", {number_parameter("axis", op.axis)}); }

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
      fail("the NPU scatters only by replacing, and this is too large to rewrite");
    add("ScatterElements", {number_parameter("axis", op.axis)});
  }

  void operator()(const Pool& op) {
    // The NPU's ceil mode keeps a last window that PyTorch drops, so more padding stands in for it.
    Ints after;
    for (size_t axis = 0; axis < op.kernel.size(); ++axis) {
      const int64_t reach = (y_.shape[axis + 1] - 1) * op.stride[axis] + op.kernel[axis] - op.padding[axis];
      after.push_back(std::max<int64_t>(reach - x_.shape[axis + 1], 0));
    }
    Parameters parameters = {list_parameter("filter_size", op.kernel), list_parameter("stride", op.stride),
                             padding_parameter(op.padding, after)};
    // The compiler merges a pad that comes before into the pool, and its zeros must still count.
    if (op.kind == Pool::Kind::Average) parameters.push_back(flag_parameter("count_pad_for_edges", true));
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

  void operator()(const GridSample& op) {
    if (op.mode == GridSample::Mode::Cubic) fail("the NPU has no bicubic grid sampling");
    add("GridSample",
        {flag_parameter("align_corners", op.align_corners), number_parameter("mode", static_cast<int64_t>(op.mode)),
         number_parameter("padding_mode", static_cast<int64_t>(op.outside))});
  }

  void operator()(const Reduce& op) {
    constexpr std::array kTypes = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    add(kTypes.at(static_cast<size_t>(op.kind)), {list_parameter("axes", op.axes), flag_parameter("keep_dims", true)});
  }

  void operator()(const ArgReduce& op) {
    add(op.largest ? "Argmax" : "Argmin", {number_parameter("axis", op.axis), flag_parameter("keep_dims", true)});
  }

  void operator()(const CumSum& op) {
    if (has_bits(8)) fail("the NPU's 8-bit cumulative sum is wrong");
    add("CumulativeSum",
        {number_parameter("axis", op.axis), flag_parameter("exclusive", false), flag_parameter("reverse", false)});
  }

  void operator()(const TopK& op) {
    lowering_.add("TopK", inputs(), {output(), lowering_.tensor(node_.outputs[1])},
                  {number_parameter("k", op.k), flag_parameter("largest", op.largest)});
  }

  void operator()(const Softmax& op) {
    const int64_t last = x_.rank() - 1;
    TensorId x = inputs()[0];
    if (!x_.encoding) {
      // In fp16, the NPU's softmax loses 25 dB on scores near 100, unless their maximum is taken off first.
      const TensorId largest = lowering_.temporary({x_.dtype, with_item(x_.shape, last, 1)});
      lowering_.add("ReduceMax", {x}, {largest}, {list_parameter("axes", {last}), flag_parameter("keep_dims", true)});
      const TensorId lowered = lowering_.temporary(x_);
      lowering_.add("ElementWiseSubtract", {std::exchange(x, lowered), largest}, {lowered});
    }
    lowering_.add(op.log ? "LogSoftmax" : "Softmax", {x}, {output()}, {number_parameter("axis", last)});
  }

  void operator()(const LayerNorm& op) { add("LayerNorm", norm_parameters(x_, op.epsilon)); }

  void operator()(const RmsNorm& op) {
    if (x_.rank() < 4 || x_.shape[0] == 1) return add("RmsNorm", norm_parameters(x_, op.epsilon));
    // At rank 4, the NPU is wrong on a batch of more than one.
    const Type rows = {y_.dtype, {element_count(x_.shape, 0, x_.rank() - 1), x_.shape.back()}, y_.encoding};
    std::vector<TensorId> operands = inputs();
    operands[0] = lowering_.reshaped(operands[0], {x_.dtype, rows.shape, x_.encoding});
    const TensorId normed = lowering_.temporary(rows);
    lowering_.add("RmsNorm", operands, {normed}, norm_parameters(rows, op.epsilon));
    lowering_.add("Reshape", {normed}, {output()});
  }

  void operator()(const Conv&) { lower_product(lowering_, node_); }
  void operator()(const MatMul&) { lower_product(lowering_, node_); }

 private:
  bool has_bits(int bits) const { return x_.encoding && x_.encoding->grid.bits() == bits; }

  bool comes_from_rank_5() const {
    const Node* producer = lowering_.uses().producer(node_.inputs[0]);
    return producer != nullptr && producer->as<Reshape>() != nullptr &&
           lowering_.graph().type(producer->inputs[0]).rank() == 5;
  }

  TensorId clamped_to_fp16(ValueId id) {
    const TensorId given = lowering_.tensor(id);
    const TensorId clamped = lowering_.temporary(lowering_.graph().type(id));
    lowering_.add("ReluMinMax", {given}, {clamped},
                  {real_parameter("min_value", -kLargestHalf), real_parameter("max_value", kLargestHalf)});
    return clamped;
  }

  /// Whether the values are those of a graph input, however they were moved.
  bool comes_from_input(ValueId id) const {
    const Node* producer = lowering_.uses().producer(id);
    if (producer == nullptr) return !lowering_.graph().is_constant(id);
    return flow_of(producer->op) == Flow::Moves && comes_from_input(producer->inputs[0]);
  }

  /// The NPU gives every float32 input beyond fp16 one code, which counts as huge in sums, and as NaN in comparisons.
  void compare_floats(const Binary& op) {
    std::vector<TensorId> operands = inputs();
    const bool is_special = passes::tests_for_special_values(lowering_.graph(), node_, static_cast<float>(kInfinity));
    const bool is_equality = op.function == &kEqual || op.function == &kNotEqual;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!comes_from_input(node_.inputs[i])) continue;
      if (is_special && is_equality) fail("the NPU cannot tell an infinite input from NaN");
      if (!is_special) operands[i] = clamped_to_fp16(node_.inputs[i]);
    }
    lowering_.add(kBinaryTypes.at(op.function), operands, {output()});
  }

  void require_slope_by_channel() const {
    const Shape& slope = lowering_.graph().type(node_.inputs[1]).shape;
    if (!lowering_.graph().is_constant(node_.inputs[1]) || (!slope.empty() && element_count(slope) != slope.back())) {
      fail("the NPU's 16-bit PReLU needs a constant slope for each channel");
    }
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
