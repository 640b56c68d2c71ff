#pragma once

#include "hexcast/ir/type.h"

// Ops on images and volumes. Like Conv, each is written for [batch, channels, space...]; when `channels_last` is
// set, ir/op.h turns the first input and the output round for it.

namespace hexcast::ir {

/// Rank 4 or 5. Windows are placed as PyTorch places them.
struct Pool {
  enum class Kind : uint8_t { Max, Average };
  Kind kind;
  Ints kernel;
  Ints stride;
  Ints padding;
  bool ceil_mode = false;
  /// Whether an average divides by the padded positions too. What hangs over in ceil mode never counts.
  bool count_padding = false;
  bool channels_last = false;

  std::string_view name() const { return kind == Kind::Max ? "max_pool" : "avg_pool"; }
  Flow flow() const { return kind == Kind::Max ? Flow::Moves : Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Pool&) const = default;
};

/// The number of windows along one axis.
int64_t pooled_size(int64_t size, int64_t span, int64_t stride, int64_t padding, bool ceil_mode);

/// Rank 4. Without `align_corners`, linear sampling is at pixel centres; nearest always rounds down from the corner.
struct Resize {
  enum class Mode : uint8_t { Nearest, Linear };
  Mode mode;
  Shape size;
  bool align_corners = false;
  bool channels_last = false;

  /// An output index reads `low`, and `high` with the share `weight`.
  struct Blend {
    int64_t low;
    int64_t high;
    float weight;
  };
  std::vector<Blend> blends(int64_t input_size, int64_t output_size) const;

  static std::string_view name() { return "resize"; }
  Flow flow() const { return mode == Mode::Nearest ? Flow::Moves : Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Resize&) const = default;
};

/// PyTorch's pixel_shuffle, on rank 4.
struct DepthToSpace {
  int64_t block;
  bool channels_last = false;

  static std::string_view name() { return "depth_to_space"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const DepthToSpace&) const = default;
};

/// PyTorch's pixel_unshuffle, on rank 4.
struct SpaceToDepth {
  int64_t block;
  bool channels_last = false;

  static std::string_view name() { return "space_to_depth"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const SpaceToDepth&) const = default;
};

}  // namespace hexcast::ir
