#include "hexcast/analysis/report.h"

#include <limits>
#include "hexcast/analysis/sqnr.h"
#include "hexcast/base/json.h"

namespace hexcast::analysis {
namespace {

constexpr int kFormatVersion = 1;

Json json_of(const Layer& layer, size_t rank) {
  const auto figure = [](const std::optional<double>& decibels) {
    return decibels ? Json(finite_decibels(*decibels)) : Json();
  };
  Json json = {{"tensor", layer.tensor},
               {"module", layer.module},
               {"op", layer.op},
               {"source", layer.source_line},
               {"activation_type", layer.activation_type},
               {"weight_type", layer.weight_type},
               {"range", layer.range ? Json(*layer.range) : Json()},
               {"rank", rank},
               {"cause", cause_of(layer)},
               {"sqnr_db",
                {{"effect", figure(layer.effect)},
                 {"accumulated", figure(layer.accumulated)},
                 {"own", figure(layer.own)},
                 {"weights", figure(layer.weights)},
                 {"activations", figure(layer.activations)},
                 {"clipping", figure(layer.clipping)},
                 {"rounding", figure(layer.rounding)},
                 {"back_end", figure(layer.back_end)}}}};
  constexpr size_t kWithHistogram = 10;
  if (rank <= kWithHistogram && !layer.histogram.counts.empty()) {
    json["histogram"] = {
        {"low", layer.histogram.low}, {"high", layer.histogram.high}, {"counts", layer.histogram.counts}};
  }
  return json;
}

}  // namespace

double Comparison::sqnr_db() const {
  double lowest = std::numeric_limits<double>::infinity();
  for (const std::vector<double>& parts : part_sqnr_db) lowest = std::min(lowest, std::ranges::min(parts));
  return lowest;
}

const Comparison* Report::find(std::string_view key) const {
  const auto found = std::ranges::find(comparisons, key, &Comparison::key);
  return found != comparisons.end() ? &*found : nullptr;
}

std::string to_json(const Report& report) {
  Json json = {{"format_version", kFormatVersion}, {"verdict", verdict_of(report)}, {"input_list", report.input_list}};
  for (const auto& [form, file] : report.files) json["files"][form] = file;
  for (const Comparison& comparison : report.comparisons) {
    json["sqnr_db"][comparison.key()] = finite_decibels(comparison.sqnr_db());
    Json& details = json["comparisons"][comparison.key()];
    details = {{"samples", comparison.sample_count}, {"ran_on", comparison.source()}};
    for (std::vector<double> parts : comparison.part_sqnr_db) {
      std::ranges::transform(parts, parts.begin(), finite_decibels);
      details["output_sqnr_db"].push_back(std::ranges::min(parts));
      details["part_sqnr_db"].push_back(parts);
    }
  }
  for (const Score& score : report.top1)
    json["top1"][score.form] = {{"percent", score.mean}, {"samples", score.sample_count}};
  for (const Score& score : report.metric)
    json["metric"][score.form] = {{"mean", score.mean}, {"samples", score.sample_count}};
  if (!report.layers.empty()) json["layer_samples"] = report.layer_sample_count;
  for (const size_t position : rank_layers(report.layers)) {
    Json& layers = json["layers"];
    layers.push_back(json_of(report.layers[position], layers.size() + 1));
    layers.back()["depth"] = position;
  }
  for (const Figure& figure : report.figures)
    json[figure.group][figure.name] = figure.group.ends_with("_db") ? finite_decibels(figure.value) : figure.value;
  for (const Position& position : report.positions)
    json["positions"].push_back({{"token", position.token}, {"sqnr_db", finite_decibels(position.sqnr_db)}});
  if (!report.notes.empty()) json["notes"] = report.notes;
  json["advice"] = advice_for(report);
  return json_text(json);
}

}  // namespace hexcast::analysis
