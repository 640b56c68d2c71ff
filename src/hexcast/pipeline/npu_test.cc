#include "hexcast/pipeline/npu_test.h"

#include <cmath>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/analysis/statistics.h"
#include "hexcast/base/error.h"
#include "hexcast/pipeline/model.h"

namespace hexcast::pipeline {

NpuTest::NpuTest(quant::Samples samples, std::vector<Tensors> answers, analysis::Errors on_host,
                 std::vector<size_t> positions, double good_enough_db)
    : samples_(std::move(samples)),
      answers_(std::move(answers)),
      on_host_(std::move(on_host)),
      positions_(std::move(positions)),
      allowed_(positions_.size()) {
  // Two correct implementations round differently, and a sample of few values may be lucky on the host.
  constexpr double kRoundingFactor = 10;
  const std::vector<std::vector<double>> shares = on_host_.noise_shares();
  const std::vector<analysis::OutputFigures> figures = on_host_.figures();
  for (size_t output = 0; output < figures.size(); ++output) {
    constexpr double kHarmlessWrongShare = 0.01;
    const bool has_floats = !figures[output].part_sqnr_db.empty();
    const double least_db = has_floats ? good_enough_db : analysis::decibels_for_wrong_share(kHarmlessWrongShare);
    std::vector<double> of_all;
    for (const std::vector<double>& sample : shares) of_all.push_back(sample[output]);
    const double usual = analysis::mean_of(of_all);
    for (size_t i = 0; i < positions_.size(); ++i) {
      const double of_rounding = kRoundingFactor * std::max(usual, of_all[positions_[i]]);
      allowed_[i].push_back(std::max(of_rounding, std::pow(10, -least_db / 10)));
    }
  }
}

NpuTest NpuTest::of_graph(const ir::Graph& graph, const quant::Samples& samples) {
  constexpr double kGoodEnoughDb = 30;
  const ir::Graph laid_out = passes::lay_out(graph);
  std::vector<Tensors> answers;
  {
    engine::Engine exact(without_rounding(laid_out, Saturation::Kept));
    for (size_t i = 0; i < samples.count; ++i) answers.push_back(exact.run(samples.read(i)));
  }
  engine::Engine rounded(graph.is_quantized() ? laid_out : as_if_in_fp16(laid_out), {},
                         engine::Engine::Halves::Rounded);
  analysis::Errors errors(analysis::traits_of_outputs(graph));
  std::vector<size_t> positions;
  for (size_t i = 0; i < samples.count; ++i) {
    errors.add(i, false, answers[i], rounded.run(samples.read(i)));
    positions.push_back(i);
  }
  return {samples, std::move(answers), std::move(errors), std::move(positions), kGoodEnoughDb};
}

void NpuTest::allow_for_saturation(const ir::Graph& graph) {
  engine::Engine unclipped(without_rounding(passes::lay_out(graph), Saturation::OnlyOfOutputs));
  for (size_t sample = 0; sample < samples_.count; ++sample) {
    std::vector<double> shares;
    try {
      shares = shares_of(sample, unclipped.run(samples_.read(sample)));
    } catch (const Error&) {
      // An index is out of range, as only saturation kept it within its table.
      return;
    }
    for (size_t output = 0; output < shares.size(); ++output) {
      if (std::isfinite(shares[output])) allowed_[sample][output] += 2 * shares[output];
    }
  }
}

double NpuTest::excess_of(size_t sample, const std::vector<double>& shares) const {
  // A NaN from the NPU is infinite noise, and the search for its cause needs a finite number.
  constexpr double kHopeless = 1e12;
  double worst = 0;
  for (size_t output = 0; output < shares.size(); ++output)
    worst = std::max(worst, std::min(shares[output], kHopeless) / allowed_[sample][output]);
  return worst;
}

std::vector<double> NpuTest::excesses(const std::vector<Tensors>& outputs) const {
  analysis::Errors errors = on_host_;
  for (size_t i = 0; i < positions_.size(); ++i) errors.replace(positions_[i], answers_[i], outputs.at(i));
  const std::vector<std::vector<double>> shares = errors.noise_shares();
  std::vector<double> result;
  for (size_t i = 0; i < positions_.size(); ++i) result.push_back(excess_of(i, shares[positions_[i]]));
  return result;
}

std::vector<double> NpuTest::shares_of(size_t sample, const Tensors& outputs) const {
  analysis::Errors errors = on_host_;
  errors.replace(positions_[sample], answers_[sample], outputs);
  return errors.noise_shares()[positions_[sample]];
}

double NpuTest::excess(size_t sample, const Tensors& outputs) const {
  return excess_of(sample, shares_of(sample, outputs));
}

double NpuTest::sqnr_db(size_t sample, const Tensors& outputs) const {
  return analysis::decibels_of(std::ranges::max(shares_of(sample, outputs)));
}

}  // namespace hexcast::pipeline
