#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::llm {

/// A Hadamard rotation: a fixed orthogonal map that spreads an outlier over all elements. It flips signs, and then
/// applies a Hadamard transform over the size's power-of-two factor and a Hartley transform over its odd factor.
/// Bundles depend on this map, so it must not change.
class Rotation {
 public:
  explicit Rotation(int64_t size);

  /// Rotates each consecutive vector of `size` floats, in place.
  void apply(Tensor& tensor) const;
  /// Rotates each column of a matrix.
  void apply_to_columns(Tensor& matrix) const;

 private:
  void rotate_vector(float* values, std::vector<float>& scratch) const;

  int64_t size_;
  int64_t odd_;
  std::vector<float> signs_;
  std::vector<float> hartley_;
};

}  // namespace hexcast::llm
