#include "hexcast/aten/import.h"

#include "hexcast/aten/interpreter.h"
#include "hexcast/aten/onnx_names.h"
#include "hexcast/aten/plain_model.h"

namespace hexcast::aten {
namespace {

using torch::Argument;
using Role = torch::Role::Kind;

std::string users_name(const torch::Program& program, const std::string& tensor) {
  return program.onnx_outputs.empty() ? tensor : unescaped_name(tensor);
}

/// Checks the given input shapes against the fixed sizes, the ranges of the dynamic sizes, and each other.
class ShapeChooser {
 public:
  ShapeChooser(const torch::Program& program, const Shapes& shapes) : program_(program), shapes_(shapes) {}

  Shape choose(const Input& input) {
    const auto given = shapes_.find(input.name);
    const Shape shape = given == shapes_.end() ? input.meta.shape : given->second;
    bool fits = shape.size() == input.meta.shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const bool is_dynamic = axis < input.meta.symbols.size() && !input.meta.symbols[axis].empty();
      fits = is_dynamic || shape[axis] == input.meta.shape[axis];
      if (is_dynamic) bind(input.meta.symbols[axis], shape[axis], format("axis {} of the input {}", axis, input.name));
    }
    if (!fits) {
      fail("the input {} cannot have shape {}: it was exported as {}, and only axes marked dynamic may differ",
           input.name, to_string(shape), to_string(input.meta.shape));
    }
    return shape;
  }

 private:
  void bind(const std::string& expression, int64_t size, const std::string& what) {
    if (size < 0) fail("{} is dynamic, and the archive has no size for it; give one with {}", what, spelled("shape"));
    const auto [earlier, is_new] = sizes_.emplace(expression, std::pair(size, what));
    if (earlier->second.first != size) {
      fail("{} is {}, but must equal {}, which is {}", what, size, earlier->second.second, earlier->second.first);
    }
    // A plain symbol is written Symbol('s0', ...).
    if (!expression.starts_with("Symbol(")) return;
    const auto range = program_.symbol_ranges.find(split(expression, '\'').at(1));
    if (range == program_.symbol_ranges.end()) return;
    // PyTorch records a minimum size of 2 for any dynamic axis, but still runs smaller sizes.
    const int64_t least = range->second.min.value_or(0) > 2 ? *range->second.min : 0;
    if (size < least) fail("{} is {}, but the model was exported for at least {}", what, size, least);
    if (size > range->second.max.value_or(size)) {
      fail("{} is {}, but the model was exported for at most {}", what, size, *range->second.max);
    }
  }

  const torch::Program& program_;
  const Shapes& shapes_;
  std::map<std::string, std::pair<int64_t, std::string>> sizes_;
};

class Importer {
 public:
  /// `state` lists the graph inputs that are buffers which change.
  Importer(const torch::Program& program, const Shapes& shapes, std::vector<size_t> state)
      : program_(program), state_(std::move(state)), interpreter_(program.graph, builder_, failures_) {
    define_user_inputs(shapes);
    define_weights();
    interpreter_.run();
  }

  /// Returns the indices of the weights whose values the program changes.
  std::vector<size_t> changed_weights() {
    std::vector<size_t> changed;
    for (const auto& [index, first] : first_values_) {
      if (program_.input_roles[index].kind != Role::User && final_value(index) != first) changed.push_back(index);
    }
    return changed;
  }

  Model finish(NodeNotes& blockers) {
    Vars outputs = user_outputs();
    size_t position = 0;
    for (const auto& [index, first] : first_values_) {
      if (program_.input_roles[index].kind != Role::User) continue;
      if (final_value(index) != first) {
        signature_.changed_inputs.push_back(position);
        outputs.push_back(cast(final_value(index), *interpreter_.meta(name_of(index)).dtype));
      }
      ++position;
    }
    Tensors initial_state;
    for (const size_t index : state_) {
      outputs.push_back(final_value(index));
      initial_state.push_back(weight(index));
      signature_.state_names.push_back(program_.input_roles[index].target);
    }
    ir::Graph graph = builder_.finish(outputs, initial_state);
    settle_failures(graph, position + state_.size(), blockers);
    signature_.onnx_outputs = program_.onnx_outputs;
    if (signature_.onnx_outputs.empty()) return {std::move(graph), signature_};
    if (signature_.onnx_outputs.size() != outputs.size()) fail("its ONNX names do not fit its outputs");
    return {with_unescaped_names(std::move(graph)), signature_};
  }

 private:
  const std::string& name_of(size_t input) const { return program_.graph.inputs[input].text; }

  Tensor weight(size_t index) const {
    const std::string& target = program_.input_roles[index].target;
    const auto found = program_.weights.find(target);
    if (found == program_.weights.end()) fail("the archive lacks the weight {}", target);
    return found->second.to(working_type(found->second.dtype()));
  }

  void define(size_t index, Var value) {
    interpreter_.define(name_of(index), value);
    first_values_.emplace(index, value);
  }

  void define_user_inputs(const Shapes& shapes) {
    ShapeChooser chooser(program_, shapes);
    signature_.nesting = program_.signature;
    for (size_t i = 0; i < program_.graph.inputs.size(); ++i) {
      const Argument& argument = program_.graph.inputs[i];
      const torch::Role& role = program_.input_roles[i];
      if (role.kind != Role::User && role.kind != Role::Constant) continue;
      signature_.inputs.push_back({role.kind == Role::User ? argument.text : role.target, argument});
      if (argument.kind != Argument::Kind::Tensor) continue;
      const torch::TensorMeta& meta = interpreter_.meta(argument.text);
      const Shape shape = chooser.choose({users_name(program_, argument.text), meta});
      builder_.set_origin(std::make_shared<ir::Origin>(ir::Origin{"the input " + argument.text}));
      define(i, cast(builder_.input(argument.text, {*meta.dtype, shape}), working_type(*meta.dtype)));
    }
  }

  bool define_subclass(size_t index) {
    const std::string& target = program_.input_roles[index].target;
    if (program_.weights.contains(target)) return false;
    const std::string prefix = target + ".";
    const auto first = program_.weights.lower_bound(prefix);
    auto at = first;
    for (; at != program_.weights.end() && at->first.starts_with(prefix); ++at) {
      const std::vector<std::string> path = split(at->first.substr(prefix.size()), '.');
      const Tensor data = at->second.to(working_type(at->second.dtype()));
      interpreter_.define_inner(name_of(index), join(path, "/"),
                                builder_.constant(data, format("{}_{}", name_of(index), join(path, "_"))));
    }
    return at != first;
  }

  void define_weights() {
    for (size_t i = 0; i < program_.graph.inputs.size(); ++i) {
      const Role kind = program_.input_roles[i].kind;
      if (kind == Role::User || kind == Role::Constant) continue;
      if (define_subclass(i)) continue;
      const Tensor data = weight(i);
      const bool is_state = std::ranges::count(state_, i) > 0;
      define(i,
             is_state ? builder_.input(name_of(i), {data.dtype(), data.shape()}) : builder_.constant(data, name_of(i)));
    }
  }

  /// Returns an input's value after the run. A decomposed program lists the new value among its outputs, and any other
  /// program writes to the input in place.
  Var final_value(size_t index) {
    const torch::Role& input = program_.input_roles[index];
    for (size_t i = 0; i < program_.output_roles.size(); ++i) {
      const torch::Role& output = program_.output_roles[i];
      const bool is_users = input.kind == Role::User;
      if (output.kind == (is_users ? Role::ChangedInput : Role::ChangedBuffer) &&
          output.target == (is_users ? name_of(index) : input.target)) {
        return interpreter_.tensor(program_.graph.outputs[i].text);
      }
    }
    return interpreter_.tensor(name_of(index));
  }

  Vars user_outputs() {
    builder_.set_origin(std::make_shared<ir::Origin>(ir::Origin{"the output"}));
    Vars outputs;
    for (size_t i = 0; i < program_.graph.outputs.size(); ++i) {
      if (program_.output_roles[i].kind != Role::User) continue;
      Argument output = program_.graph.outputs[i];
      if (output.kind == Argument::Kind::Symbol) {
        output = interpreter_.symbol(output.text);
        if (output.kind == Argument::Kind::Tensor) fail("the model returns a Python number; return it as a tensor");
      }
      signature_.outputs.push_back({output.text, output});
      if (output.kind != Argument::Kind::Tensor) continue;
      const std::optional<DType>& dtype = interpreter_.meta(output.text).dtype;
      if (interpreter_.meta(output.text).is_complex())
        fail("the output {} is complex; return torch.view_as_real of it", output.text);
      if (!dtype) fail("the output {} has a dtype that hexcast lacks; return it as float32", output.text);
      outputs.push_back(cast(interpreter_.tensor(output.text), *dtype));
    }
    return outputs;
  }

  /// A failure counts only if the outputs depend on it. The failures' stand-ins follow the real inputs, in order.
  void settle_failures(ir::Graph& graph, size_t real_inputs, NodeNotes& blockers) const {
    const ir::Uses uses(graph);
    const auto is_used = [&](ir::ValueId id) { return uses.is_output(id) || !uses.readers(id).empty(); };
    std::vector<ir::ValueId> used_stand_ins;
    size_t next = real_inputs;
    for (const Failure& failure : failures_) {
      bool matters = failure.always_matters;
      for (size_t i = 0; i < failure.stand_in_count; ++i, ++next) {
        if (!is_used(graph.inputs[next])) continue;
        used_stand_ins.push_back(graph.inputs[next]);
        matters = true;
      }
      if (matters) blockers.push_back(failure.blocker);
    }
    graph.inputs.resize(real_inputs);
    graph.inputs.insert(graph.inputs.end() - std::ssize(state_), used_stand_ins.begin(), used_stand_ins.end());
  }

  const torch::Program& program_;
  std::vector<size_t> state_;
  ir::Builder builder_;
  std::vector<Failure> failures_;
  Interpreter interpreter_;
  std::map<size_t, Var> first_values_;
  Signature signature_;
};

}  // namespace

ir::Method Model::as_method(std::string name) const {
  ir::Method method = {graph, std::move(name), signature.changed_inputs, signature.nesting.inputs,
                       signature.nesting.outputs};
  method.output_names = signature.onnx_outputs.empty() ? keys_of_outputs(signature) : signature.onnx_outputs;
  return method;
}

std::vector<Input> inputs_of(const torch::Program& program) {
  std::vector<Input> inputs;
  for (size_t i = 0; i < program.graph.inputs.size(); ++i) {
    const Argument& input = program.graph.inputs[i];
    if (program.input_roles[i].kind != Role::User || input.kind != Argument::Kind::Tensor) continue;
    const auto meta = program.graph.tensors.find(input.text);
    if (meta != program.graph.tensors.end() && meta->second.is_complex())
      fail("the input {} is complex; pass real pairs, and call torch.view_as_complex in the model", input.text);
    if (meta == program.graph.tensors.end() || !meta->second.dtype)
      fail("the input {} has a dtype that hexcast lacks; pass it as float32", input.text);
    inputs.push_back({users_name(program, input.text), meta->second});
  }
  return inputs;
}

Model import_leniently(const torch::Program& program, const Shapes& shapes, NodeNotes& blockers) {
  std::vector<std::string> names;
  for (const Input& input : inputs_of(program)) names.push_back(input.name);
  for (const auto& [name, shape] : shapes) {
    if (std::ranges::count(names, name) == 0)
      fail("the model has no input named {}; it has {}", name, join(names, ", "));
  }
  // Only a run of the graph shows which buffers change.
  Importer first(program, shapes, {});
  const std::vector<size_t> state = first.changed_weights();
  return state.empty() ? first.finish(blockers) : Importer(program, shapes, state).finish(blockers);
}

Model import_program(const torch::Program& program, const Shapes& shapes) {
  NodeNotes blockers;
  Model model = import_leniently(program, shapes, blockers);
  if (!blockers.empty()) fail("cannot convert {}:\n{}", count_of(blockers.size(), "node"), describe(blockers));
  return model;
}

}  // namespace hexcast::aten
