#include "hexcast/search/judge.h"

#include "hexcast/analysis/statistics.h"
#include "hexcast/base/progress.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/sample_runs.h"

namespace hexcast::search {

double total_of(const std::vector<Score>& scores) {
  std::vector<double> numbers;
  std::vector<analysis::ImageDetections> images;
  for (const Score& score : scores) {
    if (const auto* number = std::get_if<double>(&score)) numbers.push_back(*number);
    if (const auto* image = std::get_if<analysis::ImageDetections>(&score)) images.push_back(*image);
  }
  return images.empty() ? analysis::mean_of(numbers) : 100 * mean_average_precision(images).over_thresholds;
}

Judge::Judge(std::vector<analysis::OutputTraits> traits, quant::Samples samples, std::vector<TestSample> tests,
             std::vector<Scorer> scorers)
    : traits_(std::move(traits)), samples_(std::move(samples)), tests_(std::move(tests)), scorers_(std::move(scorers)) {
  for (const Scorer& scorer : scorers_) {
    std::vector<Score>& scores = reference_scores_.emplace_back();
    for (size_t i = 0; i < tests_.size(); ++i) scores.push_back(score(scorer, i, tests_[i].reference));
  }
}

Score Judge::score(const Scorer& scorer, size_t position, const Tensors& outputs) const {
  const TestSample& test = tests_[position];
  return test.is_measured ? scorer.score(test.number, test.reference, outputs) : 0.0;
}

std::vector<size_t> Judge::positions_where(bool TestSample::* flag) const {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tests_.size(); ++i) {
    if (tests_[i].*flag) positions.push_back(i);
  }
  return positions;
}

quant::Samples Judge::samples() const {
  std::vector<size_t> numbers;
  for (const TestSample& test : tests_) numbers.push_back(test.number);
  return samples_.picked(numbers);
}

quant::Samples Judge::samples_at(const std::vector<size_t>& positions) const {
  std::vector<size_t> numbers;
  for (const size_t position : positions) numbers.push_back(tests_[position].number);
  return samples_.picked(numbers);
}

Judge Judge::thinned(size_t most_measured, size_t most_others) const {
  std::vector<size_t> measured;
  std::vector<size_t> others;
  for (size_t i = 0; i < tests_.size(); ++i) (tests_[i].is_measured ? measured : others).push_back(i);
  measured = quant::spread(measured, most_measured);
  others = quant::spread(others, most_others);
  std::vector<TestSample> tests;
  for (size_t i = 0; i < tests_.size(); ++i) {
    if (tests_[i].is_compiled || std::ranges::binary_search(tests_[i].is_measured ? measured : others, i))
      tests.push_back(tests_[i]);
  }
  Judge thin(traits_, samples_, std::move(tests), {});
  thin.recent_runs_ = recent_runs_;
  return thin;
}

Results Judge::run(const ir::Graph& graph) const {
  RecentRuns::Outputs* known = recent_runs_->outputs_of(graph, tests_.size());
  const auto is_known = [&](const TestSample& test) { return known != nullptr && known->contains(test.number); };
  std::vector<size_t> unknown;
  for (const TestSample& test : tests_) {
    if (!is_known(test)) unknown.push_back(test.number);
  }
  std::optional<quant::SampleRuns> runs;
  if (!unknown.empty()) {
    runs.emplace(engine::Engine(passes::lay_out(passes::hoist_slices(graph)), {}, engine::Engine::Halves::Rounded),
                 samples_.picked(unknown));
  }
  Results results = {first_errors_.value_or(analysis::Errors(traits_)),
                     std::vector<std::vector<Score>>(scorers_.size())};
  Progress progress("Judging", tests_.size());
  for (size_t position = 0; position < tests_.size(); ++position) {
    const TestSample& test = tests_[position];
    const Tensors outputs = is_known(test) ? known->at(test.number) : runs->next();
    if (known != nullptr) known->emplace(test.number, outputs);
    if (first_errors_) {
      results.errors.replace(position, test.reference, outputs);
    } else {
      results.errors.add(test.number, test.is_fresh, test.reference, outputs);
    }
    for (size_t i = 0; i < scorers_.size(); ++i) results.scores[i].push_back(score(scorers_[i], position, outputs));
    if (test.is_compiled) results.outputs.push_back(outputs);
    progress.step();
  }
  if (!first_errors_) first_errors_ = results.errors;
  return results;
}

Results Judge::with_compiled(Results on_host, const std::vector<Tensors>& outputs) const {
  const std::vector<size_t> positions = positions_where(&TestSample::is_compiled);
  analysis::Errors measured = on_host.errors;
  for (size_t i = 0; i < positions.size(); ++i) {
    measured.replace(positions[i], tests_[positions[i]].reference, outputs.at(i));
    for (size_t scorer = 0; scorer < scorers_.size(); ++scorer)
      on_host.scores[scorer][positions[i]] = score(scorers_[scorer], positions[i], outputs[i]);
  }
  return {on_host.errors.extended(positions, measured), std::move(on_host.scores), outputs};
}

double Judge::drop_at(const std::vector<size_t>& positions, const Results& results, size_t scorer) const {
  const auto total_at = [&](const std::vector<Score>& all) {
    std::vector<Score> scores;
    for (const size_t position : positions) scores.push_back(all[position]);
    return total_of(scores);
  };
  return total_at(reference_scores_[scorer]) - total_at(results.scores[scorer]);
}

double Judge::drop(const Results& results, size_t scorer) const {
  return drop_at(positions_where(&TestSample::is_measured), results, scorer);
}

std::vector<double> Judge::drops(const Results& results, size_t scorer) const {
  const std::vector<size_t> measured = positions_where(&TestSample::is_measured);
  std::vector<double> drops;
  if (measured.size() < 2 || std::holds_alternative<double>(results.scores[scorer][measured[0]])) {
    for (const size_t position : measured) drops.push_back(drop_at({position}, results, scorer));
    return drops;
  }
  // The mAP is no mean over images. The jackknife gets its spread by leaving out one group of them at a time.
  const size_t groups = std::min<size_t>(measured.size(), 10);
  for (size_t group = 0; group < groups; ++group) {
    std::vector<size_t> others;
    for (size_t i = 0; i < measured.size(); ++i) {
      if (i % groups != group) others.push_back(measured[i]);
    }
    drops.push_back(drop_at(others, results, scorer));
  }
  const double whole = drop(results, scorer);
  const double mean = analysis::mean_of(drops);
  for (double& each : drops) each = whole + static_cast<double>(groups - 1) * (mean - each);
  return drops;
}

}  // namespace hexcast::search
