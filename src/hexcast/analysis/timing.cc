#include "hexcast/analysis/timing.h"

#include <functional>

#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/context.h"
#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

using Overhead = TimedNode::Overhead;

std::vector<TimeRow> slowest_first(const std::map<std::string, TimeRow>& by_name) {
  std::vector<TimeRow> rows;
  for (const auto& [name, row] : by_name) rows.emplace_back(row).name = name.empty() ? "(the top module)" : name;
  std::ranges::stable_sort(rows, std::greater{}, &TimeRow::milliseconds);
  return rows;
}

std::vector<TimeRow> time_by(const Timing& timing, std::string TimedNode::* of_node,
                             std::string LayerNoise::* of_layer) {
  std::map<std::string, TimeRow> rows;
  for (const TimedNode& node : timing.nodes) {
    if (node.milliseconds == 0) continue;
    ++rows[node.*of_node].node_count;
    rows[node.*of_node].milliseconds += node.milliseconds;
  }
  std::map<std::string, double> noises;
  for (const LayerNoise& layer : timing.noises) noises[layer.*of_layer] += layer.share;
  for (const auto& [name, share] : noises) rows[name].effect_db = decibels_of(share);
  return slowest_first(rows);
}

OverheadRow overhead_row(const Timing& timing, std::string name, std::string remedy,
                         const std::function<double(const TimedNode&)>& time_of) {
  constexpr size_t kMostPlaces = 3;
  OverheadRow row = {{std::move(name)}, std::move(remedy)};
  std::map<std::string, TimeRow> modules;
  for (const TimedNode& node : timing.nodes) {
    if (time_of(node) == 0) continue;
    ++row.total.node_count;
    row.total.milliseconds += time_of(node);
    modules[node.module].milliseconds += time_of(node);
  }
  for (const TimeRow& module : slowest_first(modules)) {
    if (row.places.size() < kMostPlaces) row.places.push_back(module.name);
  }
  return row;
}

}  // namespace

std::vector<TimeRow> time_by_module(const Timing& timing) {
  return time_by(timing, &TimedNode::module, &LayerNoise::module);
}

std::vector<TimeRow> time_by_op(const Timing& timing) { return time_by(timing, &TimedNode::op, &LayerNoise::op); }

std::vector<OverheadRow> overheads_of(const Timing& timing) {
  const auto of_kind = [](Overhead kind) {
    return [kind](const TimedNode& node) { return node.overhead == kind ? node.milliseconds - node.spill_ms : 0; };
  };
  std::vector<OverheadRow> rows = {
      overhead_row(timing, "conversions",
                   format("{} removes those of the inputs and outputs. A recipe that gives neighbouring layers one "
                          "precision removes those between them. A 16-bit matmul of two activations always has one",
                          spelled("quantized_io")),
                   of_kind(Overhead::Conversion)),
      overhead_row(timing, "transposes",
                   format("{} removes that of an image input. Inside the model, keep the channels on the last axis "
                          "between layers. {} tries attention head by head, which has none",
                          spelled("input_channels_last"), spelled("tune")),
                   of_kind(Overhead::Transpose)),
      overhead_row(timing, "spills",
                   "These tensors do not fit the NPU's VTCM, and go through main memory. Give them 8 bits, or use a "
                   "smaller input or a shorter sequence",
                   [](const TimedNode& node) { return node.spill_ms; }),
      overhead_row(timing, "CPU round trips",
                   "Each costs a further call of the NPU too. The build lists why each node is on the CPU: write it "
                   "with other operators, or move it into the app",
                   of_kind(Overhead::Cpu))};
  // The first call is needed in any case.
  if (const auto calls = static_cast<double>(timing.latency.basis->calls); calls > 1)
    rows.back().total.milliseconds += timing.call_ms * (calls - 1) / calls;
  std::erase_if(rows, [](const OverheadRow& row) { return row.total.node_count == 0; });
  std::ranges::stable_sort(rows, std::greater{}, [](const OverheadRow& row) { return row.total.milliseconds; });
  return rows;
}

std::string describe(const Latency& latency) {
  const auto in_three_digits = [](double ms) { return ms < 1000 ? format("{:.3g}", ms) : format("{:.0f}", ms); };
  return format("{} ms, likely {} to {}", in_three_digits(latency.predicted), in_three_digits(latency.low),
                in_three_digits(latency.high));
}

}  // namespace hexcast::analysis
