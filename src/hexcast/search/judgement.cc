#include "hexcast/search/judgement.h"

namespace hexcast::search {
namespace {

quant::Samples hardest_samples(const Judge& judge, const Results& results) {
  constexpr size_t kMost = 8;
  std::vector<size_t> positions;
  for (const auto& [position, sqnr_db] : results.errors.worst_samples()) positions.push_back(position);
  for (const size_t position : quant::spread(judge.positions_where(&TestSample::is_measured), kMost)) {
    if (positions.size() < kMost && std::ranges::count(positions, position) == 0) positions.push_back(position);
  }
  return judge.samples_at(positions);
}

}  // namespace

Judgement judgement_of(const Judge& judge, const ir::Graph& quantized, const Target& target) {
  const Results results = judge.run(quantized);
  Judgement judgement = {margins_of(results.errors.figures(), target.requirement).front().decibels, ir::kInfinity};
  const std::vector<size_t> measured = judge.positions_where(&TestSample::is_measured);
  for (const analysis::OutputFigures& output : results.errors.picked(measured).figures())
    judgement.sqnr_db = std::min(judgement.sqnr_db, output.sqnr_db());
  judgement.hardest_samples = hardest_samples(judge, results);
  // The compiled model's own SQNR is measured on these samples alone, so they must meet the target too.
  const std::vector<size_t> compiled = judge.positions_where(&TestSample::is_compiled);
  for (const analysis::OutputFigures& output : results.errors.picked(compiled).figures()) {
    if (!output.part_sqnr_db.empty())
      judgement.margin_db = std::min(judgement.margin_db, output.sqnr_db() - target.requirement.sqnr_db);
  }
  for (size_t i = 0; i < judge.scorers().size(); ++i) {
    const std::optional<double>& allowed = judge.scorers()[i].allowed_drop;
    if (!allowed) continue;
    judgement.drop = judge.drop(results, i);
    judgement.excess_drop = std::max(judgement.drop - *allowed, 0.0);
  }
  return judgement;
}

}  // namespace hexcast::search
