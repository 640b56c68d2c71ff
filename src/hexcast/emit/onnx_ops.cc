#include "hexcast/emit/onnx_ops.h"

#include <array>

#include "hexcast/base/error.h"

namespace hexcast::emit {
namespace {

using namespace ir;
using onnx::Attribute;
using Names = OnnxSpeller::Names;

Attribute cast_target(DType dtype) { return Attribute::of("to", static_cast<int64_t>(onnx::element_type_of(dtype))); }
Attribute switched(std::string name, bool is_on) { return Attribute::of(std::move(name), int64_t{is_on ? 1 : 0}); }

/// Writes one op on channels-first tensors. The operands have the dtype `dtype`, but for conditions and indices.
class OnnxOp {
 public:
  OnnxOp(OnnxSpeller& speller, Names inputs, Types types, DType dtype)
      : speller_(speller), inputs_(std::move(inputs)), types_(std::move(types)), x_(inputs_[0]), dtype_(dtype) {}

  std::string operator()(const Unary& op) {
    if (op.function == &kRsqrt) return add("Reciprocal", {add("Sqrt", {x_})});
    if (op.function == &kNot)
      return dtype_ == DType::Bool ? add("Not", {x_}) : like_operands(add("Equal", {x_, number(0)}));
    if (op.function == &kGeluTanh) return add("Gelu", {x_}, {Attribute::of("approximate", "tanh")});
    if (op.function == &kHardSigmoid) return add("HardSigmoid", {x_}, {Attribute::of_real("alpha", 1.0 / 6)});
    if (op.function == &kHardSwish) return add("HardSwish", {x_});
    return add(capitalized(op.name()), {x_});
  }

  std::string operator()(const Binary& op) {
    static const std::map<const BinaryFunction*, std::string> names = {{&kMax, "Max"},
                                                                       {&kMin, "Min"},
                                                                       {&kPrelu, "PRelu"},
                                                                       {&kEqual, "Equal"},
                                                                       {&kLess, "Less"},
                                                                       {&kGreater, "Greater"},
                                                                       {&kLessEqual, "LessOrEqual"},
                                                                       {&kGreaterEqual, "GreaterOrEqual"},
                                                                       {&kAnd, "And"},
                                                                       {&kOr, "Or"},
                                                                       {&kXor, "Xor"}};
    if (op.function == &kNotEqual) return add("Not", {add("Equal", inputs_)});
    if (op.function == &kFloorDiv && is_float(dtype_)) return add("Floor", {add("Div", inputs_)});
    if (op.function == &kFloorDiv) return add("Div", {add("Sub", {x_, add("Mod", inputs_)}), inputs_[1]});
    if (!names.contains(op.function)) return add(capitalized(op.name()), inputs_);
    const bool is_bitwise = op.function->on_reals == nullptr && dtype_ != DType::Bool;
    return add((is_bitwise ? "Bitwise" : "") + names.at(op.function), inputs_);
  }

  std::string operator()(const Clamp& op) {
    // A bound that is left out would be the largest finite number, which changes an infinity.
    return op.is_relu() ? add("Relu", {x_}) : add("Clip", {x_, number(op.min), number(op.max)});
  }

  std::string operator()(const Where&) { return add("Where", inputs_); }
  std::string operator()(const Cast& op) { return add("Cast", {x_}, {cast_target(op.to)}); }
  std::string operator()(const Reshape& op) {
    return add("Reshape", {x_, list(op.shape)}, {switched("allowzero", true)});
  }
  std::string operator()(const Transpose& op) { return add("Transpose", {x_}, {Attribute::of("perm", op.order)}); }
  std::string operator()(const Tile& op) { return add("Tile", {x_, list(op.repeats)}); }
  std::string operator()(const Concat& op) { return add("Concat", inputs_, {Attribute::of("axis", op.axis)}); }
  std::string operator()(const Gather& op) { return add("Gather", inputs_, {Attribute::of("axis", op.axis)}); }
  std::string operator()(const GatherElements& op) {
    return add("GatherElements", inputs_, {Attribute::of("axis", op.axis)});
  }

  std::string operator()(const Slice& op) {
    Ints ends;
    for (size_t axis = 0; axis < op.size.size(); ++axis) {
      const int64_t end = op.begin[axis] + op.size[axis] * op.step[axis];
      ends.push_back(end < 0 ? INT64_MIN : end);
    }
    return add("Slice", {x_, list(op.begin), list(ends), list(sequence(0, std::ssize(ends))), list(op.step)});
  }

  std::string operator()(const Pad& op) {
    constexpr std::array kModes = {"constant", "reflect", "edge"};
    return add("Pad", {x_, list(joined(op.before, op.after)), number(op.value)},
               {Attribute::of("mode", kModes.at(static_cast<size_t>(op.mode)))});
  }

  std::string operator()(const ScatterElements& op) {
    constexpr std::array kReductions = {"none", "add", "mul", "max", "min"};
    return add(
        "ScatterElements", inputs_,
        {Attribute::of("axis", op.axis), Attribute::of("reduction", kReductions.at(static_cast<size_t>(op.combine)))});
  }

  std::string operator()(const Conv& op) {
    OnnxSpeller::Attributes attributes = {Attribute::of("strides", op.stride), Attribute::of("dilations", op.dilation),
                                          Attribute::of("pads", joined(op.padding, op.padding)),
                                          Attribute::of("group", op.groups)};
    if (op.transposed) attributes.push_back(Attribute::of("output_padding", op.output_padding));
    return add(op.transposed ? "ConvTranspose" : "Conv", inputs_, attributes);
  }

  std::string operator()(const MatMul& op) {
    const int64_t rank = types_[1].rank();
    const Attribute swap = Attribute::of("perm", joined(sequence(0, rank - 2), {rank - 1, rank - 2}));
    const std::string product =
        add("MatMul", {x_, op.transpose_b ? add("Transpose", {inputs_[1]}, {swap}) : inputs_[1]});
    return inputs_.size() == 3 ? add("Add", {product, inputs_[2]}) : product;
  }

  std::string operator()(const Pool& op) {
    OnnxSpeller::Attributes attributes = {Attribute::of("kernel_shape", op.kernel), Attribute::of("strides", op.stride),
                                          Attribute::of("pads", joined(op.padding, op.padding)),
                                          switched("ceil_mode", op.ceil_mode)};
    if (op.kind == Pool::Kind::Average) attributes.push_back(switched("count_include_pad", op.count_padding));
    return add(op.kind == Pool::Kind::Max ? "MaxPool" : "AveragePool", {x_}, attributes);
  }

  std::string operator()(const Resize& op) {
    const bool is_nearest = op.mode == Resize::Mode::Nearest;
    const char* linear_positions = op.align_corners ? "align_corners" : "half_pixel";
    return add("Resize", {x_, "", "", list(joined(sub_list(types_[0].shape, 0, 2), op.size))},
               {Attribute::of("mode", is_nearest ? "nearest" : "linear"), Attribute::of("nearest_mode", "floor"),
                Attribute::of("coordinate_transformation_mode", is_nearest ? "asymmetric" : linear_positions)});
  }

  std::string operator()(const DepthToSpace& op) {
    return add("DepthToSpace", {x_}, {Attribute::of("blocksize", op.block), Attribute::of("mode", "CRD")});
  }

  /// In this opset, ONNX's own op has only another order of the channels.
  std::string operator()(const SpaceToDepth& op) {
    const Shape& size = types_[0].shape;
    const Shape blocks = {size[0] * size[1], size[2] / op.block, op.block, size[3] / op.block, op.block};
    const std::string moved =
        add("Transpose", {add("Reshape", {x_, list(blocks)})}, {Attribute::of("perm", Ints{0, 2, 4, 1, 3})});
    return add("Reshape", {moved, list({size[0], -1, blocks[1], blocks[3]})});
  }

  std::string operator()(const GridSample& op) {
    constexpr std::array kModes = {"linear", "nearest", "cubic"};
    constexpr std::array kPaddings = {"zeros", "border", "reflection"};
    return add("GridSample", inputs_,
               {Attribute::of("mode", kModes.at(static_cast<size_t>(op.mode))),
                Attribute::of("padding_mode", kPaddings.at(static_cast<size_t>(op.outside))),
                switched("align_corners", op.align_corners)});
  }

  std::string operator()(const Reduce& op) {
    constexpr std::array kNames = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    return add(kNames.at(static_cast<size_t>(op.kind)), {x_, list(op.axes)});
  }

  std::string operator()(const ArgReduce& op) {
    return add(op.largest ? "ArgMax" : "ArgMin", {x_}, {Attribute::of("axis", op.axis)});
  }
  std::string operator()(const CumSum& op) {
    return add("CumSum", {x_, speller_.constant(Tensor::of({}, Ints{op.axis}))});
  }
  std::string operator()(const Softmax& op) { return add(op.log ? "LogSoftmax" : "Softmax", {x_}); }
  std::string operator()(const TopK& op) { return add("TopK", {x_, list({op.k})}, {switched("largest", op.largest)}); }

  /// The compiler replaces each op that has no CPU kernel, such as a norm, by simpler ones.
  template <class Other>
  std::string operator()(const Other& op) {
    fail("internal error: {} runs on the CPU, but has no ONNX op", op.name());
  }

 private:
  static std::string capitalized(std::string_view name) {
    return static_cast<char>(std::toupper(name.front())) + std::string(name.substr(1));
  }

  std::string add(std::string op_type, Names inputs, OnnxSpeller::Attributes attributes = {}) {
    return speller_.add(std::move(op_type), std::move(inputs), std::move(attributes));
  }
  std::string list(const Ints& numbers) { return speller_.constant(Tensor::of({std::ssize(numbers)}, numbers)); }
  std::string number(double value) { return speller_.constant(Tensor::full(dtype_, {}, value)); }
  std::string like_operands(const std::string& tensor) { return add("Cast", {tensor}, {cast_target(dtype_)}); }

  OnnxSpeller& speller_;
  Names inputs_;
  Types types_;
  std::string x_;
  DType dtype_;
};

/// ONNX Runtime lacks many kernels for narrow integers, and ONNX has no arithmetic on booleans.
DType dtype_for_kernel(const ir::Node& node, DType dtype) {
  const auto* binary = node.as<Binary>();
  const bool is_logic = node.applies(kNot) || (binary != nullptr && binary->function->on_reals == nullptr);
  if (node.as<Cast>() != nullptr || node.as<Reshape>() != nullptr || (is_logic && dtype == DType::Bool)) return dtype;
  return !is_float(dtype) && size_of(dtype) < 4 ? DType::I32 : dtype;
}

}  // namespace

OnnxSpeller::OnnxSpeller(const Graph& graph, const Names& names, const Names& reserved, onnx::Graph& result)
    : graph_(graph), names_(names), result_(result), taken_(names.begin(), names.end()) {
  taken_.insert(reserved.begin(), reserved.end());
}

std::string OnnxSpeller::fresh_name() {
  std::string name = format("{}_{}", stem_, taken_.size());
  while (!taken_.insert(name).second) name += '_';
  return name;
}

std::string OnnxSpeller::add(std::string op_type, Names inputs, Attributes attributes) {
  std::string name = fresh_name();
  result_.nodes.push_back({std::move(op_type), std::move(inputs), {name}, std::move(attributes)});
  return name;
}

std::string OnnxSpeller::constant(const Tensor& data) {
  return result_.initializers.emplace_back(onnx::to_constant(fresh_name(), data)).name;
}

std::string OnnxSpeller::cast(const std::string& tensor, DType from, DType to) {
  return from == to ? tensor : add("Cast", {tensor}, {cast_target(to)});
}

const std::string& OnnxSpeller::tensor(ValueId id) {
  if (graph_.is_constant(id) && written_constants_.insert(id).second)
    result_.initializers.push_back(onnx::to_constant(names_[id], graph_.values[id].reals()));
  return names_[id];
}

void OnnxSpeller::spell(const ir::Node& node) {
  stem_ = names_[node.outputs[0]];
  Types types = graph_.types(node.inputs);
  const size_t first_operand = node.as<Where>() != nullptr ? 1 : 0;
  Names inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    const DType dtype = i < first_operand ? types[i].dtype : dtype_for_kernel(node, types[i].dtype);
    inputs.push_back(cast(tensor(node.inputs[i]), types[i].dtype, dtype));
    types[i].dtype = dtype;
  }
  const DType computed = infer(node.op, types)[0].dtype;
  Op op = node.op;
  const bool is_channels_last = set_channels_last(op, false);
  const Ints order = is_channels_last ? channels_last_order(types[0].rank()) : Ints();
  if (is_channels_last) {
    inputs[0] = add("Transpose", {inputs[0]}, {Attribute::of("perm", inverse(order))});
    types[0].shape = permuted(types[0].shape, inverse(order));
  }
  std::string result = std::visit(OnnxOp(*this, inputs, types, types[first_operand].dtype), op);
  if (node.outputs.size() > 1) result_.nodes.back().outputs.push_back(names_[node.outputs[1]]);
  if (is_channels_last) result = add("Transpose", {result}, {Attribute::of("perm", order)});
  cast(result, computed, graph_.type(node.outputs[0]).dtype);
  result_.nodes.back().outputs[0] = stem_;
}

}  // namespace hexcast::emit
