#include "random_graphs.h"

#include <functional>
#include <map>

#include "hexcast/base/text.h"

namespace hexcast::test {
namespace {

using namespace ir;

class Drawer : public Random {
 public:
  using Random::Random;

  Shape shape(int64_t rank) {
    constexpr int64_t kMostElements = 12000;
    Shape sizes;
    while (sizes.empty() || element_count(sizes) > kMostElements || element_count(sizes) < 24) {
      sizes.clear();
      for (int64_t axis = 0; axis < rank; ++axis)
        sizes.push_back(pick({1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 9, 12, 16, 17, 32, 40, 70}));
    }
    return sizes;
  }

  Var input(const Shape& sizes, double low = -3, double high = 4, DType dtype = DType::F32) {
    sample_.push_back(tensor(sizes, low, high, dtype));
    return builder_.input(format("x{}", sample_.size()), {dtype, sizes});
  }

  Var constant(const Shape& sizes, double low = -1, double high = 1, DType dtype = DType::F32) {
    return builder_.constant(tensor(sizes, low, high, dtype));
  }

  Var either(const Shape& sizes, double low, double high, DType dtype = DType::F32) {
    return flip() ? input(sizes, low, high, dtype) : constant(sizes, low, high, dtype);
  }

  /// A second operand that broadcasts to x.
  Var partner(Var x, double low = -2, double high = 3, DType dtype = DType::F32) {
    Shape sizes = x.shape();
    for (int64_t& size : sizes) size = between(0, 2) == 0 ? 1 : size;
    return either(sizes, low, high, dtype);
  }

  int64_t axis(Var x) { return between(0, x.rank() - 1); }

  Ints each(int64_t count, int64_t low, int64_t high) {
    Ints values;
    for (int64_t i = 0; i < count; ++i) values.push_back(between(low, high));
    return values;
  }

  /// x as a batch of images or volumes.
  Var spatial(Var x, int64_t axes = 2) {
    x = x.rank() <= axes + 2 ? with_rank(x, axes + 2) : merge_axes(x, 0, x.rank() - axes - 1);
    return x.size(0) > 3 ? narrow(x, 0, 0, 3) : x;
  }

  RandomGraph finish(const Vars& outputs) const { return {builder_.finish(outputs), sample_}; }

 private:
  Builder builder_;
  Tensors sample_;
};

Var convolve(Drawer& draw, Var x, int64_t axes, bool transposed, bool fixed_weights = true) {
  x = draw.spatial(x, axes);
  const int64_t channels = x.size(1);
  const int64_t groups = draw.pick({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const int64_t outputs = groups * draw.pick(groups > 2 ? Ints{1, 1, 2} : Ints{1, 3, 8, 20});
  Conv op = {{}, {}, {}, groups, transposed};
  Shape sizes = transposed ? Shape{channels, outputs / groups} : Shape{outputs, channels / groups};
  for (int64_t axis = 0; axis < axes; ++axis) {
    sizes.push_back(draw.pick({1, 2, 3, 3, 3, 5}));
    op.stride.push_back(draw.pick({1, 1, 1, 2, 2, 3, 4, 9}));
    op.dilation.push_back(draw.pick({1, 1, 1, 2}));
    const int64_t reach = op.dilation.back() * (sizes.back() - 1);
    op.padding.push_back(transposed ? draw.between(0, reach / 2)
                                    : std::max(draw.between(0, reach / 2), (reach + 2 - x.size(axis + 2)) / 2));
    if (transposed) op.stride.back() = std::min<int64_t>(op.stride.back(), 4);
    if (transposed) op.output_padding.push_back(draw.between(0, op.stride.back() - 1));
  }
  const double bound =
      2 / std::sqrt(static_cast<double>(element_count(sizes, 2, axes + 2) * channels) / static_cast<double>(groups));
  Vars inputs = {x, fixed_weights ? draw.constant(sizes, -bound, bound) : draw.input(sizes, -bound, bound)};
  if (draw.flip()) inputs.push_back(draw.constant({outputs}));
  return x.builder().add(op, inputs);
}

Var pool(Drawer& draw, Var x, Pool::Kind kind, int64_t axes) {
  x = draw.spatial(x, axes);
  Pool op = {kind, {}, draw.each(axes, 1, 4), {}, draw.flip(), kind == Pool::Kind::Average && draw.flip()};
  for (int64_t axis = 0; axis < axes; ++axis) {
    op.kernel.push_back(std::min(draw.pick({1, 2, 2, 3, 3, 4, 5, 8, 12}), x.size(axis + 2)));
    op.padding.push_back(draw.flip() ? 0 : draw.between(0, op.kernel.back() / 2));
    if (draw.between(0, 3) == 0) op.stride[axis] = op.kernel.back();
  }
  return x.builder().add(op, {x});
}

Var padded(Drawer& draw, Var x, Pad::Mode mode, double value = 0) {
  Pad op = {Ints(x.rank(), 0), Ints(x.rank(), 0), mode, value};
  for (const int64_t axis : {draw.axis(x), draw.axis(x)}) {
    const int64_t most = mode == Pad::Mode::Reflect ? std::min<int64_t>(3, x.size(axis) - 1) : 3;
    op.before[axis] = draw.between(0, most);
    op.after[axis] = draw.between(0, most);
  }
  return pad(x, op);
}

Var sliced(Drawer& draw, Var x) {
  const int64_t axis = draw.axis(x);
  const int64_t begin = draw.between(0, x.size(axis) - 1);
  const int64_t step = draw.pick({1, 1, 2, 3, -1, -2});
  const int64_t room = step > 0 ? x.size(axis) - 1 - begin : begin;
  return narrow(x, axis, begin, draw.between(1, room / std::abs(step) + 1), step);
}

Var reduced(Drawer& draw, Var x, Reduce::Kind kind) {
  return reduce(
      kind, x,
      sub_list(draw.order(x.rank()), 0, draw.between(1, std::min<int64_t>(3, std::max<int64_t>(1, x.rank() - 1)))));
}

Var resized(Drawer& draw, Var x, Resize::Mode mode) {
  x = draw.spatial(x);
  const bool is_linear = mode == Resize::Mode::Linear;
  Shape size;
  for (const int64_t axis : {2, 3})
    size.push_back(is_linear && draw.flip() ? draw.between(1, 24) : x.size(axis) * draw.between(1, 3));
  return x.builder().add(Resize{mode, size, is_linear && draw.flip()}, {x});
}

Var product(Drawer& draw, Var x) {
  x = with_rank(x, 2);
  Shape sizes = with_item(with_item(x.shape(), x.rank() - 2, x.size(-1)), x.rank() - 1, draw.pick({1, 5, 16, 35}));
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) sizes[axis] = draw.between(0, 3) == 0 ? 1 : sizes[axis];
  const double bound = 2 / std::sqrt(static_cast<double>(x.size(-1)));
  return matmul(x, draw.either(sizes, -bound / 2, bound));
}

Var scattered(Drawer& draw, Var x, ScatterElements::Combine combine) {
  // One index for each line, so that no two updates compete.
  const int64_t axis = draw.axis(x);
  const Shape sizes = with_item(x.shape(), axis, combine == ScatterElements::Combine::Add ? 3 : 1);
  const Var indices = draw.either(sizes, 0, static_cast<double>(x.size(axis) - 1), DType::I64);
  return x.builder().add(ScatterElements{axis, combine}, {x, indices, draw.either(sizes, -6, 9, x.dtype())});
}

Var gathered(Drawer& draw, Var x) {
  const int64_t axis = draw.axis(x);
  return gather(
      x, axis, draw.either(draw.each(draw.between(0, 2), 1, 12), 0, static_cast<double>(x.size(axis) - 1), DType::I64));
}

Var gathered_elements(Drawer& draw, Var x) {
  const int64_t axis = draw.axis(x);
  const Var indices =
      draw.either(with_item(x.shape(), axis, draw.between(1, 6)), 0, static_cast<double>(x.size(axis) - 1), DType::I64);
  return x.builder().add(GatherElements{axis}, {x, indices});
}

Var joined_with_partner(Drawer& draw, Var x) {
  const int64_t axis = draw.axis(x);
  return concat({x, draw.either(with_item(x.shape(), axis, draw.between(1, 4)), 0, 1, x.dtype())}, axis);
}

Var chosen(Drawer& draw, Var x) {
  return where(draw.partner(x, 0, 1, DType::Bool), x, draw.partner(x, 0, 1, x.dtype()));
}

Var tiled(Drawer& draw, Var x) { return tile(x, with_item(Ints(x.rank(), 1), draw.axis(x), draw.between(2, 3))); }

Var sampled(Drawer& draw, Var x, int64_t axes) {
  x = draw.spatial(x, axes);
  const GridSample op = {GridSample::Mode::Linear, static_cast<GridSample::Outside>(draw.between(0, 2)), draw.flip()};
  return x.builder().add(op, {x, draw.either(joined(joined({x.size(0)}, draw.each(axes, 2, 6)), {axes}), -1.2, 1.2)});
}

struct Kind {
  std::function<Var(Drawer&, Var)> apply;
  /// What its input holds. Only kinds that take any float, and are smooth, go into larger graphs.
  double low = -3;
  double high = 4;
  DType dtype = DType::F32;
  bool is_smooth = true;
};

using Kinds = std::map<std::string, Kind>;

void add_elementwise_kinds(Kinds& kinds) {
  const auto unary = [&](const UnaryFunction& function, double low = -3, double high = 4, bool is_smooth = true) {
    kinds[std::string(function.name)] = {[&function](Drawer&, Var x) { return apply(function, x); }, low, high,
                                         DType::F32, is_smooth};
  };
  for (const UnaryFunction* function : {&kAbs, &kAtan, &kCos, &kElu, &kErf, &kGelu, &kGeluTanh, &kHardSigmoid,
                                        &kHardSwish, &kNeg, &kSigmoid, &kSin, &kTanh})
    unary(*function);
  for (const UnaryFunction* function : {&kCeil, &kFloor, &kRound, &kSign}) unary(*function, -20, 30, false);
  for (const UnaryFunction* function : {&kLog, &kRsqrt, &kSqrt}) unary(*function, 0.2, 9, false);
  unary(kAsin, -0.95, 0.95, false);
  unary(kExp, -3, 3, false);
  kinds["relu"] = {[](Drawer&, Var x) { return clamp(x, 0, kInfinity); }};
  kinds["clamp"] = {[](Drawer& draw, Var x) { return clamp(x, draw.flip() ? -1 : -kInfinity, 2); }};
  kinds["where"] = {chosen};

  for (const BinaryFunction* function :
       {&kAdd, &kSub, &kMul, &kMax, &kMin, &kPrelu, &kEqual, &kNotEqual, &kLess, &kGreaterEqual}) {
    const auto combine = [function](Drawer& draw, Var x) {
      const Var other = draw.partner(x, -200, 300, x.dtype());
      return apply(*function, x, other);
    };
    const std::string name(function->name);
    kinds[name] = {[function](Drawer& draw, Var x) { return apply(*function, x, draw.partner(x)); }, -3, 4, DType::F32,
                   !function->gives_bool};
    if (function != &kPrelu)
      kinds[name + "_int64"] = {combine, function->gives_bool ? -200.0 : -1e6, function->gives_bool ? 200 : 1e6,
                                DType::I64, false};
  }
  kinds["div"] = {[](Drawer& draw, Var x) { return x / draw.partner(x, 0.5, 3); }};
  kinds["pow"] = {[](Drawer& draw, Var x) { return apply(kPow, x, draw.partner(x, 0.5, 3)); }, 0.5, 3, DType::F32,
                  false};
  kinds["floor_divide_int64"] = {[](Drawer& draw, Var x) {
                                   return apply(kFloorDiv, x,
                                                draw.partner(x, 1, 900, DType::I64) * (draw.flip() ? 1 : -1));
                                 },
                                 -1e7, 1e7, DType::I64, false};
  for (const BinaryFunction* function : {&kAnd, &kOr, &kXor, &kEqual}) {
    kinds[format("{}_bool", function->name)] = {
        [function](Drawer& draw, Var x) { return apply(*function, x, draw.partner(x, 0, 1, DType::Bool)); }, 0, 1,
        DType::Bool, false};
  }
  for (const DType from : {DType::Bool, DType::U8, DType::I32, DType::I64, DType::F32}) {
    for (const DType to : {DType::Bool, DType::U8, DType::I32, DType::I64, DType::F32}) {
      const double low = from == DType::Bool || from == DType::U8 || to == DType::U8 ? 0 : -9;
      if (from != to)
        kinds[format("cast_{}_to_{}", name_of(from), name_of(to))] = {[to](Drawer&, Var x) { return cast(x, to); }, low,
                                                                      from == DType::Bool ? 1 : 30.0, from, false};
    }
  }
}

/// For floats, integers and booleans alike.
void add_moving_kinds(Kinds& kinds) {
  const std::map<std::string, std::function<Var(Drawer&, Var)>> moves = {
      {"transpose", [](Drawer& draw, Var x) { return transpose(x, draw.order(x.rank())); }},
      {"reshape", [](Drawer& draw, Var x) { return reshape(x, permuted(x.shape(), draw.order(x.rank()))); }},
      {"slice", sliced},
      {"tile", tiled},
      {"concat", joined_with_partner},
      {"where", chosen},
      {"pad", [](Drawer& draw, Var x) { return padded(draw, x, Pad::Mode::Constant, draw.flip() ? 0 : 1); }},
      {"gather", gathered},
      {"gather_elements", gathered_elements},
      {"scatter", [](Drawer& draw, Var x) { return scattered(draw, x, ScatterElements::Combine::Replace); }},
      {"amax", [](Drawer& draw, Var x) { return reduced(draw, x, Reduce::Kind::Max); }},
      {"amin", [](Drawer& draw, Var x) { return reduced(draw, x, Reduce::Kind::Min); }},
  };
  for (const auto& [name, move] : moves) {
    kinds[name] = {move};
    kinds[name + "_int64"] = {move, -1e6, 1e6, DType::I64, false};
    kinds[name + "_bool"] = {move, 0, 1, DType::Bool, false};
  }
}

void add_reducing_kinds(Kinds& kinds) {
  const std::map<std::string, std::function<Var(Drawer&, Var)>> sums = {
      {"sum", [](Drawer& draw, Var x) { return reduced(draw, x, Reduce::Kind::Sum); }},
      {"cumsum", [](Drawer& draw, Var x) { return x.builder().add(CumSum{draw.axis(x)}, {x}); }},
      {"scatter_add", [](Drawer& draw, Var x) { return scattered(draw, x, ScatterElements::Combine::Add); }},
      {"argmax", [](Drawer& draw, Var x) { return x.builder().add(ArgReduce{draw.flip(), draw.axis(x)}, {x}); }},
      {"topk",
       [](Drawer& draw, Var x) { return x.builder().add(TopK{draw.between(1, x.size(-1)), draw.flip()}, {x}); }},
  };
  for (const auto& [name, sum] : sums) {
    kinds[name] = {sum, -3, 4, DType::F32, false};
    kinds[name + "_int64"] = {sum, -1e5, 1e5, DType::I64, false};
  }
  kinds["topk_indices"] = {[](Drawer& draw, Var x) {
                             return x.builder().add_node(TopK{std::min<int64_t>(2, x.size(-1)), draw.flip()}, {x})[1];
                           },
                           -3, 4, DType::F32, false};
  kinds["scatter_multiply"] = {
      [](Drawer& draw, Var x) { return scattered(draw, x, ScatterElements::Combine::Multiply); }};
  kinds["mean"] = {[](Drawer& draw, Var x) { return reduced(draw, x, Reduce::Kind::Mean); }};
  kinds["softmax"] = {[](Drawer&, Var x) { return x.builder().add(Softmax{}, {x}); }};
  kinds["log_softmax"] = {[](Drawer&, Var x) { return x.builder().add(Softmax{true}, {x}); }};
  // With few elements in a row, a norm magnifies the rounding of its input without bound.
  const auto rows = [](Var x) { return x.size(-1) < 8 ? reshape(x, {1, -1}) : x; };
  kinds["layer_norm"] = {[=](Drawer& draw, Var x) {
    x = rows(x);
    return x.builder().add(LayerNorm{1e-5}, {x, draw.constant({x.size(-1)}, -0.5, 2), draw.constant({x.size(-1)})});
  }};
  kinds["rms_norm"] = {[=](Drawer& draw, Var x) {
    return x.builder().add(RmsNorm{1e-5}, {rows(x), draw.constant({rows(x).size(-1)}, -0.5, 2)});
  }};
}

void add_spatial_kinds(Kinds& kinds) {
  for (const int64_t axes : {2, 3}) {
    kinds[format("conv{}d", axes)] = {[=](Drawer& draw, Var x) { return convolve(draw, x, axes, false); }};
    kinds[format("conv_transpose{}d", axes)] = {[=](Drawer& draw, Var x) { return convolve(draw, x, axes, true); }};
    kinds[format("max_pool{}d", axes)] = {[=](Drawer& draw, Var x) { return pool(draw, x, Pool::Kind::Max, axes); }};
    kinds[format("avg_pool{}d", axes)] = {
        [=](Drawer& draw, Var x) { return pool(draw, x, Pool::Kind::Average, axes); }};
    kinds[format("grid_sample{}d", axes)] = {[=](Drawer& draw, Var x) { return sampled(draw, x, axes); }, -3, 4,
                                             DType::F32, false};
  }
  kinds["conv_of_two_inputs"] = {[](Drawer& draw, Var x) { return convolve(draw, x, 2, draw.flip(), false); }};
  kinds["resize_nearest"] = {[](Drawer& draw, Var x) { return resized(draw, x, Resize::Mode::Nearest); }};
  kinds["resize_linear"] = {[](Drawer& draw, Var x) { return resized(draw, x, Resize::Mode::Linear); }};
  kinds["pad_reflect"] = {[](Drawer& draw, Var x) { return padded(draw, x, Pad::Mode::Reflect); }};
  kinds["pad_edge"] = {[](Drawer& draw, Var x) { return padded(draw, x, Pad::Mode::Edge); }};
  kinds["depth_to_space"] = {[](Drawer& draw, Var x) {
    x = draw.spatial(x);
    const int64_t block = draw.between(2, 3);
    return x.builder().add(
        DepthToSpace{block},
        {concat({x, draw.constant(with_item(x.shape(), 1, block * block - x.size(1) % (block * block)))}, 1)});
  }};
  kinds["channel_shuffle"] = {[](Drawer& draw, Var x) {
    x = draw.spatial(x);
    return x.builder().add(ChannelShuffle{2}, {concat({x, draw.constant(x.shape())}, 1)});
  }};
  kinds["space_to_depth"] = {[](Drawer& draw, Var x) {
    x = draw.spatial(x);
    return x.builder().add(SpaceToDepth{2}, {pad(x, {{0, 0, 0, 0}, {0, 0, x.size(2) % 2, x.size(3) % 2}})});
  }};
  kinds["matmul"] = {product};
  kinds["linear"] = {[](Drawer& draw, Var x) {
    const int64_t outputs = draw.pick({1, 7, 32, 70});
    const double bound = 2 / std::sqrt(static_cast<double>(x.size(-1)));
    const Var weights = draw.either({outputs, x.size(-1)}, -bound, bound);
    return linear(x, weights, draw.flip() ? std::optional(draw.either({outputs}, -1, 1)) : std::nullopt);
  }};
}

const Kinds& all_kinds() {
  static const Kinds kinds = [] {
    Kinds all;
    for (const auto add : {add_elementwise_kinds, add_moving_kinds, add_reducing_kinds, add_spatial_kinds}) add(all);
    return all;
  }();
  return kinds;
}

}  // namespace

std::vector<std::string> op_kinds() {
  std::vector<std::string> names;
  for (const auto& [name, kind] : all_kinds()) names.push_back(name);
  return names;
}

RandomGraph draw_op(const std::string& kind, uint64_t seed) {
  Drawer draw(seed);
  const Kind& chosen_kind = all_kinds().at(kind);
  const Shape shape = draw.shape(kind.ends_with("3d") ? 5 : draw.pick({1, 2, 3, 3, 4, 4, 4, 4, 5, 7}));
  return draw.finish(
      {chosen_kind.apply(draw, draw.input(shape, chosen_kind.low, chosen_kind.high, chosen_kind.dtype))});
}

RandomGraph draw_graph(uint64_t seed) {
  std::vector<const Kind*> smooth;
  for (const auto& [name, kind] : all_kinds()) {
    if (kind.is_smooth) smooth.push_back(&kind);
  }
  Drawer draw(seed);
  Vars values = {draw.input(draw.shape(draw.pick({2, 3, 4, 4, 4, 5})))};
  for (int64_t steps = draw.between(3, 9); steps > 0;) {
    const Var x = values[std::max(draw.between(0, std::ssize(values) - 1),
                                  draw.between(std::ssize(values) - 2, std::ssize(values) - 1))];
    Var y = smooth[draw.between(0, std::ssize(smooth) - 1)]->apply(draw, x);
    if (element_count(y.shape()) < 24 || element_count(y.shape()) > 40000) continue;
    const Var skipped = values[draw.between(0, std::ssize(values) - 1)];
    if (skipped.shape() == y.shape()) y = y + skipped;
    values.push_back(y);
    --steps;
  }
  return draw.finish({values.back(), values[draw.between(1, std::ssize(values) - 1)]});
}

}  // namespace hexcast::test
