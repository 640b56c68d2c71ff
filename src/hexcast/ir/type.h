#pragma once

#include <optional>
#include <vector>

#include <variant>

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
  Computes,  ///< The op computes new values, which get an encoding of their own.
  Moves,     ///< The op copies values from its first input, and they keep that input's encoding.
  Joins,     ///< The op copies values from several sources, which must all have the output's encoding.
};

/// What passes may assume of an op, beside its `Flow`. An op declares a `kTraits` if any of these holds for it.
struct Traits {
  /// Each output element depends only on the input elements at its own position.
  bool is_elementwise = false;
  /// Each output row along the last axis depends only on that row of the first input. Further inputs are parameters.
  bool is_rowwise = false;
  /// The op normalizes each row, and then multiplies it by its second input, the gain.
  bool is_norm = false;
  /// The op's last output holds the indices of the largest or the smallest elements.
  bool finds_indices = false;
  /// Each output element is a copy of the input element at a position that the shapes alone decide.
  bool rearranges = false;
  /// The op changes only the encoding or the layout of a tensor.
  bool only_converts = false;
};

/// The ops of one header in ops/. ir/op.h joins these lists into one variant.
template <class... Ops>
struct OpList {
  using Variant = std::variant<Ops...>;

  template <class... Others>
  OpList<Ops..., Others...> operator+(OpList<Others...>) const;
};

}  // namespace hexcast::ir
