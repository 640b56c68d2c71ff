#include "hexcast/compiler/placement.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/conversions.h"
#include "hexcast/compiler/fp16_range.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/compiler/round_trips.h"
#include "hexcast/compiler/stable_forms.h"
#include "hexcast/compiler/substitutes.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/passes/passes.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::is_plain_float;

std::string describe_types(const Graph& graph, const Node& node) {
  std::vector<std::string> texts;
  for (const Type& type : graph.types(node.inputs)) {
    const std::string kind =
        type.encoding ? format("{}-bit", type.encoding->grid.bits()) : std::string(name_of(type.dtype));
    texts.push_back(kind + hexcast::to_string(type.shape));
  }
  return join(texts, ", ");
}

/// Conversions and changes of layout inherit the placement of a node on the CPU, but stay on the NPU.
bool is_sent_to_cpu(const Node& node) { return node.placement == Unit::Cpu && !node.traits().only_converts; }

std::map<size_t, std::string> find_refusals(const Placement& placement, const passes::Float32Nodes& in_float32,
                                            Toolchain& toolchain, passes::Workarounds workarounds) {
  const Graph& graph = placement.graph;
  std::map<size_t, std::string> refusals;
  Lowering lowering(graph, "check", *placement.runtime, workarounds);
  std::vector<size_t> node_of_operation;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (const auto need = in_float32.find(&node); need != in_float32.end()) {
      refusals[i] = need->second;
      continue;
    }
    try {
      lowering.lower(node);
    } catch (const qnn::Refusal& refusal) {
      refusals[i] = refusal.what();
    } catch (const Error& error) {
      fail("internal error in lowering {}: {}", node.origin->describe(), error.what());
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

bool exceeds_fp16(const Type& type) {
  const std::optional<Encoding>& encoding = type.encoding;
  // A 32-bit bias does not count, as its encoding has room for far more than it holds.
  return encoding && !encoding->axis && encoding->grid.bits() <= 16 && passes::reach_of(*encoding) > kLargestHalf;
}

/// Adds the moves that would otherwise round a float32 to fp16 on its way to the CPU, or from there.
void add_moves_between(const Graph& graph, passes::Float32Nodes& on_cpu) {
  const Uses uses(graph);
  const auto moves_floats = [&](const Node* node) {
    return node != nullptr && flow_of(node->op) == Flow::Moves && node->as<Pool>() == nullptr &&
           is_plain_float(graph.type(node->outputs[0])) && !on_cpu.contains(node);
  };
  const auto follow_back = [&](ValueId id, bool may_begin_at_input) {
    std::vector<const Node*> moves;
    for (; moves_floats(uses.producer(id)); id = uses.producer(id)->inputs[0]) moves.push_back(uses.producer(id));
    if (uses.producer(id) != nullptr ? !on_cpu.contains(uses.producer(id)) : !may_begin_at_input) return;
    for (const Node* move : moves) on_cpu.emplace(move, "it moves float32 values of a node on the CPU");
  };
  for (const Node& node : graph.nodes) {
    if (!on_cpu.contains(&node) && node.as<Requantize>() == nullptr) continue;
    for (const ValueId id : node.inputs) follow_back(id, on_cpu.contains(&node));
  }
  for (const ValueId id : graph.outputs) follow_back(id, false);
}

/// The nodes that run on the CPU whatever the validator says.
passes::Float32Nodes find_float32_nodes(const Graph& graph) {
  passes::Float32Nodes nodes = passes::find_exact_nodes(graph);
  nodes.merge(passes::find_unbounded_angles(graph));
  nodes.merge(find_nodes_beyond_fp16(graph));
  for (const Node& node : graph.nodes) {
    if (is_sent_to_cpu(node)) nodes.emplace(&node, "the recipe puts it there, or its calibrated values need float32");
  }
  add_moves_between(graph, nodes);
  return nodes;
}

class Placer {
 public:
  Placer(Graph graph, const RuntimeRules& runtime, Toolchain& toolchain, const Form& form)
      : placement_{std::move(graph), {}, {}, &runtime},
        toolchain_(toolchain),
        workarounds_(form.workarounds),
        has_quantized_ports_(form.has_quantized_ports) {}

  Placement run(bool is_quantized) && {
    Graph& graph = placement_.graph;
    if (workarounds_.avoid(passes::Fault::kLongIndexAxis)) apply_pass({"search_in_chunks", search_in_chunks});
    if (workarounds_.avoid(passes::Fault::kCumSum))
      apply_pass({"multiply_quantized_cumsums", multiply_quantized_cumsums});
    if (is_quantized) drop_round_trips();
    settle();
    passes::NodeSet on_cpu;
    for (const auto& [index, reason] : placement_.on_cpu) on_cpu.insert(&graph.nodes[index]);
    if (const std::optional<Graph> stable = with_stable_sums(graph, on_cpu, workarounds_)) {
      apply_pass({"with_stable_sums", [&](const Graph&) { return *stable; }});
      tidy();
      settle();
    }
    apply_pass(
        {"fit_constants_to_fp16", [&](const Graph& each) { return fit_constants_to_fp16(each, placement_.on_cpu); }});
    if (is_quantized) list_nodes_in_fp16();
    return std::move(placement_);
  }

 private:
  void apply_pass(const passes::Pass& pass) { placement_.graph = run_pass(placement_.graph, pass); }

  void drop_round_trips() {
    if (!workarounds_.avoid(passes::Fault::kQuantizeDequantize)) return;
    apply_pass(
        {"without_round_trips", [&](const Graph& each) { return without_round_trips(each, has_quantized_ports_); }});
  }

  void tidy() {
    drop_round_trips();
    apply_pass({"fold_constants", passes::fold_constants});
    apply_pass({"remove_no_ops", passes::remove_no_ops});
    apply_pass({"merge_duplicates", passes::merge_duplicates});
  }

  /// Rewrites the nodes that the NPU cannot run into other forms, until no such node has another form left.
  void settle() {
    Graph& graph = placement_.graph;
    while (true) {
      bool changed = false;
      const passes::Float32Nodes in_float32 = find_float32_nodes(graph);
      placement_.on_cpu = find_refusals(placement_, in_float32, toolchain_, workarounds_);
      if (placement_.on_cpu.empty()) break;
      Graph retried = rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
        const auto refusal = placement_.on_cpu.find(&node - graph.nodes.data());
        if (refusal == placement_.on_cpu.end() || node.as<Requantize>() != nullptr) return {};
        reasons_.emplace(node.origin.get(), refusal->second);
        Replacement other = other_form(node, inputs, in_float32.contains(&node));
        changed = changed || !other.outputs.empty();
        return other;
      });
      if (!changed) break;
      apply_pass({"replace_refused_nodes", [&](const Graph&) { return std::move(retried); }});
      tidy();
    }
  }

  Replacement other_form(const Node& node, const Vars& inputs, bool needs_cpu) const {
    const Graph& graph = placement_.graph;
    if (touches(graph, node, exceeds_fp16) && !is_sent_to_cpu(node)) inputs[0].builder().set_placement(Unit::Cpu);
    if (touches(graph, node, has_encoding)) return compute_in_floats(graph, node, inputs);
    if (node.as<GroupNorm>() != nullptr) return as_layer_norm(*node.as<GroupNorm>(), inputs);
    Replacement on_npu = needs_cpu ? Replacement() : substitute_for_npu(node, inputs);
    return !on_npu.outputs.empty() || placement_.runtime->has_cpu_kernels(graph, node)
               ? on_npu
               : substitute_for_cpu(node, inputs);
  }

  void list_nodes_in_fp16() {
    const Graph& graph = placement_.graph;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      const bool computes =
          flow_of(node.op) == Flow::Computes && node.as<Requantize>() == nullptr && node.as<Cast>() == nullptr;
      if (!computes || placement_.on_cpu.contains(i) || !is_plain_float(graph.type(node.outputs[0]))) continue;
      const auto reason = reasons_.find(node.origin.get());
      if (reason == reasons_.end() && node.placement == Unit::Fp16) continue;
      placement_.in_fp16.push_back(
          node.origin->note(reason != reasons_.end() ? reason->second : "the file gives it no encoding"));
    }
  }

  Placement placement_;
  Toolchain& toolchain_;
  passes::Workarounds workarounds_;
  bool has_quantized_ports_;
  /// The reason why each node of the model was first refused.
  std::map<const Origin*, std::string> reasons_;
};

}  // namespace

Placement place(const Graph& source, const qnn::Chip& chip, const RuntimeRules& runtime, Toolchain& toolchain,
                const Form& form) {
  const auto convert = [&](const Graph& each) { return make_conversions_explicit(each, chip, form.workarounds); };
  Graph graph =
      in_form(passes::run_pass(with_cheap_layouts(source, chip), {"make_conversions_explicit", convert}), form);
  return Placer(std::move(graph), runtime, toolchain, form).run(source.is_quantized());
}

}  // namespace hexcast::compiler
