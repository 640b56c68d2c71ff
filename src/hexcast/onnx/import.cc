#include "hexcast/onnx/import.h"

#include "hexcast/aten/plain_model.h"
#include "hexcast/onnx/interpreter.h"
#include "hexcast/onnx/order.h"
#include "hexcast/onnx/ports.h"

namespace hexcast::onnx {
namespace {

using SymbolSizes = std::map<std::string, int64_t>;

const std::string& symbol_of(const ValueInfo& input, size_t axis) {
  static const std::string none;
  return axis < input.symbols.size() && input.shape->at(axis) < 0 ? input.symbols[axis] : none;
}

/// Checks the shape that is given for an input, and learns the sizes of the input's symbols from it.
void learn_sizes(const ValueInfo& input, const Shape& shape, SymbolSizes& sizes) {
  if (!input.shape) return;
  bool fits = shape.size() == input.shape->size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = (*input.shape)[axis] < 0 || (*input.shape)[axis] == shape[axis];
    if (!symbol_of(input, axis).empty()) sizes.emplace(symbol_of(input, axis), shape[axis]);
  }
  if (!fits)
    fail("the input {} cannot have shape {}: the model takes {}", input.name, to_string(shape), describe_shape(input));
}

ValueInfo with_sizes(ValueInfo input, const SymbolSizes& sizes) {
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if (const auto size = sizes.find(symbol_of(input, axis)); size != sizes.end()) (*input.shape)[axis] = size->second;
  }
  return input;
}

/// The names that `--shape` takes: the inputs, and then their symbolic dimensions.
std::vector<std::string> shape_names_of(const std::vector<ValueInfo>& inputs) {
  std::vector<std::string> names = names_of(inputs);
  for (const ValueInfo& input : inputs) {
    for (const std::string& symbol : input.symbols) {
      if (!symbol.empty() && std::ranges::count(names, symbol) == 0) names.push_back(symbol);
    }
  }
  return names;
}

bool has_op(const Graph& graph, std::string_view prefix) {
  const auto is_such = [&](const Node& node) {
    return node.op_type.starts_with(prefix) || std::ranges::any_of(node.attributes, [&](const Attribute& each) {
             return each.graph && has_op(*each.graph, prefix);
           });
  };
  return std::ranges::any_of(graph.nodes, is_such);
}

}  // namespace

std::vector<ValueInfo> inputs_of(const Graph& graph) {
  std::set<std::string_view> constants;
  for (const Constant& constant : graph.initializers) constants.insert(constant.name);
  std::vector<ValueInfo> inputs = graph.inputs;
  std::erase_if(inputs, [&](const ValueInfo& input) { return constants.contains(input.name); });
  return inputs;
}

std::string describe_shape(const ValueInfo& value) {
  if (!value.shape) return "any shape";
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < value.shape->size(); ++axis) {
    const std::string symbol = symbol_of(value, axis).empty() ? "?" : symbol_of(value, axis);
    sizes.push_back((*value.shape)[axis] >= 0 ? std::to_string((*value.shape)[axis]) : symbol);
  }
  return format("[{}]", join(sizes, ", "));
}

bool is_fixed(const ValueInfo& value) { return value.shape && std::ranges::count(*value.shape, -1) == 0; }

std::vector<ValueInfo> inputs_of(const Graph& graph, const aten::Shapes& given) {
  std::vector<ValueInfo> inputs = inputs_of(graph);
  const std::vector<std::string> known = shape_names_of(inputs);
  SymbolSizes sizes;
  for (const auto& [name, shape] : given) {
    if (std::ranges::count(inputs, name, &ValueInfo::name) > 0) continue;
    if (std::ranges::count(known, name) == 0)
      fail("the model has no input or dimension named {}; it has {}", name, join(known, ", "));
    if (shape.size() != 1) fail("{} is a dimension, so it takes one size, but got {}", name, to_string(shape));
    sizes[name] = shape[0];
  }
  // Exporters give one name to axes that may well differ, so an input's own shape is never refused for a symbol.
  for (const ValueInfo& input : inputs) {
    if (given.contains(input.name)) learn_sizes(input, given.at(input.name), sizes);
  }
  for (ValueInfo& input : inputs)
    input =
        given.contains(input.name) ? ValueInfo{input.name, input.type, given.at(input.name)} : with_sizes(input, sizes);
  return inputs;
}

aten::Shapes resolve_shapes(const Graph& graph, const aten::Shapes& given) {
  aten::Shapes shapes;
  for (const ValueInfo& input : inputs_of(graph, given)) {
    if (is_fixed(input)) shapes[input.name] = *input.shape;
  }
  return shapes;
}

void require_fixed_shapes(const Graph& graph, const aten::Shapes& given) {
  std::vector<std::string> open;
  for (const ValueInfo& input : inputs_of(graph, given)) {
    with_context("the input " + input.name, [&] { dtype_for(input.type); });
    if (!is_fixed(input)) open.push_back(format("{} has {}", input.name, describe_shape(input)));
  }
  if (open.empty()) return;
  throw Error(format("the NPU needs fixed shapes, but the input {}", join(open, ", and ")),
              format("give each input's shape or each dimension's size, as in {}", spelled("shape", "NAME=1x64")));
}

aten::Model import_leniently(const Model& model, const aten::Shapes& given, DynamicRounding rounding,
                             NodeNotes& blockers) {
  if (model.graph.outputs.empty()) fail("has no outputs; the file is damaged");
  const aten::Shapes shapes = resolve_shapes(model.graph, given);
  Import import(model);
  import.drops_dynamic_rounding = rounding == DynamicRounding::Dropped;
  Interpreter interpreter(import, model.graph, model.opsets);
  for (const ValueInfo& input : inputs_of(model.graph)) {
    const auto shape = shapes.find(input.name);
    interpreter.define(input.name, shape != shapes.end()
                                       ? std::optional(add_input(import.builder, input, shape->second))
                                       : std::nullopt);
  }
  const std::vector<std::optional<Value>> results = interpreter.run();
  Vars outputs;
  std::vector<std::string> names;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) continue;
    outputs.push_back(as_output(*results[i], model.graph.outputs[i]));
    names.push_back(model.graph.outputs[i].name);
  }
  blockers = std::move(import.blockers);
  aten::Model imported = aten::plain_model(std::move(import.builder).finish(outputs));
  imported.signature.onnx_outputs = std::move(names);
  return imported;
}

aten::Model import_model(const Model& model, const aten::Shapes& shapes, DynamicRounding rounding) {
  require_fixed_shapes(model.graph, shapes);
  NodeNotes blockers;
  aten::Model imported = import_leniently(model, shapes, rounding, blockers);
  if (blockers.empty()) return imported;
  constexpr size_t kMostListed = 200;
  std::string list;
  for (const NodeNote& note : std::span(blockers).first(std::min(blockers.size(), kMostListed)))
    list += format("\n  {}: {}", note.place(), note.reason);
  if (blockers.size() > kMostListed) list += format("\n  and {} more", blockers.size() - kMostListed);
  fail("cannot convert {}:{}\n`hexcast cut` writes the part of a model between named tensors",
       count_of(blockers.size(), "node"), list);
}

bool quantizes_dynamically(const Model& model) { return has_op(model.graph, "DynamicQuantize"); }

}  // namespace hexcast::onnx
