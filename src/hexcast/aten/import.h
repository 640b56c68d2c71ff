#pragma once

#include "hexcast/formats/torch/program.h"
#include "hexcast/ir/module.h"

namespace hexcast::aten {

/// How a graph's flat tensors relate to what a Python caller passes and gets.
struct Signature {
  struct Item {
    std::string name;
    /// A value of kind Tensor stands for the graph's next input or output. Any other value is a constant.
    torch::Argument value;
  };

  std::vector<Item> inputs;
  std::vector<Item> outputs;
  /// The positions of the graph inputs that change in place. Their new values follow the user's outputs in the graph.
  std::vector<size_t> changed_inputs;
  std::vector<std::string> state_names;
  torch::CallSignature nesting;
  /// The outputs' names, for a model that comes from ONNX. Its values then have ONNX's names too.
  std::vector<std::string> onnx_outputs = {};
};

struct Model {
  ir::Graph graph;
  Signature signature;

  ir::Method as_method(std::string name = ir::kForward) const;
};

/// One of the user's tensor inputs.
struct Input {
  std::string name;
  torch::TensorMeta meta;
};

std::vector<Input> inputs_of(const torch::Program& program);

/// Shapes by input name, for inputs with dynamic dimensions. An unlisted input has the shape of the archive's sample.
using Shapes = std::map<std::string, Shape>;

/// Imports a program, but skips each node that it cannot convert and adds that node to `blockers`. The graph then has
/// extra inputs in place of those nodes' results, and serves only for finding further faults.
Model import_leniently(const torch::Program& program, const Shapes& shapes, NodeNotes& blockers);

/// Imports a program. If some nodes cannot be converted, the error lists all of them.
Model import_program(const torch::Program& program, const Shapes& shapes = {});

}  // namespace hexcast::aten
