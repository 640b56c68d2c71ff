#include "hexcast/aten/interpreter.h"

#include "hexcast/aten/symbols.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::aten {
namespace {

using torch::Argument;
using Kind = Argument::Kind;

std::vector<Argument> flatten(const std::vector<Argument>& arguments) {
  std::vector<Argument> flat;
  for (const Argument& argument : arguments) {
    if (argument.kind == Kind::List) {
      flat.insert(flat.end(), argument.items.begin(), argument.items.end());
    } else {
      flat.push_back(argument);
    }
  }
  return flat;
}

std::vector<Argument> arguments_from(const torch::Node& node, size_t first) {
  std::vector<Argument> arguments;
  for (size_t i = first; i < node.inputs.size(); ++i) arguments.push_back(node.inputs[i].value);
  return flatten(arguments);
}

std::shared_ptr<const ir::Origin> origin_of(const torch::Node& node) {
  const std::string module = torch::innermost_module(node.module_stack);
  using Unit = ir::Origin::Unit;
  const Unit unit = node.unit.empty() ? Unit::Any : (node.unit == "cpu" ? Unit::Cpu : Unit::Fp16);
  return std::make_shared<ir::Origin>(
      ir::Origin{node.target, module, node.module_stack, node.stack_trace, unit, node.channel_scales});
}

bool is_assertion(const Call& call) {
  return call.name().starts_with("_assert") || call.name().starts_with("sym_constrain_range");
}

std::string why_unknown(const std::string& name) {
  for (const std::string_view random : {"rand", "bernoulli", "multinomial", "normal", "uniform", "exponential"}) {
    if (name.starts_with(random)) return "draws random numbers, which a compiled graph cannot; pass them as an input";
  }
  for (const std::string_view varying : {"nonzero", "masked_select", "unique", "_unique", "argwhere", "bincount"}) {
    if (name.starts_with(varying)) return "gives a shape that depends on the values; use a mask or topk instead";
  }
  return "hexcast does not know this operator; try program.run_decompositions() before saving, or write it with others";
}

}  // namespace

const std::shared_ptr<Variable>& Interpreter::variable(const std::string& name) {
  const auto found = variables_.find(name);
  if (found == variables_.end()) fail("the graph uses a tensor {} that it never defines", name);
  return found->second;
}

const Argument& Interpreter::symbol(const std::string& name) {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) fail("the number {} is known only at run time; export with a constant", name);
  return found->second;
}

const torch::TensorMeta& Interpreter::meta(const std::string& name) {
  const auto found = graph_.tensors.find(name);
  if (found == graph_.tensors.end()) fail("the graph does not describe its tensor {}", name);
  return found->second;
}

void Interpreter::run() {
  for (const torch::Node& node : graph_.nodes) {
    check_interrupt();
    const std::shared_ptr<const ir::Origin> origin = origin_of(node);
    builder_.set_origin(origin);
    try {
      run_node(node);
    } catch (const Error& error) {
      record_failure(node, origin->note(error.what()));
    }
  }
}

void Interpreter::record_failure(const torch::Node& node, NodeNote blocker) {
  Failure failure = {std::move(blocker), 0, node.outputs.empty() || Call(node, *this).is_in_place()};
  for (const Argument& output : flatten(node.outputs)) {
    ir::Type type = {DType::I64, {}};
    if (output.kind == Kind::Tensor) {
      type = {working_type(meta(output.text).dtype.value_or(DType::F32)), meta(output.text).shape};
      std::ranges::replace(type.shape, -1, 1);
    }
    define(output.text, builder_.input("", type));
    ++failure.stand_in_count;
    if (output.kind == Kind::Symbol) symbols_[output.text] = Argument::tensor(output.text);
  }
  failures_.push_back(std::move(failure));
}

void Interpreter::run_node(const torch::Node& node) {
  Call call(node, *this);
  if (is_assertion(call) || run_on_sizes(node, call)) return;
  if (call.name().starts_with("higher_order.wrap_")) {
    run_region(node);
  } else if (call.name() == "higher_order.cond") {
    run_cond(node);
  } else {
    run_operator(node, call);
  }
}

bool Interpreter::run_on_sizes(const torch::Node& node, Call& call) {
  if (node.outputs.size() != 1 || node.outputs[0].kind != Kind::Symbol) return false;
  const std::string& name = node.outputs[0].text;
  if (call.name() == "sym_size") {
    symbols_[name] = Argument::of_int(call.self().size(call.integer("dim")));
  } else if (call.name() == "sym_numel") {
    symbols_[name] = Argument::of_int(element_count(call.self().shape()));
  } else if (call.name() == "sym_stride") {
    symbols_[name] = Argument::of_int(dense_strides(call.self().shape()).at(call.axis("dim")));
  } else if (call.name() == "item" || call.name() == "_local_scalar_dense") {
    define(name, reshape(call.self(), {}));
    symbols_[name] = Argument::tensor(name);
  } else {
    std::vector<Argument> numbers = arguments_from(node, 0);
    for (Argument& number : numbers) {
      if (number.kind == Kind::Symbol) number = symbol(number.text);
      if (number.kind == Kind::Tensor) fail("computes in Python with a value of the input; keep it in a tensor");
    }
    const std::optional<Argument> result = compute_symbol(node.target, numbers);
    if (!result) fail("hexcast cannot compute this on dynamic sizes; export with fixed shapes");
    symbols_[name] = *result;
  }
  return true;
}

void Interpreter::run_operator(const torch::Node& node, Call& call) {
  const bool takes_complex = std::ranges::any_of(arguments_from(node, 0), [&](const Argument& argument) {
    return argument.kind == Kind::Tensor && !meta(argument.text).dtype;
  });
  const Operator* op = takes_complex ? find_complex_operator(call.name()) : find_operator(call.name());
  if (op == nullptr && takes_complex) fail("takes a complex tensor; apply torch.view_as_real first");
  if (op == nullptr) fail("{}", why_unknown(call.name()));

  const Vars results = op->convert(call).outputs;
  const bool copies = call.is_copy() || call.flag("copy");
  call.check_all_read();
  const std::vector<Argument> outputs = flatten(node.outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].kind != Kind::Tensor) continue;
    if (i < results.size()) {
      bind_result(outputs[i], results[i], call, copies ? Aliases::Never : op->aliases);
    } else {
      // Extra results serve only the backward pass, so they block nothing unless they are used.
      record_failure({node.target, {}, {outputs[i]}},
                     origin_of(node)->note(format("hexcast does not compute its result {}", i)));
    }
  }
}

void Interpreter::bind_result(const Argument& output, Var value, Call& call, Aliases aliases) {
  const torch::TensorMeta& expected = meta(output.text);
  if (expected.dtype) value = cast(value, working_type(*expected.dtype));
  if (expected.dtype && !expected.is_dynamic() && value.shape() != expected.shape) {
    fail("hexcast gets the shape {}, but PyTorch has {}", to_string(value.shape()), to_string(expected.shape));
  }
  if (value.value().name.empty()) builder_.set_name(value, output.text);

  if (aliases == Aliases::IfViewable && !is_viewable(call.meta(call.first()), expected.shape)) aliases = Aliases::Never;
  if (aliases == Aliases::IfUnchanged && !have_same_layout(call.meta(call.first()), expected)) aliases = Aliases::Never;
  if (aliases == Aliases::Never && !call.is_in_place()) {
    define(output.text, value);
    return;
  }
  const std::string& base_name = call.get(call.first()).text;
  const std::shared_ptr<Variable> base = variable(base_name);
  if (aliases == Aliases::Never) {
    base->write(value);
    variables_[output.text] = base;
  } else {
    variables_[output.text] = std::make_shared<Variable>(value, base);
  }
}

std::vector<std::shared_ptr<Variable>> Interpreter::run_body(const torch::Graph& body,
                                                             const std::vector<Argument>& operands) {
  if (operands.size() != body.inputs.size()) fail("its body does not fit its operands");
  Interpreter inner(body, builder_, failures_);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Argument& operand = operands[i].kind == Kind::Symbol ? symbol(operands[i].text) : operands[i];
    const std::string& name = body.inputs[i].text;
    if (operand.kind == Kind::Tensor) inner.variables_[name] = variable(operand.text);
    inner.symbols_[name] = operand.kind == Kind::Tensor ? Argument::tensor(name) : operand;
  }
  inner.run();
  std::vector<std::shared_ptr<Variable>> results;
  for (const Argument& output : flatten(body.outputs)) {
    results.push_back(output.kind == Kind::Tensor ? inner.variable(output.text) : nullptr);
  }
  return results;
}

/// no_grad changes no value, and autocast only lowers a precision that hexcast chooses itself.
void Interpreter::run_region(const torch::Node& node) {
  const auto body = std::ranges::find(node.inputs, Kind::Graph, [](const auto& input) { return input.value.kind; });
  if (body == node.inputs.end()) fail("has no body");
  const auto results = run_body(*body->value.graph, arguments_from(node, body - node.inputs.begin() + 1));
  const std::vector<Argument> outputs = flatten(node.outputs);
  for (size_t i = 0; i < std::min(outputs.size(), results.size()); ++i) {
    if (results[i] != nullptr) variables_[outputs[i].text] = results[i];
  }
}

/// Both branches run, and the predicate selects.
void Interpreter::run_cond(const torch::Node& node) {
  const std::vector<Argument> arguments = arguments_from(node, 0);
  if (arguments.size() < 3 || !arguments[1].graph || !arguments[2].graph) fail("lacks its branches");
  const torch::Node test = {node.target, {{"predicate", arguments[0]}}, {}};
  const Var predicate = reshape(cast(Call(test, *this).self(), DType::Bool), {});
  const auto if_true = run_body(*arguments[1].graph, arguments_from(node, 3));
  const auto if_false = run_body(*arguments[2].graph, arguments_from(node, 3));
  builder_.set_origin(origin_of(node));
  const std::vector<Argument> outputs = flatten(node.outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= std::min(if_true.size(), if_false.size()) || !if_true[i] || !if_false[i] ||
        if_true[i]->read().shape() != if_false[i]->read().shape()) {
      fail("needs branches that give tensors of equal shapes");
    }
    define(outputs[i].text, where(predicate, if_true[i]->read(), if_false[i]->read()));
  }
}

}  // namespace hexcast::aten
