#pragma once

#include <map>

#include "hexcast/ir/graph.h"

namespace hexcast::pipeline {

/// A quantized .pt2 holds no source lines, as it may be shipped. Messages take them from its float model.
class SourceLines {
 public:
  explicit SourceLines(const ir::Graph& float_model);

  /// Gives each node the stack trace of the float node whose result has the same name.
  void add_to(ir::Graph& graph) const;

 private:
  std::map<std::string, std::string> stack_traces_;
};

}  // namespace hexcast::pipeline
