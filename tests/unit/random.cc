#include "random.h"

#include <cmath>

#include "hexcast/analysis/sqnr.h"

namespace hexcast::test {

Ints Random::order(int64_t count) {
  Ints items = sequence(0, count);
  for (int64_t i = count - 1; i > 0; --i) std::swap(items[i], items[between(0, i)]);
  return items;
}

Tensor Random::tensor(const Shape& shape, double low, double high, DType dtype) {
  constexpr int64_t kSteps = 1 << 20;
  std::vector<double> values(element_count(shape));
  for (double& value : values) {
    value = std::lerp(low, high, static_cast<double>(between(0, kSteps)) / kSteps);
    if (!is_float(dtype)) value = std::rint(value);
  }
  const Tensor exact = Tensor::of(shape, values);
  return (is_float(dtype) ? exact.to(DType::F16) : exact).to(dtype);
}

double sqnr_db(const Tensors& expected, const Tensors& actual) {
  analysis::Agreement agreement;
  agreement.add_sample(expected, actual);
  return std::ranges::min(agreement.sqnr_db());
}

}  // namespace hexcast::test
