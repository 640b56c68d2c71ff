#include <array>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/compiler/lowering.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using Parameters = std::vector<qnn::Parameter>;
using TensorId = Lowering::TensorId;

constexpr double kLargestHalf = 65504;

const std::map<const UnaryFunction*, std::string_view> kUnaryTypes = {
    {&kAbs, "ElementWiseAbs"},
    {&kAsin, "ElementWiseAsin"},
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
    {&kFloorDiv, "ElementWiseFloorDiv"},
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
    if (!kUnaryTypes.contains(op.function)) fail("the NPU has no {}", op.name());
    add(kUnaryTypes.at(op.function));
  }

  void operator()(const Binary& op) {
    if (op.function->on_reals == nullptr && x_.dtype != DType::Bool)
      fail("the NPU has no bitwise operations on integers");
    if (!kBinaryTypes.contains(op.function)) fail("the NPU has no {}", op.name());
    add(kBinaryTypes.at(op.function));
  }

  void operator()(const Clamp& op) {
    const double largest = y_.encoding ? std::numeric_limits<float>::max() : kLargestHalf;
    const auto bound = [&](const char* name, double value) {
      return real_parameter(name, std::clamp(value, -largest, largest));
    };
    op.is_relu() ? add("Relu") : add("ReluMinMax", {bound("min_value", op.min), bound("max_value", op.max)});
  }

  void operator()(const Where&) { add("ElementWiseSelect"); }

  void operator()(const Cast& op) {
    const auto on_npu = [](DType dtype) { return dtype == DType::I64 ? DType::I32 : dtype; };
    add(on_npu(x_.dtype) == on_npu(op.to) ? "Reshape" : "Cast");
  }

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

  void operator()(const Pad& op) {
    constexpr std::array<int64_t, 3> kSchemes = {0, 2, 3};
    Parameters parameters = {number_parameter("scheme", kSchemes.at(static_cast<size_t>(op.mode))),
                             padding_parameter(op.before, op.after)};
    if (op.mode == Pad::Mode::Constant && op.value != 0) fail("the NPU pads only with zeros");
    add("Pad", parameters);
  }

  void operator()(const Gather& op) {
    std::vector<TensorId> operands = inputs();
    if (x_.encoding && x_.encoding->axis) {
      // The table stays in its narrow form in the binary, although this converts all of it.
      const TensorId table = lowering_.temporary({x_.dtype, x_.shape, y_.encoding});
      lowering_.add("Convert", {std::exchange(operands[0], table)}, {table});
    }
    lowering_.add("Gather", operands, {output()}, {number_parameter("axis", op.axis, qnn::DataType::I32)});
  }

  void operator()(const GatherElements& op) { add("GatherElements", {number_parameter("axis", op.axis)}); }

  void operator()(const ScatterElements& op) {
    if (op.combine == ScatterElements::Combine::Min) fail("the NPU cannot scatter a minimum");
    add("ScatterElements",
        {number_parameter("axis", op.axis), number_parameter("reduction", static_cast<int64_t>(op.combine))});
  }

  void operator()(const Pool& op) {
    Parameters parameters = {list_parameter("filter_size", op.kernel), list_parameter("stride", op.stride),
                             padding_parameter(op.padding, op.padding),
                             number_parameter("rounding_mode", op.ceil_mode ? 1 : 0)};
    if (op.kind == Pool::Kind::Average) parameters.push_back(flag_parameter("count_pad_for_edges", op.count_padding));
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
    add("CumulativeSum",
        {number_parameter("axis", op.axis), flag_parameter("exclusive", false), flag_parameter("reverse", false)});
  }

  void operator()(const TopK& op) {
    lowering_.add("TopK", inputs(), {output(), lowering_.tensor(node_.outputs[1])},
                  {number_parameter("k", op.k), flag_parameter("largest", op.largest)});
  }

  void operator()(const Softmax& op) {
    add(op.log ? "LogSoftmax" : "Softmax", {number_parameter("axis", x_.rank() - 1)});
  }
  void operator()(const LayerNorm& op) { add_norm("LayerNorm", op.epsilon); }
  void operator()(const RmsNorm& op) { add_norm("RmsNorm", op.epsilon); }
  void operator()(const Conv&) { lower_product(lowering_, node_); }
  void operator()(const MatMul&) { lower_product(lowering_, node_); }

 private:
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

  void add_norm(std::string_view type, double epsilon) {
    add(type, {real_parameter("epsilon", epsilon), list_parameter("axes", {x_.rank() - 1})});
  }

  Lowering& lowering_;
  const Node& node_;
  const Type& x_;
  const Type& y_;
};

}  // namespace

void lower_op(Lowering& lowering, const Node& node) { std::visit(OpLowerer(lowering, node), node.op); }

}  // namespace hexcast::compiler
