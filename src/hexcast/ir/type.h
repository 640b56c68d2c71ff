#pragma once

#include <optional>
#include <vector>

#include "hexcast/ir/encoding.h"

namespace hexcast::ir {

/// A quantized tensor is a float32 one whose values lie on the grid of its encoding. An op computes on real values,
/// and its result is then rounded to the encoding of its output.
struct Type {
  DType dtype = DType::F32;
  Shape shape;
  std::optional<Encoding> encoding = std::nullopt;

  int64_t rank() const { return std::ssize(shape); }
  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

/// How quantization passes through an op.
enum class Flow : uint8_t {
  Computes,  ///< It makes new values, which get an encoding of their own.
  Moves,     ///< Its values are those of its first input, and keep that encoding.
  Joins,     ///< Its values come from several sources, which must all have the output's encoding.
};

}  // namespace hexcast::ir
