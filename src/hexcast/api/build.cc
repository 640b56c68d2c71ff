#include "hexcast/api/common.h"

namespace hexcast {
namespace {

/// Finds whatever stands in the way before the time for calibration is spent.
QuantizeResult check_and_quantize(const BuildOptions& options, const compiler::Options& target, const Path& eval_list) {
  api::resolve(options.quantization, options.chip);
  const aten::Model model = api::load_for_npu(options.model, options.shapes);
  formats::InputList(eval_list, api::input_specs(model.graph)).read(0);
  with_context(options.model.string(),
               [&] { compiler::require_runnable(api::check_for_chip(model.graph, target), target); });
  return api::quantize(model,
                       {options.model, options.input_list, options.output_folder, options.quantization, options.chip});
}

}  // namespace

BuildResult build(const BuildOptions& options) {
  const Path& eval_list = options.eval_list.empty() ? options.input_list : options.eval_list;
  CompileOptions compilation = {options.model,       options.output_folder, options.chip,
                                options.compilation, options.shapes,        options.qnn};
  const compiler::Options target = api::resolve(compilation);
  CompareOptions comparison = {options.model, {}, {}, eval_list, options.output_folder, options.emulated_samples,
                               options.qnn};

  BuildResult result;
  if (options.quantization.scheme != "fp16") {
    result.quantized = check_and_quantize(options, target, eval_list);
    compilation.model = comparison.quantized = result.quantized->quantized;
    compilation.shapes.clear();
  }
  result.compiled = compile(compilation);
  if (options.emulated_samples > 0) comparison.compiled = result.compiled.pte;
  if (result.quantized || options.emulated_samples > 0) result.compared = compare(comparison);
  return result;
}

}  // namespace hexcast
