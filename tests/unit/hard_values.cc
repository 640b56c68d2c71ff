#include "hard_values.h"

#include <algorithm>
#include <cmath>

#include "hexcast/base/error.h"

namespace hexcast::test {

const std::vector<std::string>& kinds_of_hard_values() {
  static const std::vector<std::string> kinds = {"unit",   "positive", "tiny",    "large",
                                                 "offset", "sparse",   "uniform", "wide"};
  return kinds;
}

Tensor hard_values(Random& random, std::string_view kind, const Shape& shape) {
  if (kind == "unit") return random.tensor(shape);
  if (kind == "positive") return random.tensor(shape, 0, 1);
  if (kind == "tiny") return random.tensor(shape, -1e-3, 1e-3);
  if (kind == "large") return random.tensor(shape, -3000, 3000);
  if (kind == "offset") return random.tensor(shape, 96, 104);
  if (kind == "uniform") return Tensor::full(DType::F32, shape, 0.5);
  if (kind != "sparse" && kind != "wide") throw UsageError(format("there are no {} values", kind));
  Tensor values = random.tensor(shape);
  for (float& value : values.mutable_values<float>()) {
    if (kind == "sparse") value *= random.between(0, 3) == 0 ? 4 : 0;
    if (kind == "wide") value = static_cast<float>(Half(std::ldexp(value, static_cast<int>(random.between(-12, 8)))));
  }
  return values;
}

std::vector<float> all_halves(double low, double high) {
  constexpr uint32_t kMinusZero = 0x8000;
  std::vector<float> values;
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    Half half;
    half.bits = static_cast<uint16_t>(bits);
    const auto value = static_cast<float>(half);
    if (value >= low && value <= high && (bits != kMinusZero || low < 0)) values.push_back(value);
  }
  std::ranges::sort(values);
  return values;
}

}  // namespace hexcast::test
