#pragma once

#include <optional>

#include "hexcast/base/tensor.h"

namespace hexcast::tasks {

/// The ways in which a detector's outputs hold its objects. docs/detection.md describes each.
enum class HeadKind : uint8_t { Detr, DetrSigmoid, YoloV8, YoloV5, Rows, Boxes };

std::string_view name_of(HeadKind kind);
std::optional<HeadKind> head_named(std::string_view name);

/// Tells the head from the outputs for one image of this size. Returns nothing where two heads could have such outputs.
std::optional<HeadKind> recognize_head(const Tensors& outputs, int64_t height, int64_t width);

}  // namespace hexcast::tasks
