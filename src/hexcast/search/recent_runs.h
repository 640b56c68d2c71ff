#pragma once

#include <list>
#include <map>

#include "hexcast/ir/graph.h"

namespace hexcast::search {

/// The outputs of the last few quantized graphs, so that the verdict need not repeat the search's runs of its choice.
class RecentRuns {
 public:
  /// A graph's outputs, keyed by the sample's number.
  using Outputs = std::map<size_t, Tensors>;

  /// Returns the known outputs of an equivalent graph, to which the caller adds its own. Returns null if the outputs of
  /// so many samples are not worth keeping.
  Outputs* outputs_of(const ir::Graph& graph, size_t sample_count);

 private:
  /// The latest run comes first.
  std::list<std::pair<ir::Graph, Outputs>> runs_;
};

}  // namespace hexcast::search
