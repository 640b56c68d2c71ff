#include "hexcast/compiler/candidates.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/lowering.h"
#include "hexcast/compiler/shards.h"

namespace hexcast::compiler {
namespace {

constexpr int64_t kEstimatedTableRows = 1024;

bool is_same_graph(const Candidate& a, const Candidate& b) {
  return a.form.optimization_level == b.form.optimization_level &&
         std::ranges::equal(a.placement->graph.nodes, b.placement->graph.nodes, {}, &ir::Node::op, &ir::Node::op);
}

/// One segment of a method, on its way into a binary.
struct GraphJob {
  NamedCandidate owner;
  const Segment* segment;
  size_t position;

  /// ExecuTorch looks a graph up by the name of its method. ONNX Runtime needs another name for each segment.
  qnn::Graph lower() const {
    const Candidate& candidate = *owner.candidate;
    const Placement& placement = *candidate.placement;
    const auto name_of = [&](ir::ValueId id) {
      return placement.names.of_values.empty() ? placement.graph.values[id].name : placement.names.of_values[id];
    };
    const std::string name = qnn::graph_name(owner.method, placement.runtime->keeps_names() ? position : 0);
    Lowering lowering(placement.graph, name, *placement.runtime, candidate.form.workarounds);
    for (const ir::ValueId id : segment->inputs) lowering.add_input(id, name_of(id));
    for (const ir::ValueId id : segment->outputs) lowering.add_output(id, name_of(id), candidate.form.output_block);
    for (const ir::Node* node : segment->nodes) lowering.lower(*node);
    qnn::Graph graph = lowering.finish();
    // Most weights have a copy in the NPU's layout now.
    for (const ir::Node* node : segment->nodes) {
      for (const ir::ValueId id : node->inputs) {
        if (placement.graph.is_constant(id)) placement.graph.values[id].data->bytes().release_pages();
      }
    }
    graph.optimization_level = candidate.form.optimization_level;
    return graph;
  }
};

std::vector<GraphJob> graph_jobs_of(const NamedCandidate& owner) {
  std::vector<GraphJob> jobs;
  for (const Segment& segment : owner.candidate->segments) {
    if (!segment.on_cpu) jobs.push_back({owner, &segment, jobs.size()});
  }
  return jobs;
}

CompileJob compile_job_for(const std::vector<GraphJob>& graphs) {
  CompileJob job = {[graphs] {
    std::vector<qnn::Graph> lowered;
    for (const GraphJob& graph : graphs) lowered.push_back(graph.lower());
    return lowered;
  }};
  for (const GraphJob& graph : graphs) {
    uint64_t bytes = 0;
    for (const ir::Node* node : graph.segment->nodes)
      bytes += weight_bytes(graph.owner.candidate->placement->graph, *node);
    job.weight_bytes = std::max(job.weight_bytes, bytes);
  }
  return job;
}

bool has_large_table(const Candidate& candidate) {
  const ir::Graph& graph = candidate.placement->graph;
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return node.op == ir::Op(ir::Gather{0}) && graph.is_constant(node.inputs[0]) &&
           graph.type(node.inputs[0]).shape[0] > kEstimatedTableRows;
  });
}

/// The compiler's estimate counts a whole embedding table as read, where a call reads only some rows.
void shorten_tables(qnn::Graph& graph) {
  for (qnn::Operation& operation : graph.operations) {
    if (operation.type != "Gather" || operation.parameters.at(0).words.at(0) != 0) continue;
    qnn::TensorSpec table = graph.tensors[operation.inputs[0]];
    if (table.kind != qnn::TensorSpec::Kind::Constant || table.shape[0] <= kEstimatedTableRows) continue;
    table.name = operation.name + "_table";
    table.shape[0] = kEstimatedTableRows;
    table.data = table.data.slice(0, table.byte_size());
    if (table.quantization.axis == 0) {
      table.quantization.scales.resize(kEstimatedTableRows);
      table.quantization.zero_points.resize(kEstimatedTableRows);
    }
    operation.inputs[0] = graph.tensors.size();
    graph.tensors.push_back(std::move(table));
  }
}

CompileJob estimate_job_for(const GraphJob& segment, const qnn::Chip& chip) {
  CompileJob job = compile_job_for({segment});
  job.lower = [segment] {
    std::vector<qnn::Graph> graphs = {segment.lower()};
    shorten_tables(graphs[0]);
    return graphs;
  };
  job.may_fail = true;
  job.estimated_chip = latency::reference_chip(chip);
  return job;
}

/// Adds up the next results, one for each of the candidate's NPU segments.
std::optional<qnn::Costs> sum_of_estimates(const Candidate& candidate,
                                           std::span<const std::optional<qnn::Compiled>>& results) {
  const auto own = results.first(std::ranges::count(candidate.segments, false, &Segment::on_cpu));
  results = results.subspan(own.size());
  if (!std::ranges::all_of(own, &std::optional<qnn::Compiled>::has_value)) return std::nullopt;
  qnn::Costs sum;
  for (const std::optional<qnn::Compiled>& result : own) sum += result->costs.at(0);
  return sum;
}

}  // namespace

latency::Prediction Candidate::predict(const qnn::Chip& chip) const {
  latency::Schedule schedule = {.graph = placement->graph,
                                .calls = static_cast<size_t>(std::ranges::count(segments, false, &Segment::on_cpu)),
                                .reference = reference};
  for (const auto& [index, reason] : placement->on_cpu) schedule.on_cpu.insert(index);
  return latency::predict(schedule, chip);
}

std::optional<qnn::Costs> Candidate::costs() const {
  if (binaries.empty()) return std::nullopt;
  qnn::Costs sum;
  for (const qnn::Compiled& binary : binaries) sum += binary.costs.front();
  return sum;
}

Candidate partitioned(const Form& form, Placement placement) {
  Candidate candidate = {form, std::make_shared<const Placement>(std::move(placement))};
  candidate.segments = partition(*candidate.placement);
  return candidate;
}

bool is_worth_trying(const Candidate& next, const std::vector<Candidate>& earlier) {
  // The estimates do not count the CPU's work, and more nodes in fp16 would change the results.
  const Placement& usual = *earlier.front().placement;
  if (next.placement->on_cpu.size() != usual.on_cpu.size() || next.placement->in_fp16.size() > usual.in_fp16.size())
    return false;
  return std::ranges::none_of(earlier, [&](const Candidate& other) { return is_same_graph(other, next); });
}

void compile_candidates(Toolchain& toolchain, std::vector<Candidate>& candidates, const std::string& method) {
  std::vector<CompileJob> jobs;
  for (Candidate& candidate : candidates) {
    for (const GraphJob& graph : graph_jobs_of({method, &candidate})) {
      jobs.push_back(compile_job_for({graph}));
      jobs.back().may_fail = &candidate != &candidates.front();
    }
  }
  const std::vector<std::optional<qnn::Compiled>> results = toolchain.compile(jobs);
  auto next = results.begin();
  for (Candidate& candidate : candidates) {
    const std::span own(next, std::ranges::count(candidate.segments, false, &Segment::on_cpu));
    next += std::ssize(own);
    if (!std::ranges::all_of(own, &std::optional<qnn::Compiled>::has_value)) continue;
    for (const std::optional<qnn::Compiled>& binary : own) candidate.binaries.push_back(*binary);
  }
}

void compile_together(Toolchain& toolchain, const std::vector<NamedCandidate>& methods, bool share_weights,
                      const std::vector<NamedCandidate>& estimated) {
  std::vector<std::vector<GraphJob>> by_binary;
  for (const NamedCandidate& method : methods) {
    method.candidate->binaries.clear();
    const std::vector<GraphJob> graphs = graph_jobs_of(method);
    by_binary.resize(std::max(by_binary.size(), graphs.size()));
    for (size_t i = 0; i < graphs.size(); ++i) by_binary[i].push_back(graphs[i]);
  }
  std::vector<CompileJob> jobs;
  for (const std::vector<GraphJob>& graphs : by_binary) {
    jobs.push_back(compile_job_for(graphs));
    jobs.back().share_weights = share_weights && graphs.size() > 1;
  }
  const qnn::Chip& chip = toolchain.chip();
  const auto is_own_reference = [&](const NamedCandidate& method) {
    return chip.soc_model == latency::reference_chip(chip).soc_model && !has_large_table(*method.candidate);
  };
  for (const NamedCandidate& method : estimated) {
    if (is_own_reference(method)) continue;
    for (const GraphJob& graph : graph_jobs_of(method)) jobs.push_back(estimate_job_for(graph, chip));
  }
  const std::vector<std::optional<qnn::Compiled>> results = toolchain.compile(jobs);
  for (size_t binary = 0; binary < by_binary.size(); ++binary) {
    for (size_t graph = 0; graph < by_binary[binary].size(); ++graph) {
      qnn::Compiled& own = by_binary[binary][graph].owner.candidate->binaries.emplace_back(*results[binary]);
      own.costs = {results[binary]->costs.at(graph)};
    }
  }
  auto estimates = std::span(results).subspan(by_binary.size());
  for (const NamedCandidate& method : estimated) {
    Candidate& candidate = *method.candidate;
    candidate.reference = is_own_reference(method) ? candidate.costs() : sum_of_estimates(candidate, estimates);
  }
}

const Candidate& cheapest(const std::vector<Candidate>& candidates) {
  const auto price_of = [&](const Candidate& candidate) {
    const std::optional<qnn::Costs> costs = candidate.costs();
    if (!costs) return ir::kInfinity;
    if (costs->microseconds) return static_cast<double>(*costs->microseconds);
    // Bytes moved say little of latency, so a small saving does not beat the default form. A lower optimization level
    // often moves fewer bytes but is slower.
    if (candidate.form.optimization_level < Form().optimization_level) return ir::kInfinity;
    constexpr double kDefaultsEdge = 0.98;
    const auto bytes = static_cast<double>(costs->read_bytes + costs->written_bytes);
    return &candidate == &candidates.front() ? bytes * kDefaultsEdge : bytes;
  };
  return *std::ranges::min_element(candidates, {}, price_of);
}

}  // namespace hexcast::compiler
