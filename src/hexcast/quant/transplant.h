#pragma once

#include <map>

#include "hexcast/ir/graph.h"

namespace hexcast::quant {

/// The encodings and constants of quantized nodes, by the names of their outputs. They can be put into a graph that has
/// the same nodes at other shapes, or that joins several quantized ones.
class QuantizedNodes {
 public:
  struct Entry {
    std::optional<ir::Encoding> output;
    std::vector<ir::Value> operands;
    ir::Unit placement;
  };

  static QuantizedNodes of(const ir::Graph& quantized);

  const Entry& at(const std::string& name) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Quantizes `graph` with these entries, which have the constants too. A node that the graph places in fp16 or on the
  /// CPU needs an entry only if one of its constants has no data.
  ///
  /// The graph's inputs may have encodings. A cat of such an input needs no entry, and its readers take the input's
  /// encoding. The outputs at the positions in `outputs` are converted to those encodings.
  ir::Graph put_into(const ir::Graph& graph, const std::map<size_t, ir::Encoding>& outputs = {}) const;

 private:
  std::map<std::string, Entry> entries_;
};

}  // namespace hexcast::quant
