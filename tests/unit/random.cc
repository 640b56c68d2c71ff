#include "random.h"

#include <cmath>

#include "hexcast/base/energy.h"
#include "hexcast/base/error.h"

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

double sqnr_db(const Tensors& expected, const Tensors& actual, Nans nans) {
  if (expected.size() != actual.size()) fail("there are {} outputs, and not {}", actual.size(), expected.size());
  double worst = std::numeric_limits<double>::infinity();
  for (size_t output = 0; output < expected.size(); ++output) {
    if (expected[output].shape() != actual[output].shape()) fail("output {} has another shape", output);
    const std::vector<double> wanted = expected[output].to_vector<double>();
    const std::vector<double> found = actual[output].to_vector<double>();
    Energy energy;
    for (size_t i = 0; i < wanted.size(); ++i) {
      // This leaves out the places where the reference is not finite.
      energy.add(wanted[i], found[i]);
      const bool is_nan = std::isnan(wanted[i]);
      if (is_nan && nans == Nans::Forbidden) fail("the reference has NaN at element {} of output {}", i, output);
      const bool differs = is_nan ? !std::isnan(found[i]) : std::isinf(wanted[i]) && found[i] != wanted[i];
      if (differs) worst = -std::numeric_limits<double>::infinity();
    }
    worst = std::min(worst, energy.sqnr_db());
  }
  return worst;
}

}  // namespace hexcast::test
