#include "hexcast/quant/scheme.h"

#include "hexcast/base/error.h"

namespace hexcast::quant {

const std::vector<Scheme>& schemes() {
  constexpr ir::Grid kSigned4 = {DType::I8, -7, 7};
  constexpr ir::Grid kSigned8 = {DType::I8, -127, 127};
  constexpr ir::Grid kSigned16 = {DType::I16, -ir::kLargestFactor16, ir::kLargestFactor16};
  static const std::vector<Scheme> all = {
      {"8a8w", ir::kUnsigned8, kSigned8},     {"8a4w", ir::kUnsigned8, kSigned4},
      {"16a8w", ir::kUnsigned16, kSigned8},   {"16a4w", ir::kUnsigned16, kSigned4},
      {"16a16w", ir::kUnsigned16, kSigned16},
  };
  return all;
}

Scheme find_scheme(std::string_view name) {
  std::vector<std::string> names;
  for (const Scheme& scheme : schemes()) {
    if (name == scheme.name || name == "use_" + scheme.name) return scheme;
    names.push_back(scheme.name);
  }
  throw UsageError(
      format("unknown scheme {}; choose one of {}. For fp16, compile the float model", name, join(names, ", ")));
}

Observer find_observer(std::string_view name) {
  if (name == "MinMaxObserver") return Observer::MinMax;
  if (name == "MovingAverageMinMaxObserver") return Observer::MovingAverage;
  if (name == "HistogramObserver") return Observer::Histogram;
  throw UsageError(
      format("unknown observer {}; choose MinMaxObserver, MovingAverageMinMaxObserver or HistogramObserver", name));
}

}  // namespace hexcast::quant
