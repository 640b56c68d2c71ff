#include "hexcast/api/cached_check.h"

#include <numeric>

// Structured bindings name every member, so a new member does not compile until it is cached too.

namespace hexcast::analysis {

auto fields(Is<Share> auto& x) {
  auto& [right, count] = x;
  return std::tie(right, count);
}

auto fields(Is<OutputFigures> auto& x) {
  auto& [parts, balanced, bound, centred, column, worst, worst_sample, has_nan, agreement, is_set, rare, ranking] = x;
  return std::tie(parts, balanced, bound, centred, column, worst, worst_sample, has_nan, agreement, is_set, rare,
                  ranking);
}

auto fields(Is<Comparison> auto& x) {
  auto& [reference, tested, sample_count, outputs, compiled_on] = x;
  return std::tie(reference, tested, sample_count, outputs, compiled_on);
}

auto fields(Is<SampleFigure> auto& x) {
  auto& [name, sqnr_db, ran_on, number] = x;
  return std::tie(name, sqnr_db, ran_on, number);
}

/// Only a compiled model has nodes on the CPU and faults.
auto fields(Is<Verdict> auto& x) {
  auto& [requirement, reference, problems, not_checked, samples, fresh, compiled, ran_on, bound, drop_bound, size, chip,
         on_cpu, faults, worst] = x;
  return std::tie(requirement, reference, problems, not_checked, samples, fresh, compiled, ran_on, bound, drop_bound,
                  size, chip, worst);
}

}  // namespace hexcast::analysis

namespace hexcast::api {

auto fields(Is<CachedCheck> auto& x) {
  auto& [comparisons, verdict, is_ruined, warnings] = x;
  return std::tie(comparisons, verdict, is_ruined, warnings);
}

std::optional<Digest> digest_of_check(const QuantizeOptions& options, const Plan& plan, const SampleLists& lists) {
  const Scoring& scoring = options.scoring;
  const bool has_scoring = !scoring.labels.empty() || !scoring.expected.empty() || scoring.metric ||
                           scoring.reference || scoring.names_detector();
  if (!options.settings.use_cache || plan.target || !plan.recipe.repairs.empty() || has_scoring) return std::nullopt;

  // The model's digest covers the calibration samples. A verdict names samples and options as the user does.
  const pipeline::Dataset& dataset = lists.dataset;
  Digest digest = Digest("check").add(dataset.calibration, dataset.measured, spelled("eval_list"));
  std::vector<size_t> unseen;
  for (size_t number = 0; number < dataset.samples.count; ++number) {
    digest.add(dataset.describe(number));
    if (number < lists.input_list.size() && !std::ranges::binary_search(dataset.calibration, number))
      unseen.push_back(number);
  }
  std::vector<size_t> evaluated(options.eval_list.empty() ? 0 : lists.measured_list.size());
  std::iota(evaluated.begin(), evaluated.end(), 0);
  return digest.add(lists.input_list.digest(unseen).text(), lists.measured_list.digest(evaluated).text());
}

std::optional<CachedCheck> find_check(const Cache& cache, const Digest& key) { return cache.find<CachedCheck>(key); }

void store_check(const Cache& cache, const Digest& key, const CachedCheck& check) { cache.store(key, check); }

}  // namespace hexcast::api
