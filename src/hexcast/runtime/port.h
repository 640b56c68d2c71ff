#pragma once

#include "hexcast/ir/encoding.h"
#include "hexcast/qnn/graph.h"

namespace hexcast::runtime {

/// An input or output of a method.
struct Port {
  DType dtype;
  Shape shape;
  /// The scale and zero point, if the port holds quantized integers.
  qnn::Quantization quantization = {};

  size_t byte_size() const { return bytes_for(dtype, shape); }
  /// real = (integer - zero point) * scale. A port that is not quantized has a scale of 1 and a zero point of 0.
  float scale() const { return quantization.scales.empty() ? 1 : quantization.scales[0]; }
  int32_t zero_point() const { return quantization.scales.empty() ? 0 : quantization.zero_points[0]; }

  /// These two convert a tensor from and to the port's encoding, if it has one.
  Tensor to_reals(const Tensor& values) const;
  Tensor from_reals(const Tensor& reals) const;
};

std::optional<ir::Encoding> encoding_of(const Port& port);

}  // namespace hexcast::runtime
