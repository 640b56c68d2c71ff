#include "hexcast/compiler/compiler.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/conversions.h"
#include "hexcast/compiler/image_inputs.h"
#include "hexcast/compiler/quantized_ports.h"
#include "hexcast/compiler/shards.h"
#include "hexcast/passes/passes.h"

namespace hexcast::compiler {
namespace {

Form with_options(Form form, const Options& options) {
  form.workarounds = options.workarounds;
  form.has_quantized_ports = options.settings.quantized_io;
  form.vtcm_mb = options.chip.vtcm_mb;
  return form;
}

Candidate candidate_in(const Form& form, const ir::Graph& graph, const ir::Method& method, const Options& options,
                       Toolchain& toolchain) {
  Placement placement = place(graph, options.chip, options.runtime, toolchain, form);
  if (options.settings.quantized_io) placement = with_quantized_ports(std::move(placement), options.float_input);
  if (placement.runtime->keeps_names()) placement.names = name_ports(placement.graph, method);
  Candidate candidate = partitioned(form, std::move(placement));
  const ir::Graph& placed = candidate.placement->graph;
  const std::vector<std::string> cuts =
      method.cuts.empty() ? choose_cuts(placed, candidate.segments, options.settings.shards) : method.cuts;
  if (!cuts.empty()) candidate.segments = cut_into_shards(placed, candidate.segments, cuts);
  return candidate;
}

/// No rule tells which view of an output is the fastest, and the best one on one chip can be twice as slow on another.
/// So views are tried where the compiler estimates this very chip, and where the model compiles quickly or is tuned.
bool is_worth_a_view(const Candidate& usual, const Form& form, const Options& options) {
  constexpr double kMsPerElement = 3e-7;
  constexpr double kLeastShare = 0.05;
  constexpr double kMostWeightBytes = 5e7;
  constexpr size_t kMostNodes = 1000;
  if (!options.chip.has_latency_estimate() || !options.runtime.get().hides_ports) return false;
  const ir::Graph& graph = usual.placement->graph;
  const int64_t size = viewed_output_size(graph, form.output_block);
  if (size == 0 || options.settings.tune) return size > 0;
  const latency::Prediction rough = usual.predict(options.chip);
  return kMsPerElement * static_cast<double>(size) >= kLeastShare * (rough.latency.predicted - rough.call_ms) &&
         rough.latency.basis->work.at("weights") <= kMostWeightBytes && graph.nodes.size() <= kMostNodes;
}

/// Compiles each form that differs from the others and runs on the same processors, and keeps the cheapest. Without the
/// option to tune, those are only the views of large outputs.
void tune(const ir::Graph& graph, const Options& options, Toolchain& toolchain, CompiledMethod& method) {
  std::vector<Candidate> candidates = {method.kept};
  for (const Form& form : forms_to_try().subspan(1)) {
    if (form.views_outputs()) {
      if (is_worth_a_view(method.kept, form, options))
        candidates.emplace_back(method.kept).form = with_options(form, options);
    } else if (options.settings.tune) {
      Candidate next = candidate_in(with_options(form, options), graph, method.source, options, toolchain);
      if (is_worth_trying(next, candidates)) candidates.push_back(std::move(next));
    }
  }
  if (candidates.size() == 1 && !options.settings.tune) return;
  compile_candidates(toolchain, candidates, method.source.name);
  const Candidate& kept = cheapest(candidates);
  method.kept = kept;
  if (!kept.costs()) return;
  for (const Candidate& each : candidates)
    method.trials.push_back({std::string(each.form.name), each.costs(), &each == &kept});
}

/// The result has binaries only if it was tuned.
CompiledMethod plan_method(const ir::Method& method, const Options& options, Toolchain& toolchain) {
  const bool is_quantized = method.graph.is_quantized();
  if (!options.chip.has_fp16 && !is_quantized) {
    fail("is a float model, but {} has no fp16; run `hexcast quantize` with {} first", options.chip.name,
         spelled("soc", options.chip.name));
  }
  const auto take_images = [&](const ir::Graph& each) { return with_image_inputs(each, options.images); };
  const ir::Graph graph =
      options.images.empty() ? method.graph : passes::run_pass(method.graph, {"with_image_inputs", take_images});
  CompiledMethod planned = {method, is_quantized, options.images,
                            candidate_in(form_for(options), graph, method, options, toolchain)};
  planned.source.graph = {};
  require_runnable(coverage_of(*planned.kept.placement), options);
  if (options.form.empty()) tune(graph, options, toolchain, planned);
  return planned;
}

/// The calls are most of a tiny model's time. A second compile of a huge model would take too much memory, or much
/// longer than the first.
bool is_worth_an_estimate(const Candidate& candidate, const qnn::Chip& chip) {
  // Counted work can be several times too low.
  constexpr double kLeastMs = 0.03;
  constexpr double kMostWeightBytes = 1e9;
  constexpr size_t kMostNodes = 4000;
  if (candidate.placement->graph.nodes.size() > kMostNodes) return false;
  const latency::Prediction rough = candidate.predict(latency::reference_chip(chip));
  return rough.latency.predicted - rough.call_ms >= kLeastMs &&
         rough.latency.basis->work.at("weights") <= kMostWeightBytes;
}

CompiledModule link_with(Toolchain& toolchain, std::vector<CompiledMethod> methods, const Options& options) {
  const bool shares_weights = options.share_weights && methods.size() > 1;
  std::vector<NamedCandidate> pending;
  std::vector<NamedCandidate> estimated;
  for (CompiledMethod& method : methods) {
    if (options.asks_for_estimate && !method.kept.reference && is_worth_an_estimate(method.kept, options.chip))
      estimated.push_back({method.source.name, &method.kept});
    if (shares_weights || method.kept.binaries.empty()) pending.push_back({method.source.name, &method.kept});
  }
  if (!pending.empty() || !estimated.empty()) compile_together(toolchain, pending, shares_weights, estimated);
  for (CompiledMethod& method : methods) method.prediction = method.kept.predict(options.chip);
  return {std::move(methods), shares_weights};
}

}  // namespace

std::string CompiledModule::sdk_version() const {
  for (const CompiledMethod& method : methods) {
    if (!method.kept.binaries.empty()) return method.kept.binaries.back().info.sdk_version;
  }
  return "";
}

Form form_for(const Options& options) {
  const std::span<const Form> forms = forms_to_try();
  const auto named = options.form.empty() ? forms.begin() : std::ranges::find(forms, options.form, &Form::name);
  if (named == forms.end())
    fail("the recipe's repair names the form \"{}\", which hexcast does not have", options.form);
  return with_options(*named, options);
}

Coverage coverage_of(const Placement& placement) {
  Coverage coverage = {placement.graph.nodes.size(), {}, placement.in_fp16, {}};
  for (const auto& [index, reason] : placement.on_cpu) {
    const ir::Node& node = placement.graph.nodes[index];
    if (placement.runtime->has_cpu_kernels(placement.graph, node)) {
      coverage.on_cpu.push_back(node.origin->note(reason));
    } else {
      coverage.refused.push_back(node.origin->note(format(
          "{}, and {} has no CPU kernel for it; write it with other operators", reason, placement.runtime->name)));
    }
  }
  return coverage;
}

Coverage check(const ir::Graph& graph, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  const Candidate placed = partitioned({}, place(graph, options.chip, options.runtime, toolchain));
  Coverage coverage = coverage_of(*placed.placement);
  coverage.latency = placed.predict(options.chip).latency;
  return coverage;
}

double rough_latency(const ir::Graph& graph, const qnn::Chip& chip) {
  Context unseen = context();
  unseen.on_pass = nullptr;
  const ContextScope scope(unseen);
  const ir::Graph formed =
      in_form(make_conversions_explicit(with_cheap_layouts(graph, chip), chip), {.vtcm_mb = chip.vtcm_mb});
  latency::Schedule schedule = {formed};
  for (size_t i = 0; i < formed.nodes.size(); ++i) {
    if (formed.nodes[i].placement == ir::Unit::Cpu) schedule.on_cpu.insert(i);
  }
  return latency::predict(schedule, chip).latency.predicted;
}

void require_runnable(const Coverage& coverage, const Options& options) {
  if (!coverage.refused.empty()) {
    fail("{} cannot run {}:\n{}", options.chip.name, count_of(coverage.refused.size(), "node"),
         describe(coverage.refused));
  }
  if (!options.settings.allow_fallback && !coverage.on_cpu.empty()) {
    fail("{} would run on the CPU, which {} forbids:\n{}", count_of(coverage.on_cpu.size(), "node"),
         spelled("no_fallback"), describe(coverage.on_cpu));
  }
}

CompiledModule compile(const ir::Module& module, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  std::vector<CompiledMethod> methods;
  for (const ir::Method& method : module.methods) methods.push_back(plan_method(method, options, toolchain));
  return link_with(toolchain, std::move(methods), options);
}

CompiledModule link(std::vector<CompiledMethod> methods, const Options& options) {
  Toolchain toolchain(options.qnn, options.chip, options.cache);
  return link_with(toolchain, std::move(methods), options);
}

}  // namespace hexcast::compiler
