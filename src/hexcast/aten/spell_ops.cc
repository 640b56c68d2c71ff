#include <array>

#include "hexcast/aten/speller.h"
#include "hexcast/base/error.h"

namespace hexcast::aten {
namespace {

using namespace ir;
using torch::Argument;
using Term = Speller::Term;

Argument argument(const Argument& value) { return value; }
Argument argument(const Term& value) { return value.name; }
Argument argument(const Ints& values) { return Argument::of_ints(values); }
Argument argument(int64_t value) { return Argument::of_int(value); }
Argument argument(int value) { return Argument::of_int(value); }
Argument argument(double value) { return Argument::of_float(value); }
Argument argument(bool value) { return Argument::of_bool(value); }
Argument argument(const char* value) { return Argument::of_string(value); }
Argument argument(DType value) { return Argument::of_dtype(value); }

const Argument kNone;

class OpSpeller {
 public:
  OpSpeller(Speller& speller, std::vector<Term> inputs, Type output)
      : speller_(speller), inputs_(std::move(inputs)), x_(inputs_[0]), output_(std::move(output)) {}

  Term operator()(const Unary& op) {
    if (op.function == &kGelu || op.function == &kGeluTanh)
      return result("gelu", x_, op.function == &kGelu ? "none" : "tanh");
    return op.function == &kElu ? result("elu", x_, 1, 1, 1) : result(op.name(), x_);
  }

  Term operator()(const Binary& op) {
    const Term& other = inputs_[1];
    if (op.function == &kAdd || op.function == &kSub) return result(format("{}.Tensor", op.name()), x_, other, 1);
    if (op.function == &kPow) return result("pow.Tensor_Tensor", x_, other);
    if (op.function == &kPrelu) {
      const int64_t slopes = element_count(other.type.shape);
      const bool by_channel = slopes == 1 || (other.type.rank() > 1 && other.type.shape[1] == slopes);
      return by_channel ? result("prelu", x_, reshaped(other, {slopes})) : result("_prelu_kernel", x_, other);
    }
    const bool has_overloads = op.function != &kMax && op.function != &kMin && op.function != &kFloorDiv;
    return result(format("{}{}", op.name(), has_overloads ? ".Tensor" : ""), x_, other);
  }

  Term operator()(const Clamp& op) {
    const auto bound = [](double value) { return std::isinf(value) ? kNone : argument(value); };
    if (std::isinf(op.min) && std::isinf(op.max)) return result("clone", x_, kNone);
    return op.is_relu() ? result("relu", x_) : result("clamp", x_, bound(op.min), bound(op.max));
  }

  Term operator()(const Where&) { return result("where.self", x_, inputs_[1], inputs_[2]); }
  Term operator()(const Cast& op) { return result("_to_copy", x_, op.to, false, kNone); }
  Term operator()(const Reshape& op) { return result("reshape", x_, op.shape); }
  Term operator()(const Transpose& op) { return result("permute", x_, op.order); }
  Term operator()(const Tile& op) { return result("repeat", x_, op.repeats); }

  Term operator()(const Slice& op) {
    Term part = x_;
    for (int64_t axis = 0; axis < output_.rank(); ++axis) {
      int64_t begin = op.begin[axis];
      const int64_t step = std::abs(op.step[axis]);
      if (op.step[axis] < 0) {
        part = moved("flip", part, part.type.shape, Ints{axis});
        begin = part.type.shape[axis] - 1 - begin;
      }
      if (op.size[axis] == part.type.shape[axis]) continue;
      const int64_t end = begin + (op.size[axis] - 1) * step + 1;
      part = moved("slice.Tensor", part, with_item(part.type.shape, axis, op.size[axis]), axis, begin, end, step);
    }
    return part;
  }

  Term operator()(const Concat& op) {
    Argument parts = Argument::list({});
    for (const Term& input : inputs_) parts.items.push_back(input.name);
    return result("cat", parts, op.axis);
  }

  Term operator()(const Pad& op) {
    Ints widths;
    for (int64_t axis = output_.rank() - 1; axis >= 0; --axis)
      widths = joined(widths, {op.before[axis], op.after[axis]});
    if (op.mode == Pad::Mode::Constant) {
      return result("constant_pad_nd", x_, widths,
                    is_float(output_.dtype) ? argument(op.value) : argument(static_cast<int64_t>(op.value)));
    }
    if (output_.rank() == 4 && sub_list(widths, 4, 8) == Ints(4, 0)) {
      return result(op.mode == Pad::Mode::Reflect ? "reflection_pad2d" : "replication_pad2d", x_,
                    sub_list(widths, 0, 4));
    }
    Term padded = x_;
    for (int64_t axis = 0; axis < output_.rank(); ++axis) {
      if (op.before[axis] + op.after[axis] == 0) continue;
      const Ints sources = op.sources(axis, x_.type.shape[axis]);
      const Argument indices = speller_.constant(Tensor::of({std::ssize(sources)}, sources), "border");
      padded = moved("index_select", padded, with_item(padded.type.shape, axis, std::ssize(sources)), axis, indices);
    }
    return padded;
  }

  Term operator()(const Gather& op) {
    const int64_t count = element_count(inputs_[1].type.shape);
    const Type picked = {output_.dtype, with_item(x_.type.shape, op.axis, count), output_.encoding};
    return reshaped(call("index_select", picked, x_, op.axis, reshaped(wide(inputs_[1]), {count})), output_.shape);
  }

  Term operator()(const GatherElements& op) { return result("gather", x_, op.axis, wide(inputs_[1]), false); }

  Term operator()(const ScatterElements& op) {
    constexpr std::array kReductions = {"", "sum", "prod", "amax", "amin"};
    const Term indices = wide(inputs_[1]);
    if (op.combine == ScatterElements::Combine::Replace) return result("scatter.src", x_, op.axis, indices, inputs_[2]);
    if (op.combine == ScatterElements::Combine::Add) return result("scatter_add", x_, op.axis, indices, inputs_[2]);
    return result("scatter_reduce.two", x_, op.axis, indices, inputs_[2],
                  kReductions.at(static_cast<size_t>(op.combine)));
  }

  Term operator()(const Conv& op) {
    const Ints output_padding = op.transposed ? op.output_padding : Ints(op.stride.size(), 0);
    return result("convolution", x_, inputs_[1], bias(), op.stride, op.padding, op.dilation, op.transposed,
                  output_padding, op.groups);
  }

  Term operator()(const MatMul& op) {
    Term b = inputs_[1];
    const int64_t rank = b.type.rank();
    if (rank == 2 && (op.transpose_b || inputs_.size() == 3))
      return result("linear", x_, op.transpose_b ? b : permuted_term(b, {1, 0}), bias());
    if (inputs_.size() == 3) fail("internal error: a batched matmul has a bias");
    if (op.transpose_b) b = permuted_term(b, joined(sequence(0, rank - 2), {rank - 1, rank - 2}));
    if (output_.rank() == 2) return result("mm", x_, b);
    return result(rank == 3 && b.type.shape[0] == x_.type.shape[0] ? "bmm" : "matmul", x_, b);
  }

  Term operator()(const Pool& op) {
    const std::string name = format("{}{}d", op.name(), op.kernel.size());
    if (op.kind == Pool::Kind::Max)
      return result(name, x_, op.kernel, op.stride, op.padding, Ints(op.kernel.size(), 1), op.ceil_mode);
    return result(name, x_, op.kernel, op.stride, op.padding, op.ceil_mode, op.count_padding, kNone);
  }

  Term operator()(const Resize& op) {
    if (op.mode == Resize::Mode::Nearest) return result("upsample_nearest2d.vec", x_, op.size, kNone);
    return result("upsample_bilinear2d.vec", x_, op.size, op.align_corners, kNone);
  }

  Term operator()(const DepthToSpace& op) { return result("pixel_shuffle", x_, op.block); }
  Term operator()(const SpaceToDepth& op) { return result("pixel_unshuffle", x_, op.block); }

  Term operator()(const GridSample& op) {
    return result(format("grid_sampler_{}d", output_.rank() - 2), x_, inputs_[1], static_cast<int>(op.mode),
                  static_cast<int>(op.outside), op.align_corners);
  }

  Term operator()(const Reduce& op) {
    if (op.kind == Reduce::Kind::Sum) return result("sum.dim_IntList", x_, op.axes, true, integer_type());
    if (op.kind == Reduce::Kind::Mean) return result("mean.dim", x_, op.axes, true, kNone);
    return result(op.kind == Reduce::Kind::Max ? "amax" : "amin", x_, op.axes, true);
  }

  Term operator()(const ArgReduce& op) { return result(op.name(), x_, op.axis, true); }
  Term operator()(const CumSum& op) { return result("cumsum", x_, op.axis, integer_type()); }
  Term operator()(const Softmax& op) { return result(format("_{}", op.name()), x_, -1, false); }
  Term operator()(const LayerNorm& op) {
    return result("layer_norm", x_, inputs_[1].type.shape, inputs_[1], inputs_[2], op.epsilon);
  }
  Term operator()(const RmsNorm& op) { return result("rms_norm", x_, inputs_[1].type.shape, inputs_[1], op.epsilon); }
  /// An op that lists its `attributes` is the ATen operator of its name, which takes its input and then those.
  template <class T>
    requires requires(const T& op) { op.attributes(); }
  Term operator()(const T& op) {
    return std::apply([&](const auto&... each) { return result(op.name(), x_, each...); }, op.attributes());
  }

  Term operator()(const Requantize&) { fail("internal error: Speller spells a requantize itself"); }
  Term operator()(const GroupNorm&) { fail("internal error: a group norm never leaves the compiler"); }
  Term operator()(const TopK&) { fail("internal error: Speller spells a top-k itself"); }

  Term permuted_term(const Term& x, const Ints& order) {
    return moved("permute", x, permuted(x.type.shape, order), order);
  }

 private:
  template <class... Args>
  Term call(std::string_view name, const Type& type, const Args&... arguments) {
    return speller_.call(name, {argument(arguments)...}, type);
  }

  template <class... Args>
  Term result(std::string_view name, const Args&... arguments) {
    return call(name, output_, arguments...);
  }

  /// Adds a call that only moves the values of x, so its result keeps a per-tensor encoding.
  template <class... Args>
  Term moved(std::string_view name, const Term& x, const Shape& shape, const Args&... arguments) {
    const bool keeps_encoding = x.type.encoding && !x.type.encoding->axis;
    return call(name, {x.type.dtype, shape, keeps_encoding ? x.type.encoding : std::nullopt}, x, arguments...);
  }

  Term reshaped(const Term& x, const Shape& shape) {
    return x.type.shape == shape ? x : moved("reshape", x, shape, shape);
  }

  Term wide(const Term& indices) {
    if (indices.type.dtype == DType::I64) return indices;
    return speller_.call("_to_copy", {indices.name, argument(DType::I64), argument(false), kNone},
                         {DType::I64, indices.type.shape}, "_indices");
  }

  Argument bias() const { return inputs_.size() == 3 ? inputs_[2].name : kNone; }

  /// Returns the dtype argument of a sum. Without it, PyTorch would widen a sum of integers to int64.
  Argument integer_type() const {
    return is_float(output_.dtype) || output_.dtype == DType::I64 ? kNone : argument(output_.dtype);
  }

  Speller& speller_;
  std::vector<Term> inputs_;
  Term x_;
  Type output_;
};

}  // namespace

Term spell_op(Speller& speller, const Op& op, const std::vector<Term>& inputs, const Type& output) {
  OpSpeller direct(speller, inputs, output);
  Op plain = op;
  if (!set_channels_last(plain, false)) return std::visit(direct, op);

  const Ints order = channels_last_order(output.rank());
  std::vector<Term> channels_first = inputs;
  channels_first[0] = direct.permuted_term(inputs[0], inverse(order));
  const Type type = {output.dtype, permuted(output.shape, inverse(order)), output.encoding};
  return direct.permuted_term(spell_op(speller, plain, channels_first, type), order);
}

}  // namespace hexcast::aten
