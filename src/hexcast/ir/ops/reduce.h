#pragma once

#include "hexcast/ir/type.h"

namespace hexcast::ir {

/// The reduced axes stay, with size 1.
struct Reduce {
  enum class Kind : uint8_t { Sum, Mean, Max, Min };
  Kind kind;
  Ints axes;  ///< Ascending.

  std::string_view name() const;
  Flow flow() const { return kind == Kind::Max || kind == Kind::Min ? Flow::Moves : Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Reduce&) const = default;
};

/// The int64 index of the first largest or smallest element. The axis stays, with size 1.
struct ArgReduce {
  bool largest;
  int64_t axis;

  static constexpr Traits kTraits = {.finds_indices = true};
  std::string_view name() const { return largest ? "argmax" : "argmin"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const ArgReduce&) const = default;
};

struct CumSum {
  int64_t axis;

  static std::string_view name() { return "cumsum"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const CumSum&) const = default;
};

/// Works along the last axis. Outputs: the sorted values, and their int64 indices. Ties keep their order.
struct TopK {
  int64_t k;
  bool largest;

  static constexpr Traits kTraits = {.is_rowwise = true, .finds_indices = true};
  static std::string_view name() { return "topk"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const TopK&) const = default;
};

using ReductionOps = OpList<Reduce, ArgReduce, CumSum, TopK>;

}  // namespace hexcast::ir
