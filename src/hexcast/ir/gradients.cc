#include "hexcast/ir/gradients.h"

#include <numeric>

namespace hexcast::ir {
namespace {

using Gradient = std::optional<Var>;

/// Returns 1 where x is positive, and 0 elsewhere. The host engine runs this much faster than a comparison.
Var unit_step(Var x) { return clamp(x * 1e30, 0, 1); }

Var row_means(Var x) { return reduce(Reduce::Kind::Mean, x, {-1}); }

/// Sums over the axes along which a tensor of this shape was broadcast.
Var summed_to(Var x, const Shape& shape) {
  const Shape padded = joined(Shape(x.rank() - shape.size(), 1), shape);
  Ints axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (padded[axis] == 1) axes.push_back(axis);
  }
  return reshape(reduce(Reduce::Kind::Sum, x, axes), shape);
}

/// Puts `stride - 1` zeros after each element along an axis, and pads or crops the result to `size`.
Var zero_stuffed(Var x, int64_t axis, int64_t stride, int64_t size) {
  const auto padded = [](Var each, int64_t along, int64_t count) {
    return pad(each, {Ints(each.rank(), 0), with_item(Ints(each.rank(), 0), along, count)});
  };
  if (stride > 1) x = merge_axes(padded(unsqueeze(x, axis + 1), axis + 1, stride - 1), axis, axis + 2);
  return x.size(axis) < size ? padded(x, axis, size - x.size(axis)) : narrow(x, axis, 0, size);
}

class Backpropagator {
 public:
  Backpropagator(const Vars& inputs, Var output, Var gradient, size_t index)
      : inputs_(inputs), x_(inputs[index]), y_(output), g_(gradient), index_(index) {}

  template <class AnyOp>
  Gradient operator()(const AnyOp& op) const {
    return op.flow() == Flow::Moves && index_ == 0 ? of_copies(op) : std::nullopt;
  }

  Gradient operator()(const Requantize&) const { return g_; }
  Gradient operator()(const Reshape&) const { return reshape(g_, x_.shape()); }
  Gradient operator()(const Transpose& op) const { return transpose(g_, inverse(op.order)); }
  Gradient operator()(const DepthToSpace& op) const { return builder().add(SpaceToDepth{op.block}, {g_}); }
  Gradient operator()(const SpaceToDepth& op) const { return builder().add(DepthToSpace{op.block}, {g_}); }
  Gradient operator()(const TopK&) const { return std::nullopt; }

  Gradient operator()(const Unary& op) const {
    const UnaryFunction* f = op.function;
    if (f == &kCeil || f == &kFloor || f == &kRound || f == &kSign) return std::nullopt;
    if (f == &kExp) return g_ * y_;
    if (f == &kLog) return g_ / x_;
    if (f == &kSqrt) return g_ / (y_ * 2 + 1e-20);
    if (f == &kRsqrt) return g_ * y_ / (x_ * -2);
    if (f == &kAbs) return g_ * (unit_step(x_) * 2 - 1);
    // The other functions bend over lengths of about 1, so a finite difference is close enough.
    constexpr double kStep = 1.0 / 128;
    return g_ * (apply(*f, x_ + kStep) - y_) / kStep;
  }

  Gradient operator()(const Binary& op) const {
    const Gradient full = of_binary(op.function, inputs_[0], inputs_[1]);
    return full ? Gradient(summed_to(*full, x_.shape())) : std::nullopt;
  }

  Gradient operator()(const Clamp& op) const {
    Var g = g_;
    if (std::isfinite(op.min)) g = g * unit_step(y_ - op.min);
    if (std::isfinite(op.max)) g = g * unit_step(op.max - y_);
    return g;
  }

  Gradient operator()(const Where&) const {
    const Var zero = scalar_like(g_, 0);
    return summed_to(index_ == 1 ? where(inputs_[0], g_, zero) : where(inputs_[0], zero, g_), x_.shape());
  }

  Gradient operator()(const Concat& op) const {
    int64_t begin = 0;
    for (size_t i = 0; i < index_; ++i) begin += inputs_[i].size(op.axis);
    return narrow(g_, op.axis, begin, x_.size(op.axis));
  }

  Gradient operator()(const Slice& op) const {
    if (!all_equal(op.step, 1)) return of_copies(op);
    Ints after;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) after.push_back(x_.size(axis) - op.begin[axis] - op.size[axis]);
    return pad(g_, {op.begin, after});
  }

  Gradient operator()(const Pad& op) const {
    if (op.mode != Pad::Mode::Constant) return of_copies(op);
    return builder().add(Slice{op.before, Ints(x_.rank(), 1), x_.shape()}, {g_});
  }

  Gradient operator()(const Reduce& op) const {
    if (op.flow() == Flow::Moves) return g_ * (1 - unit_step(apply(kAbs, x_ - y_)));
    const auto count = static_cast<double>(element_count(permuted(x_.shape(), op.axes)));
    return broadcast_to(op.kind == Reduce::Kind::Mean ? g_ / count : g_, x_.shape());
  }

  Gradient operator()(const Softmax& op) const {
    if (op.log) return g_ - apply(kExp, y_) * reduce(Reduce::Kind::Sum, g_, {-1});
    return y_ * (g_ - reduce(Reduce::Kind::Sum, g_ * y_, {-1}));
  }

  Gradient operator()(const LayerNorm& op) const {
    if (index_ > 0) return std::nullopt;
    const Var scaled = g_ * inputs_[1];
    return of_unit_rms(x_ - row_means(x_), scaled - row_means(scaled), op.epsilon);
  }

  Gradient operator()(const RmsNorm& op) const {
    return index_ == 0 ? Gradient(of_unit_rms(x_, g_ * inputs_[1], op.epsilon)) : std::nullopt;
  }

  Gradient operator()(const MatMul& op) const {
    if (index_ == 0) return summed_to(builder().add(MatMul{!op.transpose_b}, {g_, inputs_[1]}), x_.shape());
    if (index_ == 2) return summed_to(g_, x_.shape());
    const Var a = inputs_[0];
    return summed_to(op.transpose_b ? matmul(swap_axes(g_, -1, -2), a) : matmul(swap_axes(a, -1, -2), g_), x_.shape());
  }

  Gradient operator()(const Conv& op) const {
    return index_ == 0 ? Gradient(of_convolution(op, g_, inputs_[1], x_.shape())) : std::nullopt;
  }

  Gradient operator()(const Pool& op) const {
    if (op.kind == Pool::Kind::Max) return of_max_pool(op);
    const double share = 1 / static_cast<double>(element_count(op.kernel));
    const Conv window = {op.stride, op.padding, Ints(op.kernel.size(), 1), x_.size(1)};
    return of_convolution(window, g_, full(builder(), DType::F32, joined({x_.size(1), 1}, op.kernel), share),
                          x_.shape());
  }

  Gradient operator()(const Resize& op) const {
    Var g = g_;
    for (const int64_t axis : {3, 2}) {
      const int64_t size = x_.size(axis);
      std::vector<float> weights(y_.size(axis) * size);
      float* row = weights.data();
      for (const Resize::Blend& blend : op.blends(size, y_.size(axis))) {
        row[blend.low] += 1 - blend.weight;
        row[blend.high] += blend.weight;
        row += size;
      }
      g = swap_axes(matmul(g, builder().constant(Tensor::of({y_.size(axis), size}, weights))), 2, 3);
    }
    return g;
  }

 private:
  Builder& builder() const { return g_.builder(); }

  Gradient of_binary(const BinaryFunction* f, Var a, Var b) const {
    const bool is_first = index_ == 0;
    if (f == &kAdd) return g_;
    if (f == &kSub) return is_first ? g_ : -g_;
    if (f == &kMul) return g_ * (is_first ? b : a);
    if (f == &kDiv) return is_first ? g_ / b : -g_ * y_ / b;
    if (f == &kMax || f == &kMin) return g_ * unit_step(is_first == (f == &kMax) ? a - b : b - a);
    if (f == &kPow && is_first) return g_ * b * apply(kPow, a, b - 1);
    if (f == &kPrelu && is_first) return g_ * (unit_step(a) * (1 - b) + b);
    return std::nullopt;
  }

  static Var of_unit_rms(Var x, Var g, double epsilon) {
    const Var factor = apply(kRsqrt, row_means(x * x) + epsilon);
    const Var normed = x * factor;
    return (g - normed * row_means(g * normed)) * factor;
  }

  static Var of_convolution(const Conv& op, Var g, Var weights, const Shape& input) {
    const int64_t rank = g.rank();
    Conv back = {op.stride, op.padding, op.dilation, op.groups};
    if (op.groups == 1 && !op.transposed && !all_equal(op.stride, 1)) {
      back.transposed = true;
      back.output_padding = op.stride;
    } else if (!op.transposed) {
      return by_flipped_kernel(op, g, weights, input);
    }
    return g.builder().add(Slice{Ints(rank, 0), Ints(rank, 1), input}, {g.builder().add(back, {g, weights})});
  }

  /// A transposed convolution as a plain one, for which the host engine has faster kernels.
  static Var by_flipped_kernel(const Conv& op, Var g, Var weights, const Shape& input) {
    const int64_t rank = g.rank();
    const Shape kernel = sub_list(weights.shape(), 2, rank);
    weights = reshape(weights, joined({op.groups, -1, weights.size(1)}, kernel));
    weights = merge_axes(swap_axes(weights, 1, 2), 0, 2);
    Conv back = {Ints(kernel.size(), 1), {}, op.dilation, op.groups};
    for (int64_t axis = 2; axis < rank; ++axis) {
      const int64_t reach = op.dilation[axis - 2] * (weights.size(axis) - 1);
      const int64_t padding = op.padding[axis - 2];
      weights = flip(weights, axis);
      g = zero_stuffed(g, axis, op.stride[axis - 2], input[axis] + 2 * padding - reach);
      if (padding > reach) g = narrow(g, axis, padding - reach, input[axis] + reach);
      back.padding.push_back(std::max<int64_t>(reach - padding, 0));
    }
    return g.builder().add(back, {g, weights});
  }

  /// Returns each input element's position, if floats can hold those exactly.
  std::optional<Var> input_positions() const {
    constexpr int64_t kExactInFloats = 1 << 24;
    if (element_count(x_.shape()) > kExactInFloats) return std::nullopt;
    std::vector<float> positions(element_count(x_.shape()));
    std::iota(positions.begin(), positions.end(), 0.0F);
    return builder().constant(Tensor::of(x_.shape(), positions));
  }

  Var scattered_to(Var positions) const {
    const Var zeros = full(builder(), DType::F32, {element_count(x_.shape())}, 0);
    const Vars operands = {zeros, cast(reshape(positions, {-1}), DType::I64), reshape(g_, {-1})};
    return reshape(builder().add(ScatterElements{0, ScatterElements::Combine::Add}, operands), x_.shape());
  }

  /// An op that only copies elements tells where each came from, if it runs on their positions.
  Gradient of_copies(const Op& op) const {
    const std::optional<Var> positions = input_positions();
    if (!positions) return std::nullopt;
    Vars operands = inputs_;
    operands[0] = *positions;
    return scattered_to(builder().add(op, operands));
  }

  Gradient of_max_pool(const Pool& op) const {
    const std::optional<Var> positions = input_positions();
    if (!positions) return std::nullopt;
    const Ints before = joined({0, 0}, op.padding);
    const Ints after = joined({0, 0}, op.kernel);
    const Var values = pad(x_, {before, after, Pad::Mode::Constant, -1e30});
    const Var places = pad(*positions, {before, after});
    Var winners = scalar_like(g_, 0);
    Ints tap(op.kernel.size(), 0);
    do {
      const Slice of_tap = {joined({0, 0}, tap), joined({1, 1}, op.stride), y_.shape()};
      const Var wins = 1 - unit_step(y_ - builder().add(of_tap, {values}));
      winners = apply(kMax, winners, wins * builder().add(of_tap, {places}));
    } while (next_index(tap, op.kernel));
    return scattered_to(winners);
  }

  const Vars& inputs_;
  Var x_;
  Var y_;
  Var g_;
  size_t index_;
};

}  // namespace

std::optional<Var> gradient_of_input(const Op& op, const Vars& inputs, Var output, Var gradient, size_t index) {
  return std::visit(Backpropagator(inputs, output, gradient, index), op);
}

}  // namespace hexcast::ir
