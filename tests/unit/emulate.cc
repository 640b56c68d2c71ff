#include "emulate.h"

#include "hexcast/aten/export.h"
#include "hexcast/emit/pte.h"
#include "hexcast/passes/passes.h"
#include "hexcast/platforms/emulator.h"
#include "hexcast/quant/quantize.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::test {

ir::Graph quantized(const ir::Graph& graph, const Tensors& sample, const quant::Options& options) {
  const ir::Graph result =
      quant::quantize(passes::legalize(passes::simplify(graph)), {1, [&](size_t) { return sample; }}, options);
  return aten::import_program(aten::export_program(aten::plain_model(result))).graph;
}

/// On some graphs, Qualcomm's compiler takes all memory and never ends.
constexpr double kLongestWait = 100;

Emulated emulate(const ir::Graph& graph, const Tensors& sample, const std::string& chip,
                 passes::Workarounds workarounds) {
  const compiler::Options options = {.chip = qnn::find_chip(chip),
                                     .qnn = {.timeout_seconds = kLongestWait},
                                     .runtime = emit::kExecuTorch,
                                     .workarounds = workarounds};
  const compiler::CompiledModule compiled =
      compiler::compile({{{passes::legalize(passes::simplify(graph), workarounds)}}}, options);
  runtime::Runner runner(emit::to_pte(compiled, options).methods.front(), platforms::emulator({}));
  return {runner.run(sample), coverage_of(*compiled.methods.front().kept.placement)};
}

}  // namespace hexcast::test
