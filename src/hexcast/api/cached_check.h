#pragma once

#include "hexcast/api/checks.h"
#include "hexcast/base/serialize.h"

namespace hexcast::api {

/// What the check of a fixed scheme found on the host engine. With it, `quantize` can repeat a run without any sample.
struct CachedCheck {
  std::vector<analysis::Comparison> comparisons;
  analysis::Verdict verdict;
  bool is_ruined = false;
  std::vector<std::string> warnings;
};

/// Returns a digest of all that decides the check, apart from the quantized model. It returns nothing if a search, a
/// recipe's repairs or the user's own scoring take part.
std::optional<Digest> digest_of_check(const QuantizeOptions& options, const Plan& plan, const SampleLists& lists);

std::optional<CachedCheck> find_check(const Cache& cache, const Digest& key);
void store_check(const Cache& cache, const Digest& key, const CachedCheck& check);

}  // namespace hexcast::api
