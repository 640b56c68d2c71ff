#include "hexcast/quant/scheme.h"

#include <array>

#include "hexcast/base/error.h"

namespace hexcast::quant {
namespace {

constexpr std::array<std::string_view, 3> kObservers = {"MinMaxObserver", "MovingAverageMinMaxObserver",
                                                        "HistogramObserver"};

}  // namespace

const std::vector<Scheme>& schemes() {
  constexpr ir::Grid kSigned2 = {DType::I8, -2, 1};
  constexpr ir::Grid kSigned16 = {DType::I16, -ir::kLargestSecondOperand16, ir::kLargestSecondOperand16};
  static const std::vector<Scheme> all = {
      {"8a8w", ir::kUnsigned8, ir::kSigned8},
      {"8a4w", ir::kUnsigned8, ir::kSigned4},
      {"16a8w", ir::kUnsigned16, ir::kSigned8},
      {"16a4w", ir::kUnsigned16, ir::kSigned4},
      {"16a4w_block", ir::kUnsigned16, ir::kBlockwise4},
      {"16a2w", ir::kUnsigned16, kSigned2},
      {"16a16w", ir::kUnsigned16, kSigned16},
      {"fp16a8w", std::nullopt, ir::kSigned8},
      {"fp16", std::nullopt, std::nullopt},
  };
  return all;
}

const Scheme& find_scheme(std::string_view name) {
  std::vector<std::string> names;
  for (const Scheme& scheme : schemes()) {
    if (name == scheme.name || name == "use_" + scheme.name) return scheme;
    names.push_back(scheme.name);
  }
  throw UsageError(format("unknown scheme {}{}; choose one of {}", name, suggestion(name, names), join(names, ", ")));
}

Observer find_observer(std::string_view name) {
  const auto* found = std::ranges::find(kObservers, name);
  if (found == kObservers.end()) {
    const std::vector<std::string> names(kObservers.begin(), kObservers.end());
    throw UsageError(
        format("unknown observer {}{}; choose one of {}", name, suggestion(name, names), join(names, ", ")));
  }
  return static_cast<Observer>(found - kObservers.begin());
}

std::string_view name_of(Observer observer) { return kObservers.at(static_cast<size_t>(observer)); }

}  // namespace hexcast::quant
