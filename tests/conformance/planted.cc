#include "planted.h"

#include <numeric>

#include "check.h"
#include "emulate.h"
#include "hexcast/api/checks.h"
#include "hexcast/api/llm_build.h"
#include "hexcast/aten/plain_model.h"
#include "hexcast/ir/reference.h"
#include "hexcast/ir/rewrite.h"

namespace hexcast::conformance {
namespace {

using namespace ir;

constexpr const char* kInnocent = "innocent";

/// The trigger between two halves of an MLP. With `watched`, the model returns only the elements that go wrong, as a
/// classifier's answer may rest on a few.
Graph among_layers(const Graph& trigger, const Finding* watched) {
  Builder builder;
  test::Random random(1);
  const auto layers = [&](Var x) {
    builder.set_origin(std::make_shared<Origin>(Origin{"layer", kInnocent, "", ""}));
    for (int layer = 0; layer < 2; ++layer)
      x = clamp(linear(x, builder.constant(random.tensor({32, 32}, -0.3, 0.3)), std::nullopt), 0, kInfinity);
    return x;
  };
  std::vector<std::optional<Var>> vars = copy_sources(trigger, builder);
  const Var hidden = layers(builder.input("features", {DType::F32, {4, 32}}));
  for (const Node& node : trigger.nodes) {
    builder.set_origin(std::make_shared<Origin>(Origin{std::string(name_of(node.op)), "trigger", "", ""}));
    Vars inputs;
    for (const ValueId id : node.inputs) inputs.push_back(vars[id].value());
    const Vars results = builder.add_node(node.op, inputs);
    builder.set_encoding(results[0], trigger.type(node.outputs[0]).encoding);
    for (size_t i = 0; i < results.size(); ++i) vars[node.outputs[i]] = results[i];
  }
  Vars outputs;
  for (const ValueId id : trigger.outputs) outputs.push_back(vars[id].value());
  if (watched != nullptr)
    outputs = {gather(reshape(outputs[watched->output], {-1}), 0, indices_of(builder, watched->wrong))};
  outputs.push_back(layers(hidden));
  return builder.finish(outputs);
}

/// It is independent of the pipeline's measures, and passes over the infinities that the NPU does not have. Integers
/// are wrong if more than 1% of them are.
double plain_sqnr_db(const Tensors& exact, const Tensors& found) {
  double worst = kInfinity;
  for (size_t output = 0; output < exact.size(); ++output) {
    const std::vector<double> wanted = exact[output].to_vector<double>();
    const std::vector<double> got = found[output].to_vector<double>();
    if (!is_float(exact[output].dtype())) {
      const size_t wrong =
          std::transform_reduce(wanted.begin(), wanted.end(), got.begin(), size_t{0}, std::plus{}, std::not_equal_to{});
      if (100 * wrong > wanted.size()) return -kInfinity;
      continue;
    }
    Energy energy;
    for (size_t i = 0; i < wanted.size(); ++i) energy.add(wanted[i], got[i]);
    worst = std::min(worst, energy.sqnr_db());
  }
  return worst;
}

class Trial {
 public:
  Trial(Graph graph, Tensors sample, std::string chip, passes::Workarounds workarounds)
      : graph_(std::move(graph)),
        sample_(std::move(sample)),
        chip_(std::move(chip)),
        workarounds_(workarounds),
        exact_(run_reference(graph_, sample_)),
        // Where the precision itself gives less, the model with its workaround is the measure.
        least_db_(std::min(30.0, plain_sqnr_db(exact_, test::emulate(graph_, sample_, chip_).outputs) - 6)) {}

  bool is_wrong_unchecked() const {
    try {
      return !(plain_sqnr_db(exact_, test::emulate(graph_, sample_, chip_, workarounds_).outputs) >= least_db_);
    } catch (const Error&) {
      return true;
    }
  }

  Planted build() const {
    const pipeline::Model model =
        pipeline::rewrite_model(aten::plain_model(graph_), pipeline::usual_passes(workarounds_));
    const pipeline::Dataset dataset = {
        {1, [&](size_t) { return sample_; }}, [](size_t) { return "the sample"; }, {}, {0}};
    const pipeline::Checker checker(model, dataset, {.effort = {.compiled_count = 1}});
    const pipeline::Target target = {
        {.chip = qnn::find_chip(chip_), .runtime = emit::kExecuTorch, .workarounds = workarounds_},
        {},
        api::runner_on({}, nullptr)};
    const pipeline::Built built = compile_and_check(model.rewritten.as_method(), "fp16", target, checker);

    const analysis::Verdict& verdict = *built.checked.report.verdict;
    const double sqnr_db = plain_sqnr_db(exact_, built.compiled->outputs.at(0));
    Planted result = {sqnr_db >= least_db_ ? Planted::Outcome::Repaired : Planted::Outcome::Missed,
                      format("{:.1f} dB", sqnr_db)};
    if (!verdict.has_passed()) result = {Planted::Outcome::Refused, verdict.problems.front()};
    for (size_t i = 0; i < verdict.faults.size(); ++i) {
      result.details += format("; {} to {}", verdict.faults[i].node.op, verdict.faults[i].repair);
      result.blames_innocent = result.blames_innocent || verdict.faults[i].node.module == kInnocent;
      result.has_reproducing_case = result.has_reproducing_case || built.compiled->cases[i].is_reproduced;
    }
    return result;
  }

 private:
  Graph graph_;
  Tensors sample_;
  std::string chip_;
  passes::Workarounds workarounds_;
  Tensors exact_;
  double least_db_;
};

}  // namespace

Planted plant(passes::Fault fault) {
  const Case reproducer = reproducer_of(fault).with("chip", split(row_of(fault).chips, ' ').back());
  auto [trigger, sample] = prepare(reproducer, {fault});
  sample.push_back(test::Random(2).tensor({4, 32}));
  std::optional<Trial> trial(std::in_place, among_layers(trigger, nullptr), sample, chip_of(reproducer).name,
                             passes::Workarounds{fault});
  if (!trial->is_wrong_unchecked()) {
    const Finding finding = check(reproducer, {fault});
    if (!finding.wrong.empty())
      trial.emplace(among_layers(trigger, &finding), sample, chip_of(reproducer).name, passes::Workarounds{fault});
    if (!trial->is_wrong_unchecked()) return {Planted::Outcome::Harmless, ""};
  }
  try {
    return trial->build();
  } catch (const Error& error) {
    return {Planted::Outcome::Refused, replaced(error.what(), "\n", " ")};
  }
}

analysis::Verdict plant_in_language_model(passes::Workarounds workarounds, const Path& checkpoint, const Path& bundle,
                                          const std::string& scheme) {
  const LlmBuildOptions options = {.source = {checkpoint.string()},
                                   .output_folder = bundle,
                                   .chip = {"SM8750"},
                                   .scheme = scheme,
                                   .calibration_tokens = 256,
                                   .prefill_tokens = 8,
                                   .context = 64};
  return *api::build_bundle(options, workarounds).report.verdict;
}

}  // namespace hexcast::conformance
