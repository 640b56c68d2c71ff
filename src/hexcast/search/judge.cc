#include "hexcast/search/judge.h"

#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"

namespace hexcast::search {

Judge::Judge(std::vector<analysis::OutputTraits> traits, quant::Samples samples, std::vector<TestSample> tests,
             std::vector<Scorer> scorers)
    : traits_(std::move(traits)), samples_(std::move(samples)), tests_(std::move(tests)), scorers_(std::move(scorers)) {
  for (const Scorer& scorer : scorers_) {
    std::vector<double>& scores = reference_scores_.emplace_back();
    for (size_t i = 0; i < tests_.size(); ++i) scores.push_back(score(scorer, i, tests_[i].reference));
  }
}

double Judge::score(const Scorer& scorer, size_t position, const Tensors& outputs) const {
  return tests_[position].is_measured ? scorer.score(tests_[position].number, outputs) : 0;
}

std::vector<size_t> Judge::positions_where(bool TestSample::* flag) const {
  std::vector<size_t> positions;
  for (size_t i = 0; i < tests_.size(); ++i) {
    if (tests_[i].*flag) positions.push_back(i);
  }
  return positions;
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
  return {traits_, samples_, std::move(tests), {}};
}

Results Judge::run(const ir::Graph& graph) const {
  engine::Engine engine(passes::lay_out(passes::hoist_slices(graph)), {}, engine::Engine::Halves::Rounded);
  Results results = {analysis::Errors(traits_), std::vector<std::vector<double>>(scorers_.size())};
  std::vector<size_t> numbers;
  for (const TestSample& test : tests_) numbers.push_back(test.number);
  size_t position = 0;
  samples_.picked(numbers).for_each("Judging", [&](const Tensors& inputs) {
    const TestSample& test = tests_[position];
    const Tensors outputs = engine.run(inputs);
    results.errors.add(test.number, test.is_fresh, test.reference, outputs);
    for (size_t i = 0; i < scorers_.size(); ++i) results.scores[i].push_back(score(scorers_[i], position, outputs));
    if (test.is_compiled) results.outputs.push_back(outputs);
    ++position;
  });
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

std::vector<double> Judge::drops(const Results& results, size_t scorer) const {
  std::vector<double> drops;
  for (const size_t position : positions_where(&TestSample::is_measured))
    drops.push_back(reference_scores_[scorer][position] - results.scores[scorer][position]);
  return drops;
}

}  // namespace hexcast::search
