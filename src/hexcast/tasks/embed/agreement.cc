#include "hexcast/tasks/embed/agreement.h"

#include <cmath>
#include <map>
#include <numeric>

#include "hexcast/quant/samples.h"

namespace hexcast::tasks {
namespace {

using Rows = std::vector<std::vector<float>>;

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Rows unit_rows(const Tensor& matrix) {
  const int64_t width = matrix.shape()[1];
  Rows rows;
  for (int64_t i = 0; i < matrix.shape()[0]; ++i) {
    const std::span<const float> row = matrix.values<float>().subspan(i * width, width);
    const double length = std::max(std::sqrt(dot(row, row)), 1e-30);
    for (float& value : rows.emplace_back(row.begin(), row.end())) value = static_cast<float>(value / length);
  }
  return rows;
}

/// Returns the rows nearest to one of them, in ascending order of their numbers.
std::vector<size_t> nearest_rows(const Rows& rows, size_t query) {
  std::vector<std::pair<double, size_t>> others;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i != query) others.emplace_back(-dot(rows[query], rows[i]), i);
  }
  std::ranges::nth_element(others, others.begin() + kRetrievedCount);
  std::vector<size_t> nearest;
  for (const auto& [distance, row] : std::span(others).first(kRetrievedCount)) nearest.push_back(row);
  std::ranges::sort(nearest);
  return nearest;
}

double top10_agreement(const Rows& reference, const Rows& tested) {
  constexpr size_t kMostQueries = 1000;
  std::vector<size_t> all(reference.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<size_t> queries = quant::spread(all, kMostQueries);
  std::vector<size_t> shared;
  for (const size_t query : queries)
    std::ranges::set_intersection(nearest_rows(reference, query), nearest_rows(tested, query),
                                  std::back_inserter(shared));
  return static_cast<double>(shared.size()) / static_cast<double>(queries.size() * kRetrievedCount);
}

}  // namespace

EmbeddingAgreement compare_embeddings(const Tensor& reference, const Tensor& tested) {
  const Rows right = unit_rows(reference);
  const Rows own = unit_rows(tested);
  std::vector<double> cosines;
  for (size_t i = 0; i < right.size(); ++i) cosines.push_back(std::min(dot(right[i], own[i]), 1.0));
  const auto worst = std::ranges::min_element(cosines);
  return {std::reduce(cosines.begin(), cosines.end()) / static_cast<double>(cosines.size()), *worst,
          static_cast<size_t>(worst - cosines.begin()),
          std::ssize(right) > kRetrievedCount + 1 ? std::optional(top10_agreement(right, own)) : std::nullopt};
}

RerankingAgreement compare_scores(const Tensor& reference, const Tensor& tested, const std::vector<Text>& pairs) {
  RerankingAgreement agreement;
  for (int64_t i = 0; i < reference.size(); ++i) {
    const double difference = std::abs(reference.values<float>()[i] - tested.values<float>()[i]);
    agreement.mean_difference += difference / static_cast<double>(reference.size());
    agreement.largest_difference = std::max(agreement.largest_difference, difference);
  }
  std::map<std::string, std::vector<size_t>> rows_of_query;
  for (size_t row = 0; row < pairs.size(); ++row) rows_of_query[pairs[row].query].push_back(row);
  for (const auto& [query, rows] : rows_of_query) {
    const auto best_by = [&, &own = rows](const Tensor& scores) {
      const int64_t width = scores.shape()[1];
      return std::ranges::max(own, {}, [&](size_t row) { return scores.values<float>()[(row + 1) * width - 1]; });
    };
    if (rows.size() < 2) continue;
    ++agreement.query_count;
    if (best_by(reference) == best_by(tested)) ++agreement.same_best_count;
  }
  return agreement;
}

}  // namespace hexcast::tasks
