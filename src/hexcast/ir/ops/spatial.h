#pragma once

#include "hexcast/ir/type.h"

// Ops on images and volumes. Like Conv, each is written for [batch, channels, space...]. When `channels_last` is set,
// `infer` and `evaluate` of ir/op.h transpose the op's first input and its output.

namespace hexcast::ir {

/// Pools a tensor of rank 4 or 5. Windows are placed as PyTorch places them.
struct Pool {
  enum class Kind : uint8_t { Max, Average };
  Kind kind;
  Ints kernel;
  Ints stride;
  Ints padding;
  bool ceil_mode = false;
  /// Whether an average's divisor counts the padding too. Positions beyond the padding in ceil mode never count.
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

/// Resizes an image of rank 4. Without `align_corners`, linear mode samples at pixel centres. Nearest mode always
/// measures from the pixel's corner and rounds down.
struct Resize {
  enum class Mode : uint8_t { Nearest, Linear };
  Mode mode;
  Shape size;
  bool align_corners = false;
  bool channels_last = false;

  /// An output index interpolates between the input indices `low` and `high`. `weight` is the weight of `high`.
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

/// Interleaves the groups of an image's channels, as in ShuffleNet.
struct ChannelShuffle {
  int64_t groups;
  bool channels_last = false;

  static constexpr Traits kTraits = {.rearranges = true};
  static std::string_view name() { return "channel_shuffle"; }
  static Flow flow() { return Flow::Moves; }
  auto attributes() const { return std::tuple(groups); }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const ChannelShuffle&) const = default;
};

using SpatialOps = OpList<Pool, Resize, DepthToSpace, SpaceToDepth, ChannelShuffle>;

}  // namespace hexcast::ir
