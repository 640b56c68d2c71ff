#include "hexcast/compiler/candidates.h"

#include "hexcast/base/error.h"
#include "hexcast/compiler/delegates.h"

namespace hexcast::compiler {
namespace {

bool is_same_graph(const Candidate& a, const Candidate& b) {
  return a.form.optimization_level == b.form.optimization_level &&
         std::ranges::equal(a.placement.graph.nodes, b.placement.graph.nodes, {}, &ir::Node::op, &ir::Node::op);
}

}  // namespace

std::optional<qnn::Costs> Candidate::costs() const {
  if (binaries.empty()) return std::nullopt;
  qnn::Costs sum;
  for (const qnn::Compiled& binary : binaries) sum += binary.costs.front();
  return sum;
}

Form form_for(const Options& options) {
  const std::span<const Form> forms = forms_to_try();
  const auto named = options.form.empty() ? forms.begin() : std::ranges::find(forms, options.form, &Form::name);
  if (named == forms.end())
    fail("the recipe's repair names the form \"{}\", which hexcast does not have", options.form);
  Form form = *named;
  form.workarounds = options.workarounds;
  return form;
}

void add_alternatives(const ir::Graph& graph, const qnn::Chip& chip, Toolchain& toolchain,
                      std::vector<Candidate>& candidates) {
  for (const Form& form : forms_to_try().subspan(1)) {
    Candidate next = {form, place(graph, chip, toolchain, form)};
    // The estimates do not count the CPU's work, and fp16 is no longer the same answer.
    const Placement& usual = candidates.front().placement;
    if (next.placement.on_cpu.size() != usual.on_cpu.size() || next.placement.in_fp16.size() > usual.in_fp16.size())
      continue;
    if (std::ranges::none_of(candidates, [&](const Candidate& other) { return is_same_graph(other, next); }))
      candidates.push_back(std::move(next));
  }
}

void compile_candidates(Toolchain& toolchain, std::vector<Candidate>& candidates) {
  std::vector<Order> orders;
  for (Candidate& candidate : candidates) {
    candidate.segments = partition(candidate.placement);
    for (const Segment& segment : candidate.segments) {
      if (segment.on_cpu) continue;
      const auto lower = [&candidate, &segment] {
        std::vector<qnn::Graph> graphs;
        graphs.push_back(lower_segment(candidate.placement.graph, segment, "forward", candidate.form.workarounds));
        graphs.front().optimization_level = candidate.form.optimization_level;
        return graphs;
      };
      orders.push_back({.lower = lower,
                        .weight_bytes = weight_bytes(candidate.placement.graph, segment),
                        .may_fail = &candidate != &candidates.front()});
    }
  }
  const std::vector<std::optional<qnn::Compiled>> results = toolchain.compile(orders);
  auto next = results.begin();
  for (Candidate& candidate : candidates) {
    const std::span own(next, std::ranges::count(candidate.segments, false, &Segment::on_cpu));
    next += std::ssize(own);
    if (!std::ranges::all_of(own, &std::optional<qnn::Compiled>::has_value)) continue;
    for (const std::optional<qnn::Compiled>& binary : own) candidate.binaries.push_back(*binary);
  }
}

MethodBuilder method_builder_for(const Candidate& candidate, const Options& options) {
  MethodBuilder method(candidate.placement.graph);
  auto compiled = candidate.binaries.begin();
  for (const Segment& segment : candidate.segments) {
    if (segment.on_cpu) {
      method.add_kernels(segment);
    } else {
      method.add_delegate(segment, make_delegate(compiled++->binary, options, false));
    }
  }
  return method;
}

const Candidate& cheapest(const std::vector<Candidate>& candidates) {
  const auto price_of = [&](const Candidate& candidate) {
    const std::optional<qnn::Costs> costs = candidate.costs();
    if (!costs) return ir::kInfinity;
    if (costs->microseconds) return static_cast<double>(*costs->microseconds);
    // Bytes say little of latency, so a few less do not outweigh the default. A lower level often moves fewer, slowly.
    if (candidate.form.optimization_level < Form().optimization_level) return ir::kInfinity;
    constexpr double kDefaultsEdge = 0.98;
    const auto bytes = static_cast<double>(costs->read_bytes + costs->written_bytes);
    return &candidate == &candidates.front() ? bytes * kDefaultsEdge : bytes;
  };
  return *std::ranges::min_element(candidates, {}, price_of);
}

}  // namespace hexcast::compiler
