#pragma once

#include <optional>

#include "hexcast/base/tensor.h"
#include "hexcast/tasks/embed/texts.h"

// How well a bundle's answers agree with the float model's. Both are float32 matrices with a row for each text.

namespace hexcast::tasks {

inline constexpr int64_t kRetrievedCount = 10;

struct EmbeddingAgreement {
  double mean_cosine = 0;
  double worst_cosine = 0;
  size_t worst_text = 0;
  /// Each text searches all others by cosine. This is the share of the float model's top 10 that the bundle finds too.
  /// It needs more than 11 texts.
  std::optional<double> top10 = std::nullopt;
};

EmbeddingAgreement compare_embeddings(const Tensor& reference, const Tensor& tested);

struct RerankingAgreement {
  double mean_difference = 0;
  double largest_difference = 0;
  /// The queries that have several passages, and those of them whose best passage is the float model's.
  size_t query_count = 0;
  size_t same_best_count = 0;
};

/// If a model has several scores, the last ranks the passages.
RerankingAgreement compare_scores(const Tensor& reference, const Tensor& tested, const std::vector<Text>& pairs);

}  // namespace hexcast::tasks
