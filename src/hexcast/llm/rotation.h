#pragma once

#include "hexcast/base/tensor.h"

namespace hexcast::llm {

/// A fixed orthogonal map that spreads one element evenly over all: signs, a Hadamard transform over the size's power
/// of two, and a Hartley transform over the rest. Bundles depend on it, so it must not change.
class Rotation {
 public:
  explicit Rotation(int64_t size);

  /// Turns each run of `size` floats.
  void apply(Tensor& tensor) const;
  /// The same along the first axis of a matrix.
  void apply_to_columns(Tensor& matrix) const;

 private:
  void rotate_vector(float* values, std::vector<float>& scratch) const;

  int64_t size_;
  int64_t odd_;
  std::vector<float> signs_;
  std::vector<float> hartley_;
};

}  // namespace hexcast::llm
