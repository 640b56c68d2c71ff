#include "hexcast/pipeline/checker.h"

#include <cmath>
#include <numeric>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/analysis/statistics.h"
#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/pipeline/audit.h"
#include "hexcast/pipeline/state_growth.h"
#include "hexcast/pipeline/survey.h"
#include "hexcast/quant/sample_runs.h"

namespace hexcast::pipeline {
namespace {

using search::TestSample;

std::string describe_requirement(const CheckOptions& options) {
  std::vector<std::string> aims;
  for (const search::Scorer& scorer : options.scorers) {
    if (scorer.allowed_drop) aims.push_back(format("a drop in {} of at most {}", scorer.name, *scorer.allowed_drop));
  }
  aims.push_back(describe(options.requirement));
  return join(aims, " and ");
}

bool has_score_target(const CheckOptions& options) {
  return std::ranges::any_of(options.scorers,
                             [](const search::Scorer& scorer) { return scorer.allowed_drop.has_value(); });
}

bool has_target(const CheckOptions& options) { return options.requirement.is_target || has_score_target(options); }

/// If no score has changed, n samples tell only that a change is rarer than about 3 in n (the rule of three).
std::optional<double> bound_of_drop(const search::Scorer& scorer, const std::vector<double>& drops) {
  const double bound = analysis::mean_bound(drops);
  if (scorer.name != kTop1) return bound != analysis::mean_of(drops) ? std::optional(bound) : std::nullopt;
  const double unseen_share = 1 - std::pow(0.05, 1 / static_cast<double>(drops.size()));
  return std::max(bound, analysis::mean_of(drops) + 100 * unseen_share);
}

std::string describe_shortage(const Survey& survey, size_t fresh_count) {
  std::vector<std::string> lost;
  if (survey.repeated_count() > 0) lost.push_back(format("{} repeat another", survey.repeated_count()));
  if (survey.constant_count() > 0) lost.push_back(format("{} are constant", survey.constant_count()));
  const std::string cause = lost.empty() ? "" : format(" ({})", join(lost, ", "));
  if (survey.new_count() >= survey.needed_count())
    return format("a target needs 2 samples that calibration has not seen, but there are {}{}", fresh_count, cause);
  return format(
      "too few samples: a target needs {} distinct ones here, but there are {}{}; give some dozens of real inputs",
      survey.needed_count(), survey.new_count(), cause);
}

}  // namespace

Checker::Checker(const Model& model, Dataset dataset, CheckOptions options)
    : dataset_(std::move(dataset)),
      options_(std::move(options)),
      has_quantized_reference_(model.rewritten.graph.is_quantized()) {
  const ir::Graph& graph = model.rewritten.graph;
  verdict_.requirement = describe_requirement(options_);
  verdict_.reference = options_.reference.outputs ? options_.reference.name : kImportedGraph;
  options_.effort.has_target = options_.requirement.is_target;
  std::vector<TestSample> tests = choose_test_samples(graph, dataset_, options_.effort);
  find_answers(model, tests);

  // A model with state must begin with the first sample. Otherwise the last ones are the likeliest to be measured.
  const size_t audited_count = std::min(std::max<size_t>(quick_sample_count(graph), 1), tests.size());
  std::vector<size_t> numbers;
  std::vector<Tensors> answers;
  const bool has_state = !graph.initial_state.empty();
  for (const TestSample& test : std::span(tests).subspan(has_state ? 0 : tests.size() - audited_count, audited_count)) {
    numbers.push_back(test.number);
    answers.push_back(test.reference);
  }
  if (std::optional<std::string> problem = audit(model, dataset_.samples.picked(numbers), answers, verdict_.reference))
    verdict_.problems.push_back(std::move(*problem));

  survey_samples(graph, tests);
  survey_answers(tests);
  if (!graph.initial_state.empty()) survey_state(graph, tests.size());
  judge_.emplace(analysis::traits_of_outputs(graph), dataset_.samples, std::move(tests), options_.scorers);
}

void Checker::find_answers(const Model& model, std::vector<TestSample>& tests) const {
  std::vector<TestSample*> unanswered;
  std::vector<size_t> numbers;
  Progress asking("Reading the right answers", options_.reference.outputs ? tests.size() : 0);
  for (TestSample& test : tests) {
    if (const auto& outputs = options_.reference.outputs) {
      const Tensors inputs = dataset_.samples.read(test.number);
      with_context(dataset_.describe(test.number),
                   [&] { test.reference = outputs(test.number, inputs).value_or(Tensors()); });
      asking.step();
    }
    // A framework does not return the new values of the inputs that a model changes.
    if (test.reference.size() >= model.imported.user_output_count()) continue;
    unanswered.push_back(&test);
    numbers.push_back(test.number);
  }
  if (unanswered.empty()) return;

  Progress progress("Running the float model", unanswered.size());
  quant::SampleRuns runs(analysis::plain_engine(model.imported), dataset_.samples.picked(numbers));
  for (TestSample* test : unanswered) {
    const Tensors own = with_context(dataset_.describe(test->number), [&] { return runs.next(); });
    test->reference.insert(test->reference.end(), own.begin() + std::ssize(test->reference), own.end());
    progress.step();
  }
}

void Checker::survey_samples(const ir::Graph& graph, std::vector<TestSample>& tests) {
  const auto is_calibrated_on = [&](size_t number) { return std::ranges::binary_search(dataset_.calibration, number); };
  std::vector<size_t> unseen;
  std::vector<size_t> numbers;
  for (const TestSample& test : tests) (is_calibrated_on(test.number) ? numbers : unseen).push_back(test.number);
  // A sample is fresh only if it equals none of the calibration samples.
  if (!unseen.empty() || has_target(options_)) numbers = dataset_.calibration;
  std::ranges::copy(unseen, std::back_inserter(numbers));

  Survey survey(graph);
  std::set<size_t> fresh;
  auto number = numbers.begin();
  dataset_.samples.picked(numbers).for_each("Reading the samples", [&](const Tensors& sample) {
    if (survey.add(sample) && !is_calibrated_on(*number)) fresh.insert(*number);
    ++number;
  });
  for (TestSample& test : tests) test.is_fresh = fresh.contains(test.number);
  verdict_.sample_count = tests.size();
  verdict_.fresh_count = fresh.size();

  if (has_target(options_) && (survey.new_count() < survey.needed_count() || fresh.size() < 2)) {
    verdict_.problems.push_back(describe_shortage(survey, fresh.size()));
  } else if (fresh.size() < 2 && !dataset_.calibration.empty()) {
    verdict_.not_checked.push_back(
        format("samples that calibration has not seen; {} names such samples", spelled("eval_list")));
  }
  if (survey.new_count() == 0 && numbers.size() > 1 && !has_target(options_) && !dataset_.calibration.empty())
    verdict_.problems.emplace_back("all samples are constant, so the ranges suit no real input");
  if (options_.effort.has_samples_of_task) return;
  if (const std::optional<std::string> unused = survey.describe_unused_inputs()) {
    warn("not checked: " + *unused);
    verdict_.not_checked.push_back(*unused);
  }
}

void Checker::survey_answers(const std::vector<TestSample>& tests) {
  if (!has_target(options_) || !verdict_.problems.empty()) return;
  const Tensors& first = tests.front().reference;
  std::vector<std::string> constant;
  for (size_t output = 0; output < first.size(); ++output) {
    const auto is_same = [&](const TestSample& test) {
      return test.reference[output].bytes().text() == first[output].bytes().text();
    };
    if (std::ranges::all_of(tests, is_same)) constant.push_back(std::to_string(output));
  }
  if (constant.size() == first.size()) {
    verdict_.problems.emplace_back(
        "the model gives the same answer on all samples, so they cannot show that it is right; add samples with other "
        "answers");
  } else if (!constant.empty()) {
    verdict_.not_checked.push_back(
        format("other values of output {}, which is the same on all samples", join(constant, " and ")));
  }
}

void Checker::survey_state(const ir::Graph& graph, size_t call_count) {
  verdict_.not_checked.push_back(format("more than {} in a row", count_of(call_count, "call")));
  if (const std::optional<std::string> name =
          find_growing_state(graph, dataset_.samples.picked(dataset_.calibration))) {
    verdict_.problems.push_back(format(
        "the state {} still grows at the last sample, so later calls would leave its range; give a run as long as "
        "those in use, or build with fp16",
        *name));
  }
}

bool Checker::aims_at_score() const { return has_score_target(options_); }

search::Results Checker::run_on_host(const ir::Graph& graph) const {
  return judge_->run(graph.is_quantized() ? graph : as_if_in_fp16(graph));
}

std::optional<NpuTest> Checker::npu_test(const ir::Graph& graph, const search::Results& on_host) const {
  const std::vector<size_t> positions = judge_->positions_where(&TestSample::is_compiled);
  if (positions.empty()) return std::nullopt;
  // A quantized reference rounds as the host engine does, so it cannot show how much error rounding explains.
  if (has_quantized_reference_) return NpuTest::of_graph(graph, judge_->samples_at(positions));
  std::vector<Tensors> answers;
  for (const size_t position : positions) answers.push_back(judge_->tests()[position].reference);
  const double good_enough_db = std::max(options_.requirement.sqnr_db, 30.0) + 5;
  return NpuTest(judge_->samples_at(positions), std::move(answers), on_host.errors, positions, good_enough_db);
}

double Checker::add_misses(const search::Results& results, const analysis::Comparison& shown,
                           analysis::Verdict& verdict) const {
  const std::string& form = shown.tested;
  double shortfall_db = add_problems(results.errors.figures(), options_.requirement, form, dataset_.describe, verdict);
  for (size_t i = 0; i < options_.scorers.size(); ++i) {
    const search::Scorer& scorer = options_.scorers[i];
    if (!scorer.allowed_drop) continue;
    const std::vector<double> drops = judge_->drops(results, i);
    if (drops.size() > 1 && !verdict.drop_bound) verdict.drop_bound = bound_of_drop(scorer, drops);
    const double drop = judge_->drop(results, i);
    if (drop <= *scorer.allowed_drop + 1e-9) continue;
    verdict.problems.push_back(
        format("the {} model loses {:.3g} in {}, where {} is allowed", form, drop, scorer.name, *scorer.allowed_drop));
    // Halving the noise, which is 3 dB, is a fair next step.
    shortfall_db = std::max(shortfall_db, 3.0);
  }
  // The figure that the user sees is of the fresh or the hardest samples. Easier ones must not make up for those.
  const double below = options_.requirement.sqnr_db - shown.float_sqnr_db();
  if (below > 0 && shortfall_db <= 0) {
    verdict.problems.push_back(
        format("the {} model has {} on the {} that it was measured on, where {:.3g} dB are needed", form,
               analysis::describe_sqnr(shown.float_sqnr_db()), count_of(shown.sample_count, "sample"),
               options_.requirement.sqnr_db));
  }
  return std::max(shortfall_db, below);
}

void Checker::add_scores(const std::string& form, const std::vector<std::vector<search::Score>>& scores,
                         bool only_compiled, analysis::Report& report) const {
  for (size_t i = 0; i < scores.size(); ++i) {
    std::vector<search::Score> counted;
    for (const size_t position : judge_->positions_where(&TestSample::is_measured)) {
      if (!only_compiled || judge_->tests()[position].is_compiled) counted.push_back(scores[i][position]);
    }
    if (counted.empty()) continue;
    if (std::holds_alternative<double>(counted.front())) {
      std::vector<analysis::Score>& list = options_.scorers[i].name == kTop1 ? report.top1 : report.metric;
      list.push_back({form, counted.size(), search::total_of(counted)});
      continue;
    }
    analysis::FormDetections& detections = report.detections.emplace_back(analysis::FormDetections{form, {}});
    for (const search::Score& image : counted) detections.images.push_back(std::get<analysis::ImageDetections>(image));
  }
}

double Checker::add_compiled(const std::string& host_form, const search::Results& on_host,
                             const search::Results& results, analysis::Report& report) const {
  const std::vector<size_t> positions = judge_->positions_where(&TestSample::is_compiled);
  const analysis::Comparison measured = {"float", "compiled", positions.size(),
                                         results.errors.picked(positions).figures(), options_.compiled_on};
  report.comparisons.push_back(measured);
  add_scores("compiled", results.scores, true, report);
  if (host_form == "quantized") {
    analysis::Errors between(judge_->traits());
    for (size_t i = 0; i < positions.size(); ++i) between.add(i, false, on_host.outputs[i], results.outputs[i]);
    report.comparisons.push_back({host_form, "compiled", positions.size(), between.figures(), options_.compiled_on});
  }
  return add_misses(results, measured, *report.verdict);
}

void Checker::describe_results(const search::Results& results, bool has_run_compiled,
                               analysis::Verdict& verdict) const {
  for (const analysis::OutputFigures& output : results.errors.figures()) {
    if (output.bound_db) verdict.bound_db = std::min(verdict.bound_db.value_or(ir::kInfinity), *output.bound_db);
  }
  verdict.ran_on = has_run_compiled ? options_.compiled_on : "host engine";
  verdict.compiled_count = has_run_compiled ? results.outputs.size() : 0;
  for (const auto& [position, sqnr_db] : results.errors.worst_samples()) {
    const TestSample& test = judge_->tests()[position];
    verdict.worst_samples.push_back(
        {dataset_.describe(test.number), sqnr_db, test.is_compiled ? verdict.ran_on : "host engine", test.number});
  }
}

Checked Checker::check(const std::string& host_form, const search::Results& on_host, const Compiled* compiled) const {
  Checked checked = {{.verdict = verdict_}};
  analysis::Report& report = checked.report;
  const bool has_run_compiled = compiled != nullptr && !compiled->outputs.empty();
  if (compiled != nullptr) add_findings(*compiled, *report.verdict);
  add_scores("float", judge_->reference_scores(), false, report);
  const std::vector<size_t> measured = judge_->positions_where(&TestSample::is_measured);
  const analysis::Comparison shown = {"float", host_form, measured.size(), on_host.errors.picked(measured).figures()};
  if (host_form == "quantized" || !has_run_compiled) {
    report.comparisons.push_back(shown);
    add_scores(host_form, on_host.scores, false, report);
  }
  const search::Results results = has_run_compiled ? judge_->with_compiled(on_host, compiled->outputs) : on_host;
  checked.shortfall_db = has_run_compiled ? add_compiled(host_form, on_host, results, report) : -ir::kInfinity;
  // A quantized .pt2 is written too, but its misses may only repeat those of the compiled model. The host engine's fp16
  // run matches no written file, and lacks the compiler's numerically stable rewrites.
  const bool counts = !has_run_compiled || (host_form == "quantized" && checked.shortfall_db <= 0);
  analysis::Verdict unsaid;
  const double on_host_db = add_misses(on_host, shown, counts ? *report.verdict : unsaid);
  checked.is_ruined = on_host_db > 0 && (margins_of(on_host.errors.figures(), analysis::kFloor).front().decibels < 0 ||
                                         shown.float_sqnr_db() < analysis::kFloor.sqnr_db);
  checked.is_met_on_host = on_host_db <= 0;
  checked.shortfall_db = std::max(checked.shortfall_db, on_host_db);
  describe_results(results, has_run_compiled, *report.verdict);
  return checked;
}

void add_findings(const Compiled& compiled, analysis::Verdict& verdict) {
  for (const compiler::CompiledMethod& method : compiled.module.methods)
    verdict.on_cpu = coverage_of(*method.kept.placement).on_cpu;
  verdict.faults = compiled.faults;
  std::ranges::copy(compiled.problems, std::back_inserter(verdict.problems));
  if (compiled.outputs.empty()) verdict.not_checked.insert(verdict.not_checked.begin(), analysis::kFileNotChecked);
}

}  // namespace hexcast::pipeline
