#pragma once

#include "hexcast/ir/type.h"

// Except for GroupNorm, these ops work along the last axis, the only one that the NPU accepts. Import transposes any
// other axis to the end.

namespace hexcast::ir {

struct Softmax {
  bool log = false;

  static constexpr Traits kTraits = {.is_rowwise = true};
  std::string_view name() const { return log ? "log_softmax" : "softmax"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Softmax&) const = default;
};

/// Inputs: x, gain, bias.
struct LayerNorm {
  double epsilon;

  static constexpr Traits kTraits = {.is_rowwise = true, .is_norm = true};
  static std::string_view name() { return "layer_norm"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const LayerNorm&) const = default;
};

/// Inputs: x, gain.
struct RmsNorm {
  double epsilon;

  static constexpr Traits kTraits = {.is_rowwise = true, .is_norm = true};
  static std::string_view name() { return "rms_norm"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const RmsNorm&) const = default;
};

/// Normalizes each group of an image's channels over all its pixels. Inputs: x, and a gain and a bias for each channel.
/// Import spells this op as a layer norm, and only the compiler finds it again.
struct GroupNorm {
  int64_t groups;
  double epsilon;
  bool channels_last = false;

  static std::string_view name() { return "group_norm"; }
  static Flow flow() { return Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const GroupNorm&) const = default;
};

using NormOps = OpList<Softmax, LayerNorm, RmsNorm, GroupNorm>;

}  // namespace hexcast::ir
