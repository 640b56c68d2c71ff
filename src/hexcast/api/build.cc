#include <utility>

#include "hexcast/api/pictures.h"
#include "hexcast/api/quantizer.h"
#include "hexcast/device/device.h"

namespace hexcast {
namespace {

const Path& measured_list(const BuildOptions& options) {
  return options.eval_list.empty() ? options.input_list : options.eval_list;
}

CompileOptions compile_options(const BuildOptions& options) {
  return {options.model,  options.output_folder, options.chip,         options.compilation,
          options.shapes, options.qnn,           options.preprocessing};
}

void check_device(const BuildOptions& options) {
  device::Device device(options.device, api::resolve(options.qnn));
  device.prepare_for({.chip = api::resolve(options.chip), .sdk_version = qnn_version(options.qnn)});
}

/// Finds whatever stands in the way before the time for calibration is spent.
aten::Model load_and_check(const BuildOptions& options) {
  const compiler::Options target = api::resolve(compile_options(options));
  aten::Model model = api::load_for_calibration(options.model, options.shapes);
  const formats::InputList list(measured_list(options), api::input_specs(model.graph), options.preprocessing);
  list.read(0);
  api::top1_metric(options.scoring.labels, list);
  with_context(options.model.string(), [&] {
    api::picture_inputs(model, compile_options(options));
    compiler::require_runnable(api::check_for_chip(model.graph, target), target);
  });
  return model;
}

BuildResult compile_and_compare(const BuildOptions& options, std::optional<QuantizeResult> quantized,
                                const std::vector<size_t>& held_out) {
  CompileOptions compilation = compile_options(options);
  CompareOptions comparison = {options.model,
                               {},
                               {},
                               measured_list(options),
                               options.output_folder,
                               options.emulated_samples,
                               options.qnn,
                               options.per_layer,
                               options.preprocessing,
                               options.scoring,
                               options.device};
  if (quantized) {
    compilation.model = comparison.quantized = quantized->quantized;
    compilation.shapes.clear();
  }
  BuildResult result = {std::move(quantized), compile(compilation), std::nullopt};
  if (options.emulated_samples > 0 || options.device.is_given()) comparison.compiled = result.compiled.pte;
  if (!result.quantized && comparison.compiled.empty()) return result;
  result.compared = api::compare(comparison, options.eval_list.empty() ? held_out : std::vector<size_t>());
  result.is_measured_on_calibration =
      result.quantized && result.quantized->sample_count > 0 && options.eval_list.empty() && held_out.empty();
  return result;
}

/// By how much the worst figure of the report lies below the target.
double shortfall_of(const BuildResult& result) {
  const std::optional<SearchResult>& search = result.quantized->search;
  double shortfall = -ir::kInfinity;
  for (const analysis::Comparison& comparison : result.compared->report.comparisons) {
    if (comparison.reference == "float" && search && search->target.sqnr_db)
      shortfall = std::max(shortfall, *search->target.sqnr_db - comparison.sqnr_db());
  }
  return shortfall;
}

/// The NPU is a little less exact than the host engine. While that misses the target, the search aims higher.
BuildResult build_and_confirm(const BuildOptions& options, api::Quantizer& quantizer) {
  constexpr int kMostRetries = 3;
  constexpr double kSpareDb = 0.5;
  const auto finish = [&](const search::Outcome& outcome) {
    return compile_and_compare(options, quantizer.save(outcome), quantizer.held_out());
  };
  search::Outcome best = quantizer.run();
  BuildResult result = finish(best);

  for (int retry = 0; retry < kMostRetries && result.quantized->search->is_met && shortfall_of(result) > 0; ++retry) {
    const double reached = best.judgement.sqnr_db - best.judgement.doubt_db - *result.quantized->search->target.sqnr_db;
    search::Outcome next = quantizer.run(reached + shortfall_of(result) + kSpareDb * (retry + 1));
    if (next.judgement.sqnr_db <= best.judgement.sqnr_db) break;
    BuildResult tried = finish(next);
    if (shortfall_of(tried) >= shortfall_of(result)) {
      // The files must be the better model's again.
      result = finish(best);
      break;
    }
    best = std::move(next);
    result = std::move(tried);
  }
  if (SearchResult& search = *result.quantized->search; search.is_met && shortfall_of(result) > 0) {
    search.is_met = false;
    search.obstacles = quantizer.find_obstacles(best);
  }
  return result;
}

}  // namespace

BuildResult build(const BuildOptions& options) {
  const QuantizeOptions quantization = {options.model,        options.input_list,    options.output_folder,
                                        options.quantization, options.chip,          options.shapes,
                                        options.eval_list,    options.preprocessing, options.scoring};
  if (options.device.is_given()) check_device(options);
  api::Plan plan = api::make_plan(quantization, "auto");
  plan.recipe.options.allows_cpu = options.compilation.allow_fallback;
  if (!plan.recipe.options.scheme.weights && plan.recipe.rules.empty())
    return compile_and_compare(options, std::nullopt, {});
  aten::Model model = load_and_check(options);
  if (model.graph.is_quantized())
    return compile_and_compare(options, api::save_as_given(std::exchange(model, {}), quantization), {});
  api::Quantizer quantizer(std::exchange(model, {}), quantization, plan);
  if (!plan.target) return compile_and_compare(options, quantizer.run_and_save(), quantizer.held_out());
  return build_and_confirm(options, quantizer);
}

}  // namespace hexcast
