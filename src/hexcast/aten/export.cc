#include "hexcast/aten/export.h"

#include <set>

#include "hexcast/aten/onnx_names.h"
#include "hexcast/aten/speller.h"

namespace hexcast::aten {
namespace {

using torch::Argument;
using Role = torch::Role::Kind;

class Exporter {
 public:
  explicit Exporter(const Model& model) : graph_(model.graph), signature_(model.signature), speller_(model.graph) {}

  torch::Program run() {
    for (const ir::ValueId id : graph_.inputs) inputs_.push_back(speller_.add_input(id));
    for (const ir::Node& node : graph_.nodes) speller_.spell(node);
    add_outputs();
    add_inputs();
    speller_.result().inputs = std::move(program_.graph.inputs);
    speller_.result().outputs = std::move(program_.graph.outputs);
    program_.graph = std::move(speller_.result());
    program_.signature = signature_.nesting;
    program_.onnx_outputs = signature_.onnx_outputs;
    return std::move(program_);
  }

 private:
  /// PyTorch expects the changed buffers and changed inputs to be the first outputs.
  void add_outputs() {
    const auto add = [&](const torch::Role& role, const Argument& value) {
      program_.output_roles.push_back(role);
      program_.graph.outputs.push_back(value);
    };
    const size_t first_state = graph_.user_output_count();
    const size_t first_changed = first_state - signature_.changed_inputs.size();
    for (size_t i = 0; i < signature_.state_names.size(); ++i) {
      add({Role::ChangedBuffer, signature_.state_names[i]}, own_tensor(first_state + i));
    }
    for (size_t i = 0; i < signature_.changed_inputs.size(); ++i) {
      add({Role::ChangedInput, inputs_[signature_.changed_inputs[i]].text}, own_tensor(first_changed + i));
    }
    size_t next = 0;
    for (const Signature::Item& output : signature_.outputs) {
      add({}, output.value.kind == Argument::Kind::Tensor ? own_tensor(next++) : output.value);
    }
  }

  /// Clones an output if need be. It must not alias another output, nor an input or a weight, which a write to the
  /// output could then change.
  Argument own_tensor(size_t output) {
    const ir::ValueId id = graph_.outputs[output];
    Argument tensor = speller_.tensor(id);
    const bool is_source = graph_.is_constant(id) || std::ranges::count(graph_.inputs, id) > 0;
    if (!is_source && returned_.insert(tensor.text).second) return tensor;
    return speller_.call("clone", {tensor, {}}, {graph_.type(id).dtype, graph_.type(id).shape}).name;
  }

  /// PyTorch expects the weights to be the first inputs.
  void add_inputs() {
    const auto add = [&](const torch::Role& role, const Argument& value) {
      program_.input_roles.push_back(role);
      program_.graph.inputs.push_back(value);
    };
    for (const auto& [name, data] : speller_.constants()) {
      add({Role::Buffer, "frozen_" + name}, Argument::tensor(name));
      program_.weights["frozen_" + name] = data;
    }
    for (size_t i = 0; i < signature_.state_names.size(); ++i) {
      add({Role::Buffer, signature_.state_names[i]}, inputs_[graph_.user_input_count() + i]);
      program_.weights[signature_.state_names[i]] = graph_.initial_state[i];
    }
    size_t next = 0;
    for (const Signature::Item& input : signature_.inputs) {
      if (input.value.kind == Argument::Kind::Tensor) {
        add({}, inputs_[next++]);
      } else {
        add({Role::Constant, input.name}, input.value);
      }
    }
  }

  const ir::Graph& graph_;
  const Signature& signature_;
  Speller speller_;
  std::vector<Argument> inputs_;
  std::set<std::string> returned_;
  torch::Program program_;
};

}  // namespace

torch::Program export_program(const Model& model) {
  if (model.signature.onnx_outputs.empty()) return Exporter(model).run();
  return Exporter({with_escaped_names(model.graph), model.signature}).run();
}

}  // namespace hexcast::aten
