#include "hexcast/latency/prediction.h"

#include <functional>

#include "hexcast/base/text.h"
#include "hexcast/latency/parameters.h"

namespace hexcast::latency {
namespace {

/// The measurements have no node on a CPU. These are round figures for ExecuTorch's portable kernels on one core.
constexpr double kCpuMsPerElement = 3e-6;
constexpr double kCpuMsPerMultiplyAdd = 1e-6;
constexpr double kCpuSpread = 4;
/// No measurement shows how far a chip lies from its nearest relative.
constexpr double kUnmeasuredSpread = 1.6;

/// Returns the chip's own rates, or else those of the most similar chip that has any.
const ChipRates& rates_for(const qnn::Chip& chip) {
  const auto distance = [&](const ChipRates& rates) {
    const qnn::Chip other = qnn::find_chip(rates.chip);
    return std::tuple(other.soc_model != chip.soc_model, other.has_fp16 != chip.has_fp16,
                      std::abs(static_cast<int>(other.arch) - static_cast<int>(chip.arch)));
  };
  return *std::ranges::min_element(chip_rates(), {}, distance);
}

double milliseconds_for(const Work& work) {
  double total = 0;
  for (const auto& [kind, amount] : work) total += amount * work_rates().at(kind);
  return total;
}

double milliseconds_where(Work work, const std::function<bool(const std::string& kind)>& counts) {
  std::erase_if(work, [&](const auto& entry) { return !counts(entry.first); });
  return milliseconds_for(work);
}

/// The measurements fit best if, in fp16, activations, norms and elementwise ops run beside the other work. This
/// returns the share of the counted time that is left then.
double share_after_overlap(const Work& work) {
  const double in_fp16 = milliseconds_where(work, [](const std::string& kind) { return kind.ends_with("_fp16"); });
  if (in_fp16 == 0) return 1;
  const double in_integers =
      milliseconds_where(work, [](const std::string& kind) { return kind.ends_with("_8") || kind.ends_with("_16"); });
  const double vector_share = milliseconds_where(work, is_vector_work) / milliseconds_for(work);
  return 1 - in_fp16 / (in_fp16 + in_integers) * std::min(vector_share, 1 - vector_share);
}

double cpu_milliseconds(const ir::Graph& graph, const ir::Node& node) {
  const auto inputs = static_cast<double>(element_count(graph.type(node.inputs[0]).shape));
  const auto outputs = static_cast<double>(element_count(graph.type(node.outputs[0]).shape));
  if (!node.is_matmul_or_conv())
    return kCpuMsPerElement * (flow_of(node.op) == ir::Flow::Moves ? outputs : std::max(inputs, outputs));
  const Shape& weights = graph.type(node.inputs[1]).shape;
  const int64_t depth = node.as<ir::Conv>() != nullptr ? element_count(weights, 1, std::ssize(weights))
                                                       : graph.type(node.inputs[0]).shape.back();
  return kCpuMsPerMultiplyAdd * outputs * static_cast<double>(depth);
}

/// Sets the basis, and each NPU node's time on the reference chip. Returns the time of the NPU there.
double count_work(const Schedule& schedule, uint32_t vtcm_mb, Prediction& result) {
  const ir::Graph& graph = schedule.graph;
  LatencyBasis& basis = result.latency.basis.emplace();
  basis.calls = schedule.calls;
  basis.work["ports"] = schedule.calls > 0 ? port_bytes(graph) : 0;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    NodeTime& time = result.nodes.emplace_back();
    if (schedule.on_cpu.contains(i)) continue;
    const Work work = npu_work(graph, graph.nodes[i], vtcm_mb);
    for (const auto& [kind, amount] : work) basis.work[kind] += amount;
    time.total = milliseconds_for(work);
    if (work.contains("spill")) time.spill = milliseconds_for({*work.find("spill")});
  }
  basis.moved_bytes = basis.work["weights"] + basis.work["ports"] + 2 * basis.work["spill"];
  if (!schedule.reference || !schedule.reference->microseconds) return milliseconds_for(basis.work);
  basis.moved_bytes = static_cast<double>(schedule.reference->read_bytes + schedule.reference->written_bytes);
  return basis.estimate_ms.emplace(static_cast<double>(*schedule.reference->microseconds) / 1000);
}

}  // namespace

qnn::Chip reference_chip(const qnn::Chip& chip) {
  qnn::Chip reference = qnn::find_chip("SA8255");
  reference.vtcm_mb = std::min(reference.vtcm_mb, chip.vtcm_mb);
  return reference;
}

Prediction predict(const Schedule& schedule, const qnn::Chip& chip) {
  Prediction result;
  const double on_reference = count_work(schedule, chip.vtcm_mb, result);
  const LatencyBasis& basis = *result.latency.basis;
  const ChipRates& rates = rates_for(chip);
  const double npu_ms = std::max(rates.compute_factor * on_reference * share_after_overlap(basis.work),
                                 rates.ms_per_megabyte * basis.moved_bytes / 1e6);
  result.call_ms = rates.call_ms * static_cast<double>(schedule.calls);

  double counted = 0;
  for (const NodeTime& node : result.nodes) counted += node.total;
  const double scale = counted > 0 ? npu_ms / counted : 0;
  for (NodeTime& node : result.nodes) node = {node.total * scale, node.spill * scale};
  double cpu_ms = 0;
  for (const size_t i : schedule.on_cpu)
    cpu_ms += result.nodes[i].total = cpu_milliseconds(schedule.graph, schedule.graph.nodes[i]);

  std::vector<std::string> notes = {"a prediction, not a measurement"};
  double spread = basis.estimate_ms ? spread_with_estimate() : spread_without_estimate();
  if (qnn::find_chip(rates.chip).soc_model != chip.soc_model) {
    spread *= kUnmeasuredSpread;
    notes.push_back(format("{} has no measurements, so it is that of {} with a wider interval", chip.name, rates.chip));
  }
  if (!basis.estimate_ms) notes.emplace_back("it rests on counted work, which is rougher than the compiler's estimate");
  if (!schedule.on_cpu.empty()) notes.emplace_back("the time on the CPU is a rough guess");
  const double fitted_ms = npu_ms + result.call_ms;
  result.latency.predicted = fitted_ms + cpu_ms;
  result.latency.low = fitted_ms / spread + cpu_ms / kCpuSpread;
  result.latency.high = fitted_ms * spread + cpu_ms * kCpuSpread;
  result.latency.note = join(notes, "; ");
  return result;
}

}  // namespace hexcast::latency
