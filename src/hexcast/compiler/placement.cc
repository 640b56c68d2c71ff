#include "hexcast/compiler/placement.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/conversions.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/passes/passes.h"

namespace hexcast::compiler {
namespace {

using namespace ir;

std::string describe_types(const Graph& graph, const Node& node) {
  std::vector<std::string> texts;
  for (const Type& type : graph.types(node.inputs)) {
    const std::string kind =
        type.encoding ? format("{}-bit", type.encoding->grid.bits()) : std::string(name_of(type.dtype));
    texts.push_back(kind + hexcast::to_string(type.shape));
  }
  return join(texts, ", ");
}

/// Conversions and changes of layout have the node's origin too, but are the NPU's own.
bool is_sent_to_cpu(const Node& node) {
  return node.origin->unit == Origin::Unit::Cpu && node.as<Requantize>() == nullptr &&
         node.as<Transpose>() == nullptr && node.as<Reshape>() == nullptr;
}

std::map<size_t, std::string> find_refusals(const Graph& graph, Toolchain& toolchain) {
  std::map<size_t, std::string> refusals;
  Lowering lowering(graph, "check");
  std::vector<size_t> node_of_operation;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    try {
      if (is_sent_to_cpu(graph.nodes[i])) fail("the recipe puts it there");
      lowering.lower(graph.nodes[i]);
    } catch (const Error& error) {
      refusals[i] = error.what();
    }
    node_of_operation.resize(lowering.operation_count(), i);
  }
  const std::vector<std::string> reasons = toolchain.validate(lowering.finish());
  for (size_t i = 0; i < reasons.size(); ++i) {
    if (reasons[i].empty()) continue;
    const Node& node = graph.nodes[node_of_operation[i]];
    refusals.emplace(node_of_operation[i],
                     format("Qualcomm's validator refuses {} of {}", name_of(node.op), describe_types(graph, node)));
  }
  return refusals;
}

bool touches(const Graph& graph, const Node& node, const auto& predicate) {
  return std::ranges::any_of(graph.types(node.inputs), predicate) ||
         std::ranges::any_of(graph.types(node.outputs), predicate);
}

bool has_encoding(const Type& type) { return type.encoding.has_value(); }

/// Booleans and bytes are exact in fp16, so an op that only moves or compares them can do so there.
Replacement small_integers_as_floats(const Node& node, Vars inputs) {
  const size_t data = node.as<Where>() != nullptr ? 1 : 0;
  const DType dtype = inputs[data].dtype();
  const auto* binary = node.as<Binary>();
  const bool is_exact = flow_of(node.op) != Flow::Computes || node.as<ArgReduce>() != nullptr ||
                        (binary != nullptr && binary->function->on_reals != nullptr &&
                         (binary->function->gives_bool || dtype == DType::Bool));
  if (size_of(dtype) != 1 || !is_exact) return {};
  for (size_t i = data; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == dtype) inputs[i] = cast(inputs[i], DType::F32);
  }
  Vars results = inputs[0].builder().add_node(node.op, inputs);
  if (results[0].dtype() == DType::F32)
    results[0] = dtype == DType::Bool ? apply(kNotEqual, results[0], 0) : cast(results[0], dtype);
  return results;
}

/// Another way to compute a node that is not quantized.
Replacement substitute(const Node& node, const Vars& inputs) {
  const Var x = inputs[0];
  if (node.applies(kSigmoid)) return 1 / (apply(kExp, -x) + 1);
  if (node.applies(kSign) && !is_float(x.dtype())) return clamp(x, x.dtype() == DType::U8 ? 0 : -1, 1);
  if (const auto* op = node.as<ArgReduce>();
      op != nullptr && !op->largest && !is_float(x.dtype()) && size_of(x.dtype()) > 1) {
    return x.builder().add(ArgReduce{true, op->axis}, {-1 - x});
  }
  return small_integers_as_floats(node, inputs);
}

}  // namespace

Placement place(const Graph& source, const qnn::Chip& chip, Toolchain& toolchain, const Form& form) {
  Placement placement = {in_form(make_conversions_explicit(with_cheap_layouts(source), chip), form), {}, {}};
  Graph& graph = placement.graph;
  std::map<const Origin*, std::string> reasons;
  for (bool changed = true; changed;) {
    changed = false;
    placement.on_cpu = find_refusals(graph, toolchain);
    if (placement.on_cpu.empty()) break;
    const Graph retried = rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
      const auto refusal = placement.on_cpu.find(&node - graph.nodes.data());
      if (refusal == placement.on_cpu.end() || node.as<Requantize>() != nullptr) return {};
      reasons.emplace(node.origin.get(), refusal->second);
      if (is_sent_to_cpu(node) && !touches(graph, node, has_encoding)) return {};
      Replacement other =
          touches(graph, node, has_encoding) ? compute_in_floats(graph, node, inputs) : substitute(node, inputs);
      changed = changed || !other.outputs.empty();
      return other;
    });
    if (changed) graph = passes::merge_duplicates(passes::remove_no_ops(passes::fold_constants(retried)));
  }
  graph = fit_constants_to_fp16(graph);
  if (!source.is_quantized()) return placement;

  const auto is_plain_float = [](const Type& type) { return type.dtype == DType::F32 && !type.encoding; };
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const bool computes =
        flow_of(node.op) == Flow::Computes && node.as<Requantize>() == nullptr && node.as<Cast>() == nullptr;
    if (!computes || placement.on_cpu.contains(i) || !is_plain_float(graph.type(node.outputs[0]))) continue;
    const auto reason = reasons.find(node.origin.get());
    if (reason == reasons.end() && node.origin->unit == Origin::Unit::Fp16) continue;
    placement.in_fp16.push_back(
        node.origin->note(reason != reasons.end() ? reason->second : "the file gives it no encoding"));
  }
  return placement;
}

}  // namespace hexcast::compiler
