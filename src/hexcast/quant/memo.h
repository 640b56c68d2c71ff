#pragma once

#include "hexcast/base/cache.h"
#include "hexcast/ir/encoding.h"

namespace hexcast::ir {

auto fields(Is<Range> auto& x) { return std::tie(x.min, x.max); }

}  // namespace hexcast::ir

namespace hexcast::quant {

struct SharedWeights;

/// Where calibration keeps what one set of samples told of one graph.
struct Memo {
  Cache cache = {};
  /// The digest of the graph and the samples.
  Digest source = {};
  /// Null unless the graph is one of several methods that share their weights.
  SharedWeights* shared = nullptr;

  /// The question holds whatever else the answer depends on.
  template <class Compute>
  auto remember(Digest question, const Compute& compute) const {
    return cache.remember(question.add(source.text()), compute);
  }
};

}  // namespace hexcast::quant
