#include "hexcast/quant/tune_ranges.h"

#include <cmath>
#include <map>
#include <numeric>

#include "hexcast/base/energy.h"
#include "hexcast/base/progress.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// The budget, in multiplications, is about a minute on two cores. A trial runs half of the model on one sample.
constexpr double kBudget = 5e12;
/// Where 8 bits give more than 25 dB, a few samples tell less than the histograms do.
constexpr double kHarmlessNoise = 3e-3;
constexpr std::array kShares = {0.7, 0.45, 0.25, 0.12};

struct Trial {
  Range range;
  /// The noise at the model's outputs, as a share of their signal: its mean over the samples, and pooled. The
  /// first alone would give up a loud sample, and the second all others.
  double balanced = 0;
  std::vector<Energy> pooled = {};

  double noise() const {
    double sum = balanced;
    for (const Energy& output : pooled) sum += output.signal > 0 ? output.noise_share() : 0;
    return sum / 2;
  }
};

using Trials = std::map<std::string, std::vector<Trial>>;

void add_sample(const Tensors& reference, const Tensors& tested, size_t sample_count, Trial& trial) {
  trial.pooled.resize(reference.size());
  for (size_t i = 0; i < reference.size(); ++i) {
    if (reference[i].dtype() != DType::F32) continue;
    Energy energy;
    energy.add(reference[i].values<float>(), tested[i].values<float>());
    if (energy.signal > 0) trial.balanced += energy.noise_share() / static_cast<double>(sample_count);
    trial.pooled[i].add(energy);
  }
}

/// Quantizes one tensor at a time in the float model, and measures the noise at the outputs.
void run_trials(const Graph& graph, const Samples& samples, Trials& trials) {
  std::set<std::string> names;
  for (const auto& [name, own] : trials) names.insert(name);
  engine::Engine engine(graph, names);
  Progress progress("Trying ranges", samples.count * trials.size());
  for (size_t i = 0; i < samples.count; ++i) {
    engine.run(samples.read(i), [&, reference = Tensors()](const std::string& name, const Tensor& value) mutable {
      const Tensor exact = value.clone();
      if (reference.empty()) reference = engine.finish_with(exact);
      for (Trial& trial : trials.at(name)) {
        Tensor rounded = exact.clone();
        engine::round_to_encoding(rounded, fit_range(trial.range, kUnsigned8));
        add_sample(reference, engine.finish_with(rounded), samples.count, trial);
      }
      progress.step();
    });
  }
}

class Tuner {
 public:
  Tuner(const Graph& graph, const Samples& samples)
      : graph_(graph), laid_out_(passes::lay_out(graph)), samples_(samples) {}

  /// Returns the tensors that cause most of the noise.
  std::vector<TunableRange> find_worst(std::vector<TunableRange> tensors) const {
    constexpr size_t kMost = 40;
    Trials trials;
    for (const TunableRange& tensor : tensors) trials[name_of(tensor)] = {{*tensor.range}};
    run_trials(laid_out_, affordable(0.2, tensors.size(), 4), trials);
    const auto noise_of = [&](const TunableRange& tensor) { return trials.at(name_of(tensor))[0].noise(); };
    std::ranges::stable_sort(tensors, std::greater{}, noise_of);
    const double total = std::transform_reduce(tensors.begin(), tensors.end(), 0.0, std::plus{}, noise_of);
    size_t count = 0;
    for (double rest = total; total > kHarmlessNoise && rest > total / 20 && count < std::min(kMost, tensors.size());)
      rest -= noise_of(tensors[count++]);
    tensors.resize(count);
    return tensors;
  }

  void tune_end(const std::vector<TunableRange>& tensors, bool is_the_far_end) const {
    Trials trials;
    for (const TunableRange& tensor : tensors) {
      const bool is_max = (tensor.extremes.max >= -tensor.extremes.min) == is_the_far_end;
      double Range::* const end = is_max ? &Range::max : &Range::min;
      const double span = tensor.range->max - tensor.range->min;
      if ((!is_max && tensor.keeps_its_minimum) || std::abs(tensor.extremes.*end) < span / 10) continue;
      std::vector<Trial>& own = trials[name_of(tensor)] = {{*tensor.range}};
      const auto add = [&](double value) { own.emplace_back(own[0]).range.*end = value; };
      if (tensor.extremes.*end / (*tensor.range.*end) > 1.3) add(tensor.extremes.*end);
      for (const double share : kShares) add(*tensor.range.*end * share);
    }
    run_trials(laid_out_, affordable(0.4, trials.size() * (kShares.size() + 1), 64), trials);
    for (const TunableRange& tensor : tensors) {
      if (!trials.contains(name_of(tensor))) continue;
      const std::vector<Trial>& own = trials.at(name_of(tensor));
      const Trial& best = *std::ranges::min_element(own, {}, &Trial::noise);
      // A gain below 1 dB may be chance.
      if (best.noise() < 0.8 * own[0].noise()) *tensor.range = best.range;
    }
  }

 private:
  const std::string& name_of(const TunableRange& tensor) const { return graph_.values[tensor.id].name; }

  Samples affordable(double share_of_budget, size_t trial_count, double most) const {
    const double each = engine::work_of(graph_) / 2 * static_cast<double>(std::max<size_t>(trial_count, 1));
    return samples_.spread(static_cast<size_t>(std::clamp(std::round(kBudget * share_of_budget / each), 1.0, most)));
  }

  const Graph& graph_;
  Graph laid_out_;
  const Samples& samples_;
};

}  // namespace

void tune_ranges(const Graph& graph, const Samples& samples, std::vector<TunableRange> tensors) {
  if (samples.count == 0 || engine::work_of(graph) / 2 * static_cast<double>(tensors.size()) > 2 * kBudget) return;
  const Tuner tuner(graph, samples);
  const std::vector<TunableRange> worst = tuner.find_worst(std::move(tensors));
  if (worst.empty()) return;
  tuner.tune_end(worst, true);
  tuner.tune_end(worst, false);
}

}  // namespace hexcast::quant
