#include "hexcast/pipeline/bisect.h"

#include <map>
#include <tuple>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/compiler/prefix.h"
#include "hexcast/emit/pte.h"
#include "hexcast/engine/engine.h"
#include "hexcast/ir/rewrite.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

/// Whether the NPU's values differ from the host's by more than one node's rounding.
bool exceeds_rounding(const Node& node, const Type& type, const Tensor& on_host, const Tensor& on_npu) {
  const std::vector<double> wanted = on_host.to_vector<double>();
  const std::vector<double> found = on_npu.to_vector<double>();
  const double largest = range_of(on_host.to(DType::F32).values<float>()).magnitude();
  for (size_t i = 0; i < wanted.size(); ++i) {
    double allowed = 0;
    if (type.encoding) {
      allowed = 2.5 * type.encoding->scale();
    } else if (is_float(type.dtype)) {
      allowed = 0x1p-8 * (is_elementwise(node.op) ? std::abs(wanted[i]) : largest);
    }
    if (std::isfinite(wanted[i]) && !(std::abs(wanted[i] - found[i]) <= allowed)) return true;
  }
  return false;
}

/// The values that the indices of an argmax or a top-k point to. Where values tie, other indices are just as right.
Tensor picked_values(const Node& search, const Tensor& searched, const Tensor& indices) {
  const int64_t axis = search.as<ArgReduce>() != nullptr ? search.as<ArgReduce>()->axis : searched.rank() - 1;
  Ints within = indices.to_vector<int64_t>();
  for (int64_t& index : within) index = std::clamp<int64_t>(index, 0, searched.shape()[axis] - 1);
  Tensors picked = {Tensor(searched.dtype(), indices.shape())};
  evaluate(GatherElements{axis}, {searched, Tensor::of(indices.shape(), within)}, picked);
  return picked[0];
}

/// A placed graph, cut after some of its nodes.
class CutGraph {
 public:
  CutGraph(const Graph& graph, const compiler::Options& options, const RunProgram& run)
      : placement_(compiler::place_as_compiled(graph, options)),
        graph_(placement_.graph),
        options_(options),
        run_(run) {}

  const Graph& graph() const { return graph_; }

  /// The results of the nodes before the cut that are needed after it.
  std::vector<ValueId> crossing(size_t cut) const {
    std::set<ValueId> needed(graph_.outputs.begin(), graph_.outputs.end());
    for (const Node& node : std::span(graph_.nodes).subspan(cut)) needed.insert(node.inputs.begin(), node.inputs.end());
    std::vector<ValueId> ids;
    for (const Node& node : std::span(graph_.nodes).first(cut))
      std::ranges::copy_if(node.outputs, std::back_inserter(ids), [&](ValueId id) { return needed.contains(id); });
    return ids;
  }

  pte::Program compile_before(size_t cut) const {
    return cut > 0 ? emit::to_pte(compiler::compile_prefix(placement_, cut, crossing(cut), options_), options_)
                   : pte::Program();
  }

  /// Runs the nodes before the cut on all inputs of the graph, and returns the values that cross the cut.
  Tensors run_before(const pte::Program& prefix, const Tensors& inputs) const {
    return prefix.methods.empty() ? Tensors() : run_(prefix, {1, [&](size_t) { return inputs; }}).at(0);
  }

  /// Runs the nodes after the cut on the host engine, from the graph's inputs and the values that cross the cut.
  Tensors run_after(size_t cut, const std::vector<ValueId>& wanted, Tensors inputs, const Tensors& crossed) const {
    Graph rest = graph_;
    rest.initial_state.clear();
    rest.nodes.erase(rest.nodes.begin(), rest.nodes.begin() + static_cast<ptrdiff_t>(cut));
    std::ranges::copy(crossing(cut), std::back_inserter(rest.inputs));
    std::ranges::copy(crossed, std::back_inserter(inputs));
    return engine::Engine(with_outputs(rest, wanted)).run(inputs);
  }

  /// Follows the node's result forwards, and then its first input backwards.
  Blame blame(size_t position) const {
    const Uses uses(graph_);
    const Node* guilty = &graph_.nodes[position];
    Blame result;
    const auto add = [&](const Node* node) {
      result.traces.push_back(
          {node->origin, name_of(node->op), graph_.values[node->outputs[0]].name, node->traits().only_converts});
    };
    for (const Node* ahead = guilty; ahead != nullptr;) {
      add(ahead);
      const std::vector<const Node*>& readers = uses.readers(ahead->outputs[0]);
      ahead = readers.empty() ? nullptr : readers.front();
    }
    for (const Node* behind = guilty; behind != nullptr; behind = uses.producer(behind->inputs[0])) add(behind);
    return result;
  }

 private:
  compiler::Placement placement_;
  const Graph& graph_;
  const compiler::Options& options_;
  const RunProgram& run_;
};

/// Bisects for the first bad cut, given that the cut at 0 is good and the cut at `count` is bad.
size_t first_bad_cut(size_t count, const std::function<bool(size_t)>& is_bad) {
  Progress progress("Finding a fault of the NPU", std::bit_width(count));
  size_t good = 0;
  size_t bad = count;
  while (good + 1 < bad) {
    const size_t middle = (good + bad) / 2;
    {
      const ContextScope quiet(without_progress());
      (is_bad(middle) ? bad : good) = middle;
    }
    progress.step();
  }
  return bad;
}

class ResultSearch {
 public:
  ResultSearch(const CutGraph& cuts, const NpuTest& test, size_t sample) : cuts_(cuts), test_(test), sample_(sample) {}

  std::optional<Blame> run() {
    const size_t count = cuts_.graph().nodes.size();
    if (trial(0).excess > 1) return Blame{.is_ours = true};
    const double whole = trial(count).excess;
    if (whole <= 1) return std::nullopt;
    // The higher threshold skips nodes that add only a little error, and the lower one finds the first of many faults.
    for (const double threshold : {std::sqrt(whole), 1.0}) {
      const size_t cut = first_bad_cut(count, [&](size_t each) { return trial(each).excess > threshold; });
      if (trial(cut).excess > 2 * trial(cut - 1).excess && is_wrong_by_itself(cut)) return cuts_.blame(cut - 1);
    }
    return std::nullopt;
  }

 private:
  /// The result of one cut. The lists have an entry for each call of the model, up to the sample's call.
  struct Trial {
    std::vector<Tensors> inputs = {};
    std::vector<Tensors> crossed = {};
    double excess = 0;
  };

  const Trial& trial(size_t cut) {
    if (trials_.contains(cut)) return trials_.at(cut);
    const Graph& graph = cuts_.graph();
    const pte::Program prefix = cuts_.compile_before(cut);
    Trial result;
    Tensors state = graph.initial_state;
    Tensors outputs;
    for (size_t sample = state.empty() ? sample_ : 0; sample <= sample_; ++sample) {
      Tensors& inputs = result.inputs.emplace_back(test_.samples().read(sample));
      std::ranges::copy(state, std::back_inserter(inputs));
      result.crossed.push_back(cuts_.run_before(prefix, inputs));
      outputs = cuts_.run_after(cut, graph.outputs, inputs, result.crossed.back());
      state.assign(outputs.end() - std::ssize(state), outputs.end());
      outputs.resize(graph.user_output_count());
    }
    result.excess = test_.excess(sample_, outputs);
    return trials_[cut] = std::move(result);
  }

  /// Whether the last node before the cut is wrong by more than rounding. If not, it has only tipped a near tie.
  bool is_wrong_by_itself(size_t cut) {
    const Graph& graph = cuts_.graph();
    const std::vector<ValueId> ids = cuts_.crossing(cut);
    const Trial& before = trial(cut - 1);
    const Trial& after = trial(cut);
    const Node& node = graph.nodes[cut - 1];
    const bool searches = node.traits().finds_indices;
    for (size_t call = 0; call < after.inputs.size(); ++call) {
      const auto on_host = [&](const std::vector<ValueId>& wanted) {
        return cuts_.run_after(cut - 1, wanted, before.inputs[call], before.crossed[call]);
      };
      Tensors wanted = on_host(ids);
      Tensors found = after.crossed[call];
      for (size_t i = 0; i < ids.size(); ++i) {
        const bool has_indices = searches && ids[i] == node.outputs.back();
        if (has_indices) {
          const Tensor searched = on_host({node.inputs[0]}).at(0);
          wanted[i] = picked_values(node, searched, wanted[i]);
          found[i] = picked_values(node, searched, found[i]);
        }
        if (exceeds_rounding(node, graph.type(has_indices ? node.inputs[0] : ids[i]), wanted[i], found[i])) return true;
      }
    }
    return false;
  }

  const CutGraph& cuts_;
  const NpuTest& test_;
  size_t sample_;
  std::map<size_t, Trial> trials_;
};

/// Returns a graph of one node that any chip runs.
Graph simplest_graph() {
  Builder builder;
  const Var x = builder.input("x", {DType::I32, {8}});
  return builder.finish({x + x});
}

bool fails_before(const CutGraph& cuts, size_t cut, const Tensors& inputs) {
  try {
    cuts.run_before(cuts.compile_before(cut), inputs);
    return false;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

std::optional<Blame> blame_wrong_result(const Graph& graph, const compiler::Options& options, const NpuTest& test,
                                        size_t sample, const RunProgram& run) {
  const CutGraph cuts(graph, options, run);
  try {
    return ResultSearch(cuts, test, sample).run();
  } catch (const Error& error) {
    warn(format("the search for a fault of the NPU failed: {}", error.what()));
    return std::nullopt;
  }
}

std::optional<Blame> blame_failure(const Graph& graph, const compiler::Options& options, const NpuTest& test,
                                   const RunProgram& run) {
  const CutGraph simplest(simplest_graph(), options, run);
  if (fails_before(simplest, simplest.graph().nodes.size(), {Tensor::full(DType::I32, {8}, 1)})) return std::nullopt;
  const CutGraph cuts(graph, options, run);
  Tensors inputs = test.samples().read(0);
  std::ranges::copy(graph.initial_state, std::back_inserter(inputs));
  const size_t count = cuts.graph().nodes.size();
  const auto fails = [&](size_t cut) { return fails_before(cuts, cut, inputs); };
  return fails(count) ? std::optional(cuts.blame(first_bad_cut(count, fails) - 1)) : std::nullopt;
}

const Node* blamed_node(const Graph& graph, const Blame& blame) {
  const auto is_traced = [&](const Node& node) {
    return std::ranges::any_of(blame.traces, [&](const Blame::Trace& trace) {
      return trace.origin == node.origin && trace.tensor == graph.values[node.outputs[0]].name;
    });
  };
  for (const Blame::Trace& trace : blame.traces) {
    // A conversion at the graph's end may have the origin of an unrelated node.
    const auto computes_for_it = [&](const Blame::Trace& other) {
      return other.origin == trace.origin && !other.only_converts;
    };
    if (std::ranges::none_of(blame.traces, computes_for_it)) continue;
    std::vector<const Node*> of_origin;
    for (const Node& node : graph.nodes) {
      if (node.origin == trace.origin && !node.traits().only_converts) of_origin.push_back(&node);
    }
    if (of_origin.empty()) continue;
    const auto likeness = [&](const Node* node) {
      return std::tuple(graph.values[node->outputs[0]].name == trace.tensor, name_of(node->op) == trace.op,
                        is_traced(*node));
    };
    return std::ranges::max(of_origin, {}, likeness);
  }
  return nullptr;
}

}  // namespace hexcast::pipeline
