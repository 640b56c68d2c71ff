#pragma once

#include "hexcast/ir/type.h"

namespace hexcast::ir {

struct Reshape {
  Shape shape;

  static constexpr Traits kTraits = {.only_converts = true};
  static std::string_view name() { return "reshape"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  static void evaluate(const Tensors& inputs, Tensors& outputs);
  bool operator==(const Reshape&) const = default;
};

/// Axis i of the output is axis order[i] of the input.
struct Transpose {
  Ints order;

  static constexpr Traits kTraits = {.only_converts = true};
  static std::string_view name() { return "transpose"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Transpose&) const = default;
};

/// Takes `size` elements from `begin` along each axis. A negative step walks backwards.
struct Slice {
  Ints begin;
  Ints step;
  Shape size;

  static std::string_view name() { return "slice"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Slice&) const = default;
};

/// Repeats the whole tensor along each axis. Broadcasting uses this op too.
struct Tile {
  Ints repeats;

  static std::string_view name() { return "tile"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Tile&) const = default;
};

struct Concat {
  int64_t axis;

  static std::string_view name() { return "concat"; }
  static Flow flow() { return Flow::Joins; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Concat&) const = default;
};

struct Pad {
  enum class Mode : uint8_t { Constant, Reflect, Edge };
  Ints before;
  Ints after;
  Mode mode = Mode::Constant;
  double value = 0;

  /// Returns the input index that each output index along an axis copies. The mode must not be Constant.
  Ints sources(int64_t axis, int64_t size) const;

  static std::string_view name() { return "pad"; }
  /// Every encoding holds zero exactly, but another padding value may need a wider encoding.
  Flow flow() const { return mode == Mode::Constant && value != 0 ? Flow::Joins : Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Pad&) const = default;
};

using MovementOps = OpList<Reshape, Transpose, Slice, Tile, Concat, Pad>;

}  // namespace hexcast::ir
