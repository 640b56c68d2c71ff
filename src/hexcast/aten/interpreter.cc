#include "hexcast/aten/interpreter.h"

#include "hexcast/aten/refusals.h"
#include "hexcast/aten/symbols.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/ir/reference.h"

namespace hexcast::aten {
namespace {

using torch::Argument;
using Kind = Argument::Kind;

std::shared_ptr<const ir::Origin> origin_of(const torch::Node& node) {
  if (!node.onnx_op.empty())
    return std::make_shared<ir::Origin>(ir::Origin{node.onnx_op, node.onnx_node, "", "", node.channel_scales});
  const std::string module = torch::innermost_module(node.module_stack);
  return std::make_shared<ir::Origin>(
      ir::Origin{node.target, module, node.module_stack, node.stack_trace, node.channel_scales});
}

ir::Unit placement_of(const torch::Node& node) {
  if (node.unit.empty()) return ir::Unit::Any;
  return node.unit == "cpu" ? ir::Unit::Cpu : ir::Unit::Fp16;
}

bool is_assertion(const Call& call) {
  return call.name().starts_with("_assert") || call.name().starts_with("sym_constrain_range");
}

/// The inverse of `part_name`: returns the tensor and the part that a name stands for.
std::optional<std::pair<std::string, int64_t>> as_part(const std::string& name) {
  const std::string whole = name.substr(0, name.rfind('.'));
  for (const int64_t part : {0, 1}) {
    if (name == part_name(whole, part)) return std::pair(whole, part);
  }
  return std::nullopt;
}

/// Whether an operator that works by parts takes values through this argument, rather than positions or sizes.
bool carries_values(const torch::NamedArgument& input) {
  // The "source" of movedim is a list of axes, not a tensor.
  if (input.name == "source") return input.value.kind == Kind::Tensor;
  static const std::vector<std::string> names =
      split("self input other tensors src value values fill_value s prepend append weight", ' ');
  return std::ranges::count(names, input.name) > 0;
}

Argument part_of(Argument argument, int64_t part) {
  if (argument.kind == Kind::Complex) return argument.items.at(part);
  if (argument.kind == Kind::Tensor) return Argument::tensor(part_name(argument.text, part));
  for (Argument& item : argument.items) item = part_of(item, part);
  const bool is_number = argument.kind == Kind::Int || argument.kind == Kind::Float || argument.kind == Kind::Bool ||
                         argument.kind == Kind::Symbol;
  return is_number && part == 1 ? Argument::of_float(0) : argument;
}

}  // namespace

std::vector<Argument> flat_arguments(const std::vector<Argument>& arguments) {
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
  return flat_arguments(arguments);
}

std::shared_ptr<Variable> Interpreter::variable(const std::string& name) {
  if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
  if (const auto part = as_part(name)) {
    const auto& [whole, index] = *part;
    if (meta(whole).is_complex()) return variables_[name] = Variable::part(variable(whole), index);
    if (index == 0) return variable(whole);
    return std::make_shared<Variable>(broadcast_to(full(builder_, DType::F32, {}, 0), tensor(whole).shape()));
  }
  const auto next = variables_.lower_bound(inner_name(name, ""));
  if (next != variables_.end() && next->first.starts_with(inner_name(name, "")))
    fail("reads the tensor subclass {} as a whole; replace that weight with a plain tensor", name);
  fail("the graph uses a tensor {} that it never defines", name);
}

void Interpreter::share(const std::string& name, Interpreter& owner, const std::string& source) {
  std::map<std::string, std::shared_ptr<Variable>> shared;
  const std::string prefix = inner_name(source, "");
  for (auto at = owner.variables_.lower_bound(prefix); at != owner.variables_.end() && at->first.starts_with(prefix);
       ++at) {
    shared[inner_name(name, at->first.substr(prefix.size()))] = at->second;
  }
  if (shared.empty()) shared[name] = owner.variable(source);
  variables_.merge(shared);
}

bool Interpreter::is_complex(const Argument& argument) {
  return argument.kind == Kind::Complex || (argument.kind == Kind::Tensor && meta(argument.text).is_complex());
}

const Argument& Interpreter::symbol(const std::string& name) {
  const auto found = symbols_.find(name);
  if (found == symbols_.end()) fail("the number {} is known only at run time; export with a constant", name);
  return found->second;
}

const torch::TensorMeta& Interpreter::meta(const std::string& name) {
  const auto found = graph_.tensors.find(name);
  if (found != graph_.tensors.end()) return found->second;
  const auto part = as_part(name);
  if (!part) fail("the graph does not describe its tensor {}", name);
  torch::TensorMeta whole = meta(part->first);
  if (whole.is_complex()) whole.dtype = whole.part_dtype;
  return part_metas_.emplace(name, std::move(whole)).first->second;
}

void Interpreter::run() {
  for (const torch::Node& node : graph_.nodes) {
    check_interrupt();
    origin_ = origin_of(node);
    builder_.set_origin(origin_, placement_of(node));
    try {
      run_node(node);
    } catch (const Error& error) {
      record_failure(node, origin_->note(error.what()));
    }
  }
}

void Interpreter::record_failure(const torch::Node& node, NodeNote blocker) {
  Failure failure = {std::move(blocker), 0, node.outputs.empty() || Call(node, *this).is_in_place()};
  for (const Argument& output : flat_arguments(node.outputs)) {
    ir::Type type = {DType::I64, {}};
    if (output.kind == Kind::Tensor) {
      type = {working_type(meta(output.text).dtype.value_or(DType::F32)), meta(output.text).shape};
      std::ranges::replace(type.shape, -1, 1);
      if (is_complex(output)) type.shape.push_back(2);
    }
    for (const int64_t part : {0, 1}) variables_.erase(part_name(output.text, part));
    define(output.text, builder_.input("", type));
    ++failure.stand_in_count;
    if (output.kind == Kind::Symbol) symbols_[output.text] = Argument::tensor(output.text);
  }
  failures_.push_back(std::move(failure));
}

void Interpreter::run_node(const torch::Node& node) {
  Call call(node, *this);
  const std::string& name = call.name();
  if (is_assertion(call) || run_on_sizes(node, call) || run_control_flow(node, name)) return;
  if (name == "export.access_subclass_inner_tensor")
    return share(node.outputs.at(0).text, *this, inner_name(call.get(call.first()).text, call.text("attr")));

  const auto has_complex = [&](const std::vector<Argument>& arguments) {
    return std::ranges::any_of(arguments, [&](const Argument& each) { return is_complex(each); });
  };
  const bool takes_complex = has_complex(arguments_from(node, 0));
  if (takes_complex || has_complex(flat_arguments(node.outputs))) {
    if (run_complex_view(node, call)) return;
    if (const Operator* op = find_complex_operator(name)) return run_operator(node, call, op);
    if (works_by_parts(name) && call.text("reduce", "add") == "add") return run_by_parts(node);
    if (find_operator(name) != nullptr)
      fail("hexcast has this operator only for real tensors; apply it to the .real and .imag of its operands");
  }
  if (find_operator(name) == nullptr) fail("{}", why_unknown(name, takes_complex));
  run_operator(node, call, find_operator(name));
}

/// Handles the views between a complex tensor and its parts, through which a model may write.
bool Interpreter::run_complex_view(const torch::Node& node, Call& call) {
  const std::string& name = call.name();
  const bool is_pairs = name == "view_as_real" || name == "view_as_complex";
  if (!is_pairs && name != "real" && name != "imag" && name != "_conj" && name != "conj") return false;
  const std::string& self = call.get(call.first()).text;
  const std::string& result = node.outputs.at(0).text;
  if (name.ends_with("conj")) {
    const std::shared_ptr<Variable> imaginary = variable(part_name(self, 1));
    variables_[result] = std::make_shared<Variable>(variable(part_name(self, 0)),
                                                    std::make_shared<Variable>(-imaginary->read(), imaginary));
  } else {
    variables_[result] = variable(is_pairs ? self : part_name(self, name == "real" ? 0 : 1));
  }
  if (call.is_copy()) define(result, tensor(result));
  return true;
}

/// Runs the real operator once for the real parts, and once for the imaginary parts.
void Interpreter::run_by_parts(const torch::Node& node) {
  const std::vector<Argument> outputs = flat_arguments(node.outputs);
  const bool gives_complex = is_complex(outputs.at(0));
  if (!gives_complex && meta(outputs[0].text).dtype == DType::Bool)
    fail("turns complex numbers into booleans; compare them with 0 instead");
  for (int64_t part = 0; part < (gives_complex ? 2 : 1); ++part) {
    torch::Node real = node;
    for (torch::NamedArgument& input : real.inputs) {
      if (carries_values(input)) input.value = part_of(input.value, part);
    }
    for (Argument& output : real.outputs) output = gives_complex ? part_of(output, part) : output;
    Call call(real, *this);
    run_operator(real, call, find_operator(call.name()));
  }
  for (const Argument& output : outputs) {
    if (is_complex(output)) join_parts(output.text);
  }
}

void Interpreter::join_parts(const std::string& name) {
  variables_[name] = std::make_shared<Variable>(variable(part_name(name, 0)), variable(part_name(name, 1)));
}

bool Interpreter::run_on_sizes(const torch::Node& node, Call& call) {
  if (node.outputs.size() != 1 || node.outputs[0].kind != Kind::Symbol) return false;
  const std::string& name = node.outputs[0].text;
  // Sizes come from the real part, because a whole complex tensor has an extra axis.
  const auto first_part = [&] { return tensor(part_name(call.get(call.first()).text, 0)); };
  if (call.name() == "sym_size") {
    symbols_[name] = Argument::of_int(first_part().size(call.integer("dim")));
  } else if (call.name() == "sym_numel") {
    symbols_[name] = Argument::of_int(element_count(first_part().shape()));
  } else if (call.name() == "sym_stride") {
    symbols_[name] = Argument::of_int(
        dense_strides(first_part().shape()).at(ir::resolve_axis(call.integer("dim"), first_part().rank())));
  } else if (call.name() == "item" || call.name() == "_local_scalar_dense") {
    define(name, reshape(call.self(), {}));
    symbols_[name] = Argument::tensor(name);
    if (const std::optional<Tensor> value = try_evaluate(tensor(name))) {
      symbols_[name] = is_float(value->dtype()) ? Argument::of_float(value->to_vector<double>()[0])
                                                : Argument::of_int(value->to_vector<int64_t>()[0]);
    }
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

void Interpreter::run_operator(const torch::Node& node, Call& call, const Operator* op) {
  const Vars results = op->convert(call).outputs;
  const Aliases aliases = call.is_copy() || call.flag("copy") ? Aliases::Never : op->aliases;
  call.check_all_read();
  const std::string base = node.inputs.empty() ? "" : node.inputs.front().value.text;
  size_t next = 0;
  for (const Argument& output : flat_arguments(node.outputs)) {
    if (is_complex(output)) {
      for (const int64_t part : {0, 1})
        bind_result(part_name(output.text, part), results.at(next + part), part_name(base, part), call, aliases);
      join_parts(output.text);
      ++next;
    } else if (output.kind == Kind::Tensor && next < results.size()) {
      bind_result(output.text, results[next], base, call, aliases);
    } else if (output.kind == Kind::Tensor) {
      // Extra results serve only the backward pass, so they block nothing unless they are used.
      record_failure({node.target, {}, {output}},
                     origin_->note(format("hexcast does not compute its result {}", next)));
    }
    ++next;
  }
}

void Interpreter::bind_result(const std::string& name, Var value, const std::string& base, const Call& call,
                              Aliases aliases) {
  const torch::TensorMeta& expected = meta(name);
  // A float8 weight is held in float32, so views of it work, but no result can be rounded to float8.
  if (!expected.dtype && aliases != Aliases::Always) fail("gives a dtype that hexcast lacks; compute with float32");
  if (expected.dtype) value = cast(value, working_type(*expected.dtype));
  if (!expected.is_dynamic() && value.shape() != expected.shape) {
    fail("hexcast gets the shape {}, but PyTorch has {}", to_string(value.shape()), to_string(expected.shape));
  }
  if (value.value().name.empty()) builder_.set_name(value, join(split(name, '.'), "_"));

  if (aliases == Aliases::IfViewable && !is_viewable(meta(base), expected.shape)) aliases = Aliases::Never;
  if (aliases == Aliases::IfUnchanged && !have_same_layout(meta(base), expected)) aliases = Aliases::Never;
  if (aliases != Aliases::Never) {
    variables_[name] = std::make_shared<Variable>(value, variable(base));
  } else if (call.is_in_place()) {
    write(base, value);
    variables_[name] = variable(base);
  } else {
    define(name, value);
  }
}

}  // namespace hexcast::aten
