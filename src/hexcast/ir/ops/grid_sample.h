#pragma once

#include "hexcast/ir/type.h"

namespace hexcast::ir {

/// Inputs: x of rank 4 or 5, and a grid [batch, space..., 2 or 3] of positions from -1 to 1. Each position lists the
/// coordinate of the last axis first.
struct GridSample {
  /// Both enums use PyTorch's numeric codes.
  enum class Mode : uint8_t { Linear, Nearest, Cubic };
  enum class Outside : uint8_t { Zeros, Border, Reflection };

  Mode mode;
  Outside outside;
  bool align_corners;
  bool channels_last = false;

  static std::string_view name() { return "grid_sample"; }
  static Flow flow() { return Flow::Computes; }
  static Types infer(const Types& inputs);
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const GridSample&) const = default;
};

/// Keys' cubic kernel. PyTorch uses a sharpness of -0.75, and -0.5 when it antialiases.
double cubic_weight(double distance, double sharpness);

using SamplingOps = OpList<GridSample>;

}  // namespace hexcast::ir
