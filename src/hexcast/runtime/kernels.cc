// The CPU kernels that aten/spell_ops.cc writes, read back as ops of the IR.

#include "hexcast/runtime/kernels.h"

#include <map>

#include "hexcast/ir/ops/checks.h"
#include "hexcast/runtime/kernel_arguments.h"

namespace hexcast::runtime {
namespace {

using namespace ir;
using Arguments = KernelArguments;
using Kernel = std::function<Vars(Arguments&)>;
/// Kernels by their names and overloads, as in "add.out".
using KernelTable = std::map<std::string, Kernel>;

Vars clamp_kernel(Arguments& call) {
  return {
      clamp(call.tensor(0), call.is_none(1) ? -kInfinity : call.real(1), call.is_none(2) ? kInfinity : call.real(2))};
}

void add_elementwise_kernels(KernelTable& table) {
  for (const UnaryFunction* function : {&kAbs, &kAsin, &kAtan, &kCeil, &kCos, &kErf, &kExp, &kFloor, &kLog, &kNeg,
                                        &kNot, &kRound, &kRsqrt, &kSigmoid, &kSign, &kSin, &kSqrt, &kTanh}) {
    table[format("{}.out", function->name)] = [function](Arguments& call) -> Vars {
      const Var x = call.tensor(0);
      return {apply(*function, function == &kNot ? x : cast(x, call.result_dtype()))};
    };
  }
  const auto add_binary = [&](const BinaryFunction* function, const char* overload) {
    table[format("{}.{}", function->name, overload)] = [function](Arguments& call) -> Vars {
      if (function == &kAdd || function == &kSub) require(call.real(2) == 1, "an alpha of 1");
      return {apply(*function, call.tensor(0), call.tensor(1))};
    };
  };
  for (const BinaryFunction* function : {&kAdd, &kSub, &kMul, &kDiv, &kFloorDiv, &kMax, &kMin})
    add_binary(function, "out");
  for (const BinaryFunction* function :
       {&kAnd, &kOr, &kXor, &kEqual, &kNotEqual, &kLess, &kLessEqual, &kGreater, &kGreaterEqual})
    add_binary(function, "Tensor_out");
  add_binary(&kPow, "Tensor_Tensor_out");

  table["relu.out"] = [](Arguments& call) -> Vars { return {clamp(call.tensor(0), 0, kInfinity)}; };
  table["clamp.out"] = clamp_kernel;
  table["gelu.out"] = [](Arguments& call) -> Vars {
    return {apply(call.text(1) == "tanh" ? kGeluTanh : kGelu, call.tensor(0))};
  };
  table["elu.out"] = [](Arguments& call) -> Vars {
    require(call.real(1) == 1 && call.real(2) == 1 && call.real(3) == 1, "factors of 1");
    return {apply(kElu, call.tensor(0))};
  };
  table["where.self_out"] = [](Arguments& call) -> Vars {
    return {where(call.tensor(0), call.tensor(1), call.tensor(2))};
  };
}

Vars slice_kernel(Arguments& call) {
  const Var x = call.tensor(0);
  require(x.rank() > 0 && std::ssize(call.result_shape()) == x.rank(), "a result of the input's rank");
  const int64_t axis = resolve_axis(call.integer(1), x.rank());
  return {narrow(x, axis, call.integer(2), call.result_shape()[axis], call.integer(4))};
}

/// ATen lists the widths from the last axis backwards.
Vars padded(Arguments& call, Pad::Mode mode) {
  const Var x = call.tensor(0);
  const Ints widths = call.integers(1);
  require(widths.size() % 2 == 0 && std::ssize(widths) <= 2 * x.rank(), "two widths for an axis");
  Pad op = {Ints(x.rank()), Ints(x.rank()), mode, mode == Pad::Mode::Constant ? call.real(2) : 0};
  for (int64_t i = 0; 2 * i < std::ssize(widths); ++i) {
    op.before[x.rank() - 1 - i] = widths[2 * i];
    op.after[x.rank() - 1 - i] = widths[2 * i + 1];
  }
  return {pad(x, op)};
}

Vars scattered(Arguments& call, ScatterElements::Combine combine) {
  const Var x = call.tensor(0);
  return call.add(ScatterElements{resolve_axis(call.integer(1), x.rank()), combine},
                  {x, call.tensor(2), call.tensor(3)});
}

void add_movement_kernels(KernelTable& table) {
  // The result's declared dtype and shape say all that these kernels do.
  for (const char* name : {"_to_copy.out", "clone.out", "view_copy.out"})
    table[name] = [](Arguments& call) -> Vars { return {call.tensor(0)}; };
  table["copy_."] = table["copy_.default"] = [](Arguments& call) -> Vars { return {call.tensor(1)}; };
  table["permute_copy.out"] = [](Arguments& call) { return call.add(Transpose{call.integers(1)}, {call.tensor(0)}); };
  table["slice_copy.Tensor_out"] = slice_kernel;
  table["flip.out"] = [](Arguments& call) -> Vars {
    Var x = call.tensor(0);
    for (const int64_t axis : call.integers(1)) x = flip(x, axis);
    return {x};
  };
  table["repeat.out"] = [](Arguments& call) { return call.add(Tile{call.integers(1)}, {call.tensor(0)}); };
  table["cat.out"] = [](Arguments& call) {
    const Vars parts = call.tensors(0);
    return call.add(Concat{resolve_axis(call.integer(1), parts[0].rank())}, parts);
  };
  table["constant_pad_nd.out"] = [](Arguments& call) { return padded(call, Pad::Mode::Constant); };
  table["reflection_pad2d.out"] = [](Arguments& call) { return padded(call, Pad::Mode::Reflect); };
  table["replication_pad2d.out"] = [](Arguments& call) { return padded(call, Pad::Mode::Edge); };
  table["index_select.out"] = [](Arguments& call) -> Vars {
    return {gather(call.tensor(0), call.integer(1), call.tensor(2))};
  };
  table["gather.out"] = [](Arguments& call) {
    const Var x = call.tensor(0);
    return call.add(GatherElements{resolve_axis(call.integer(1), x.rank())}, {x, call.tensor(2)});
  };
  table["scatter.src_out"] = [](Arguments& call) { return scattered(call, ScatterElements::Combine::Replace); };
  table["scatter_add.out"] = [](Arguments& call) { return scattered(call, ScatterElements::Combine::Add); };
}

/// Reads the input, the weights and the bias, if there is one.
Vars operands_of_layer(Arguments& call) {
  Vars operands = {call.tensor(0), call.tensor(1)};
  if (!call.is_none(2)) operands.push_back(call.tensor(2));
  return operands;
}

Vars convolution_kernel(Arguments& call) {
  const bool is_transposed = call.flag(6);
  const Conv op = {call.integers(3), call.integers(4), call.integers(5),
                   call.integer(8),  is_transposed,    is_transposed ? call.integers(7) : Ints()};
  return call.add(op, operands_of_layer(call));
}

Vars grid_sample_kernel(Arguments& call) {
  const auto is_code = [&](size_t position) { return call.integer(position) >= 0 && call.integer(position) <= 2; };
  require(is_code(2) && is_code(3), "known modes");
  const GridSample op = {static_cast<GridSample::Mode>(call.integer(2)),
                         static_cast<GridSample::Outside>(call.integer(3)), call.flag(4)};
  return call.add(op, {call.tensor(0), call.tensor(1)});
}

void add_layer_kernels(KernelTable& table) {
  table["convolution.out"] = convolution_kernel;
  table["linear.out"] = [](Arguments& call) { return call.add(MatMul{.transpose_b = true}, operands_of_layer(call)); };
  table["mm.out"] =
      table["bmm.out"] = [](Arguments& call) { return call.add(MatMul{}, {call.tensor(0), call.tensor(1)}); };
  table["avg_pool2d.out"] = [](Arguments& call) {
    require(call.is_none(6), "no divisor of its own");
    const Pool op = {Pool::Kind::Average, call.integers(1), call.integers(2),
                     call.integers(3),    call.flag(4),     call.flag(5)};
    return call.add(op, {call.tensor(0)});
  };
  table["upsample_nearest2d.vec_out"] = [](Arguments& call) {
    return call.add(Resize{Resize::Mode::Nearest, call.integers(1)}, {call.tensor(0)});
  };
  table["upsample_bilinear2d.vec_out"] = [](Arguments& call) {
    return call.add(Resize{Resize::Mode::Linear, call.integers(1), call.flag(2)}, {call.tensor(0)});
  };
  table["pixel_shuffle.out"] = [](Arguments& call) {
    return call.add(DepthToSpace{call.integer(1)}, {call.tensor(0)});
  };
  table["pixel_unshuffle.out"] = [](Arguments& call) {
    return call.add(SpaceToDepth{call.integer(1)}, {call.tensor(0)});
  };
  table["grid_sampler_2d.out"] = grid_sample_kernel;
}

/// Reads a tensor whose last axis the argument at `position` must name.
Var rows_in(Arguments& call, size_t position) {
  const Var x = call.tensor(0);
  require(resolve_axis(call.integer(position), x.rank()) == x.rank() - 1, "the last axis");
  return x;
}

void add_reduction_kernels(KernelTable& table) {
  using enum Reduce::Kind;
  for (const auto& [name, kind] :
       {std::pair("sum.IntList_out", Sum), {"mean.out", Mean}, {"amax.out", Max}, {"amin.out", Min}}) {
    table[name] = [kind = kind](Arguments& call) -> Vars {
      return {reduce(kind, cast(call.tensor(0), call.result_dtype()), call.integers(1))};
    };
  }
  for (const bool largest : {true, false}) {
    table[largest ? "argmax.out" : "argmin.out"] = [largest](Arguments& call) {
      const Var x = call.tensor(0);
      return call.add(ArgReduce{largest, resolve_axis(call.integer(1), x.rank())}, {x});
    };
  }
  for (const bool log : {true, false})
    table[log ? "_log_softmax.out" : "_softmax.out"] = [log](Arguments& call) {
      return call.add(Softmax{log}, {rows_in(call, 1)});
    };
  table["cumsum.out"] = [](Arguments& call) {
    const Var x = cast(call.tensor(0), call.result_dtype());
    return call.add(CumSum{resolve_axis(call.integer(1), x.rank())}, {x});
  };
  table["topk.values"] = [](Arguments& call) {
    return call.add(TopK{call.integer(1), call.flag(3)}, {rows_in(call, 2)});
  };
}

KernelTable make_kernel_table() {
  KernelTable table;
  for (const auto add : {add_elementwise_kernels, add_movement_kernels, add_layer_kernels, add_reduction_kernels})
    add(table);
  return table;
}

}  // namespace

KernelGraph read_kernel_call(const pte::Method& method, const pte::Instruction& call) {
  static const KernelTable table = make_kernel_table();
  constexpr std::string_view kPrefix = "aten::";
  const pte::Kernel& kernel = method.kernels[call.index];
  const std::string name = format("{}.{}", kernel.name, kernel.overload);
  const auto found = name.starts_with(kPrefix) ? table.find(name.substr(kPrefix.size())) : table.end();
  if (found == table.end())
    fail("calls the CPU kernel {}, which this runtime lacks; compile the model with hexcast", name);
  KernelArguments arguments(method, call);
  return with_context("the CPU kernel " + name, [&] { return arguments.finish(found->second(arguments)); });
}

}  // namespace hexcast::runtime
