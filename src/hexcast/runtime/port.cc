#include "hexcast/runtime/port.h"

namespace hexcast::runtime {

std::optional<ir::Encoding> encoding_of(const Port& port) {
  if (port.quantization.scales.empty() || is_float(port.dtype)) return std::nullopt;
  const ir::Grid grid = visit_dtype(port.dtype, [&]<class T>(T) -> ir::Grid {
    if constexpr (std::is_integral_v<T> && sizeof(T) <= sizeof(int32_t))
      return {port.dtype, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    return {};
  });
  return ir::Encoding{grid, port.quantization.scales, port.quantization.zero_points};
}

Tensor Port::to_reals(const Tensor& values) const {
  const std::optional<ir::Encoding> encoding = encoding_of(*this);
  return encoding ? ir::dequantize(values, *encoding) : values;
}

Tensor Port::from_reals(const Tensor& reals) const {
  const std::optional<ir::Encoding> encoding = encoding_of(*this);
  return encoding ? ir::quantize(reals.to(DType::F32), *encoding) : reals.to(dtype);
}

}  // namespace hexcast::runtime
