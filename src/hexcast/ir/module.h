#pragma once

#include "hexcast/ir/graph.h"

namespace hexcast::ir {

inline constexpr const char* kForward = "forward";

/// One way to call a model, such as `forward`, one sequence length, or a language model's prefill.
struct Method {
  Graph graph;
  std::string name = kForward;
  /// The positions of the inputs that the method changes in place. Their new values are the user's last outputs.
  std::vector<size_t> changed_inputs = {};
  /// How a Python caller nests the inputs and the outputs, as PyTorch's serialized pytree specs.
  std::string input_nesting = {};
  std::string output_nesting = {};
  /// The tensors after which a shard must end. If there are none, the compiler chooses.
  std::vector<std::string> cuts = {};
  /// The user's names for the outputs, if they have any.
  std::vector<std::string> output_names = {};
};

/// Named methods. The compiler can store their equal constants once.
struct Module {
  std::vector<Method> methods;
};

}  // namespace hexcast::ir
