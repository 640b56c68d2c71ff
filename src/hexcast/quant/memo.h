#pragma once

#include "hexcast/base/cache.h"
#include "hexcast/ir/encoding.h"

namespace hexcast::ir {

auto fields(Is<Range> auto& x) { return std::tie(x.min, x.max); }

}  // namespace hexcast::ir

namespace hexcast::quant {

struct SharedWeights;

/// Caches what calibration measured for one graph on one set of samples.
struct Memo {
  Cache cache = {};
  /// The digest of the graph and the samples.
  Digest source = {};
  /// Null unless the graph is one of several methods that share their weights.
  SharedWeights* shared = nullptr;

  /// Returns the cached answer, or computes it. `question` must cover all that it depends on beyond graph and samples.
  template <class Compute>
  auto remember(Digest question, const Compute& compute) const {
    return cache.remember(question.add(source.text()), compute);
  }
};

}  // namespace hexcast::quant
