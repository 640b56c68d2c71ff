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

  /// Quantizes `graph` with these entries, and does not read its own constants. Its inputs may have encodings. A cat of
  /// such an input takes the input's encoding, and needs no entry. The last outputs are converted to `last_outputs`.
  ir::Graph put_into(const ir::Graph& graph, const std::vector<ir::Encoding>& last_outputs = {}) const;

 private:
  std::map<std::string, Entry> entries_;
};

}  // namespace hexcast::quant
