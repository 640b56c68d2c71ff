#include "hexcast/onnx/interpreter.h"

#include "hexcast/base/interrupt.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/onnx/order.h"

namespace hexcast::onnx {
namespace {

constexpr int64_t kNewestOpset = 29;
constexpr int kDeepestNesting = 64;
constexpr size_t kMostNodes = 200'000;
constexpr size_t kMostValues = 1'000'000;

/// A subgraph's outputs are unknown, for a reason that is already among the blockers.
struct UnknownResult : std::exception {};

std::string key_of(const std::string& domain, const std::string& name, const std::string& overload) {
  return format("{} {} {}", domain, name, overload);
}

std::string stack_trace_of(const Node& node) {
  const auto found = node.metadata.find("pkg.torch.onnx.stack_trace");
  return found != node.metadata.end() ? found->second : "";
}

}  // namespace

Import::Import(const Model& model) : producer(model.producer) {
  if (model.opsets.empty()) fail("names no opset; the file is damaged");
  if (const auto own = model.opsets.find(""); own != model.opsets.end() && own->second > kNewestOpset) {
    fail("has opset {}, and this hexcast knows those up to {}; export it with an older one, or upgrade hexcast",
         own->second, kNewestOpset);
  }
  for (const Function& function : model.functions)
    functions[key_of(function.domain, function.body.name, function.overload)] = &function;
}

Interpreter::Interpreter(Import& import, const Graph& graph, const Opsets& opsets)
    : import_(import), graph_(graph), opsets_(opsets) {
  for (const Constant& constant : graph.initializers) initializers_[constant.name] = &constant;
}

Interpreter::Interpreter(const Interpreter& caller, const Graph& graph, const Opsets& opsets)
    : Interpreter(caller.import_, graph, opsets) {
  depth_ = caller.depth_ + 1;
  prefix_ = caller.prefix_;
  if (depth_ > kDeepestNesting)
    throw LimitError(format("nests its functions more than {} deep; {} may call itself", kDeepestNesting, graph.name));
}

void Interpreter::define(const std::string& name, std::optional<Value> value) { values_[name] = std::move(value); }

std::optional<Value> Interpreter::find(const std::string& name) {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  if (const auto stored = initializers_.find(name); stored != initializers_.end()) {
    const Constant& constant = *stored->second;
    const Var data = with_context(name, [&] { return import_.constants.add(import_.builder, constant, name); });
    return values_[name] = Value{{data}, constant.type};
  }
  if (outer_ == nullptr) fail("needs the tensor {}, which nothing defines; the file is damaged", name);
  return outer_->find(name);
}

std::vector<std::optional<Value>> Interpreter::run() {
  const std::vector<std::string> wanted = names_of(graph_.outputs);
  import_.node_count += graph_.nodes.size() + 1;
  if (import_.node_count > kMostNodes)
    throw LimitError(format("has more than {} nodes, with its functions and loops written out", kMostNodes));
  const std::vector<const Node*> nodes = needed_nodes(graph_, wanted);
  for (const std::string& name : wanted) readers_[name].emplace_back();
  for (const Node* node : nodes) {
    for (const std::string& name : names_read_by(*node)) readers_[name].push_back(node->op_type);
  }
  for (const Node* node : nodes) run_node(*node);
  std::vector<std::optional<Value>> outputs;
  for (const std::string& name : wanted) outputs.push_back(find(name));
  return outputs;
}

std::vector<Value> Interpreter::run_subgraph(const Graph& graph, const std::vector<Value>& inputs) {
  if (graph.inputs.size() != inputs.size())
    fail("its subgraph takes {}, but gets {}", count_of(graph.inputs.size(), "input"), inputs.size());
  Interpreter inner(*this, graph, opsets_);
  inner.outer_ = this;
  inner.attributes_ = attributes_;
  for (size_t i = 0; i < inputs.size(); ++i) inner.define(graph.inputs[i].name, inputs[i]);
  std::vector<Value> outputs;
  for (const std::optional<Value>& output : inner.run()) {
    if (!output) throw UnknownResult();
    outputs.push_back(*output);
  }
  import_.builder.set_origin(origin_);
  return outputs;
}

void Interpreter::run_node(const Node& node) {
  check_interrupt();
  if (import_.builder.next_id() > kMostValues)
    throw LimitError(format("has more than {} tensors, with its loops and recurrent layers written out", kMostValues));
  origin_ = std::make_shared<ir::Origin>(ir::Origin{node.op_type, prefix_ + name_of(node), "", stack_trace_of(node)});
  import_.builder.set_origin(origin_);
  std::vector<std::optional<Value>> results;
  try {
    const bool has_references = !std::ranges::all_of(node.attributes, &std::string::empty, &Attribute::reference);
    results = has_references ? convert(with_callers_attributes(node)) : convert(node);
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    import_.blockers.push_back(origin_->note(error.what()));
  } catch (const std::out_of_range&) {
    import_.blockers.push_back(origin_->note("its inputs and attributes do not fit each other"));
  } catch (const UnknownResult&) {
    results.clear();
  }
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) define(node.outputs[i], std::move(results[i]));
}

Node Interpreter::with_callers_attributes(Node node) const {
  std::vector<Attribute> resolved;
  for (const Attribute& own : node.attributes) {
    const auto given = std::ranges::find(attributes_, own.reference, &Attribute::name);
    if (own.reference.empty()) {
      resolved.push_back(own);
    } else if (given != attributes_.end()) {
      resolved.emplace_back(*given).name = own.name;
    }
  }
  node.attributes = std::move(resolved);
  return node;
}

std::vector<std::optional<Value>> Interpreter::convert(const Node& node) {
  const auto function = import_.functions.find(key_of(node.domain, node.op_type, node.overload));
  if (function != import_.functions.end()) return call_function(*function->second, node);
  if (node.op_type == kContextOp && import_.convert_context) return call_operator(node, import_.convert_context);
  const Operator* op = find_operator(full_op_type(node));
  if (op == nullptr) fail("{}", why_unknown(node));
  return call_operator(node, op->convert);
}

std::vector<std::optional<Value>> Interpreter::call_function(const Function& function, const Node& node) {
  const Graph& body = function.body;
  if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size())
    fail("has more inputs or outputs than its function");
  Interpreter inner(*this, body, function.opsets);
  inner.prefix_ = origin_->module + "/";
  inner.attributes_ = node.attributes;
  std::ranges::copy(function.defaults, std::back_inserter(inner.attributes_));
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    // An optional input that is left out has no items.
    const bool is_given = i < node.inputs.size() && !node.inputs[i].empty();
    inner.define(body.inputs[i].name, is_given ? find(node.inputs[i]) : Value());
  }
  std::vector<std::optional<Value>> results = inner.run();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!results[i] || results[i]->is_sequence || results[i]->items.empty()) continue;
    const Var result = results[i]->items[0];
    if (result.value().name.starts_with(inner.prefix_)) import_.builder.set_name(result, prefix_ + node.outputs[i]);
  }
  return results;
}

std::vector<std::optional<Value>> Interpreter::call_operator(const Node& node,
                                                             const std::function<Results(Call&)>& converter) {
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : node.inputs) {
    std::optional<Value>& input = inputs.emplace_back(name.empty() ? Value() : find(name));
    if (!input && node.op_type == "NonZero") fail("{}", why_unknown(node));
    if (!input) return {};
    if (input->items.empty() && !input->is_sequence) input.reset();
  }
  const auto opset = opsets_.find(node.domain);
  if (opset == opsets_.end() && node.domain.empty()) fail("the model names no opset for this op");
  Call call(node, std::move(inputs), opset != opsets_.end() ? opset->second : 1, *this);
  Results results = converter(call);
  call.check_all_read();
  for (const Var tensor : results.tensors) results.values.push_back(call.result(results.values.size(), tensor));

  std::vector<std::optional<Value>> outputs(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!call.wants_output(i) || readers_of(node.outputs[i]).empty()) continue;
    if (i >= results.values.size()) fail("hexcast does not compute its output {}", node.outputs[i]);
    outputs[i] = settled(results.values[i], prefix_ + node.outputs[i]);
  }
  return outputs;
}

Value Interpreter::settled(Value value, const std::string& name) {
  for (Var& item : value.items) {
    if (element_count(item.shape()) > kMostElements) {
      throw LimitError(
          format("its tensor {} has the shape {}, which is too large for the NPU", name, to_string(item.shape())));
    }
    item = import_.constants.fold(item);
    if (item.value().name.empty()) import_.builder.set_name(item, name);
  }
  return value;
}

}  // namespace hexcast::onnx
