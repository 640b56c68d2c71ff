#pragma once

#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/module.h"

namespace hexcast::aten {

/// How a graph's flat tensors relate to what a Python caller passes and gets.
struct Signature {
  struct Item {
    std::string name;
    /// Of kind Tensor for the graph's next input or output; otherwise a constant.
    torch::Argument value;
  };

  std::vector<Item> inputs;
  std::vector<Item> outputs;
  /// Positions among the graph's inputs. Their new values follow the user's outputs in the graph.
  std::vector<size_t> changed_inputs;
  std::vector<std::string> state_names;
  torch::CallSignature nesting;
};

struct Model {
  ir::Graph graph;
  Signature signature;

  ir::Method as_method(std::string name = ir::kForward) const {
    return {graph, std::move(name), signature.changed_inputs, signature.nesting.inputs, signature.nesting.outputs};
  }
};

/// One of the user's tensor inputs.
struct Input {
  std::string name;
  torch::TensorMeta meta;
};

std::vector<Input> inputs_of(const torch::Program& program);

/// Sizes by input name, for inputs with dynamic dimensions. Others have the sizes of the archive's sample inputs.
using Shapes = std::map<std::string, Shape>;

/// Goes on past every node that it cannot convert, and adds it to `blockers`. The graph then has extra inputs in
/// place of those nodes' results, and serves only for finding further faults.
Model import_leniently(const torch::Program& program, const Shapes& shapes, NodeNotes& blockers);

/// Fails with all blockers at once.
Model import_program(const torch::Program& program, const Shapes& shapes = {});

}  // namespace hexcast::aten
