#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::compiler {

/// What the compiler must know of the runtime that will load its binaries. emit/ has the rules of each runtime.
struct RuntimeRules {
  std::string_view name;
  bool (*has_cpu_kernels)(const ir::Graph& graph, const ir::Node& node);
  /// The names of a binary's inputs and outputs. Without these two, they have the user's names.
  std::string (*input_name)(size_t position) = nullptr;
  std::string (*output_name)(size_t tensor) = nullptr;
  /// Whether an app sees only the model's own shapes, so that the binary may declare views of its outputs.
  bool hides_ports = true;

  bool keeps_names() const { return input_name == nullptr; }
};

}  // namespace hexcast::compiler
