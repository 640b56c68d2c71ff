#include "hexcast/cli/results.h"

#include "hexcast/base/overloaded.h"

namespace hexcast::cli {

bool misses_target(const Result& result) {
  const auto misses = [](const QuantizeResult& quantized) { return quantized.search && !quantized.search->is_met; };
  const auto build_misses = [&](const BuildResult& built) { return built.quantized && misses(*built.quantized); };
  return std::visit(Overloaded{misses, build_misses, [](const auto&) { return false; }}, result);
}

}  // namespace hexcast::cli
