#pragma once

#include "hexcast/formats/onnx/elements.h"
#include "hexcast/ir/builder.h"

namespace hexcast::onnx {

using ir::Var;
using ir::Vars;

/// What a name of an ONNX graph stands for: a tensor, or a sequence of a fixed number of tensors.
struct Value {
  Vars items;
  /// The type that ONNX gives it. The IR holds any float in float32, and a narrow integer in a byte.
  ElementType type = ElementType::Undefined;
  bool is_sequence = false;
};

/// No tensor may have more elements.
inline constexpr int64_t kMostElements = INT32_MAX;
/// The limit for a table that an operator makes at import, such as the taps of a resize.
inline constexpr int64_t kLargestTable = int64_t{1} << 24;
/// The limit for the steps of a loop or a recurrent layer, which are unrolled.
inline constexpr int64_t kMostSteps = 4096;

}  // namespace hexcast::onnx
