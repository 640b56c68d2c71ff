#include "hexcast/analysis/report.h"

#include "hexcast/analysis/report_json.h"
#include "hexcast/analysis/sqnr.h"

namespace hexcast::analysis {
namespace {

constexpr int kFormatVersion = 1;
constexpr int kDetectionsVersion = 1;

Json figure(const std::optional<double>& decibels) { return decibels ? Json(finite_decibels(*decibels)) : Json(); }

Json json_of(const OutputFigures& output) {
  const auto percent = [](const Share& share) { return share.count > 0 ? Json(share.percent()) : Json(); };
  const auto of_floats = [&](double decibels) { return output.part_sqnr_db.empty() ? Json() : figure(decibels); };
  return {{"balanced_db", of_floats(output.balanced_db)},   {"bound_db", figure(output.bound_db)},
          {"centred_db", figure(output.centred_db)},        {"worst_sample_db", of_floats(output.worst_db)},
          {"agreement_percent", percent(output.agreement)}, {"rare_agreement_percent", percent(output.rare_agreement)},
          {"ranking_percent", percent(output.ranking)}};
}

Json json_of(const Verdict& verdict) {
  Json json = {{"passed", verdict.has_passed()},
               {"requirement", verdict.requirement},
               {"reference", verdict.reference},
               {"problems", verdict.problems},
               {"not_checked", verdict.not_checked},
               {"samples", verdict.sample_count},
               {"fresh_samples", verdict.fresh_count},
               {"compiled_samples", verdict.compiled_count},
               {"ran_on", verdict.ran_on},
               {"bound_db", figure(verdict.bound_db)},
               {"drop_bound", verdict.drop_bound ? Json(*verdict.drop_bound) : Json()},
               {"worst_samples", Json::array()},
               {"npu_faults", Json::array()}};
  for (const SampleFigure& sample : verdict.worst_samples)
    json["worst_samples"].push_back(
        {{"sample", sample.name}, {"sqnr_db", figure(sample.sqnr_db)}, {"ran_on", sample.ran_on}});
  for (const NpuFault& fault : verdict.faults) {
    json["npu_faults"].push_back({{"tensor", fault.tensor},
                                  {"op", fault.node.op},
                                  {"module", fault.node.module},
                                  {"symptom", fault.node.reason},
                                  {"repair", fault.repair.empty() ? Json() : Json(fault.repair)},
                                  {"case", fault.case_folder},
                                  {"case_reproduces", fault.is_reproduced}});
  }
  return json;
}

Json json_of(const Layer& layer, size_t rank) {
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

Json json_of(const TimeRow& row) {
  return {
      {"name", row.name}, {"nodes", row.node_count}, {"ms", row.milliseconds}, {"effect_db", figure(row.effect_db)}};
}

Json json_of(const Timing& timing) {
  Json json = {{"calls_ms", timing.call_ms}, {"overheads", Json::array()}};
  for (const TimeRow& row : time_by_op(timing)) json["op_types"].push_back(json_of(row));
  for (const TimeRow& row : time_by_module(timing)) json["modules"].push_back(json_of(row));
  for (const auto& [total, remedy, places] : overheads_of(timing)) {
    json["overheads"].push_back({{"name", total.name},
                                 {"nodes", total.node_count},
                                 {"ms", total.milliseconds},
                                 {"most_in", places},
                                 {"remedy", remedy}});
  }
  return json;
}

}  // namespace

Json to_json(const Latency& latency) {
  Json json = {{"predicted", latency.predicted}, {"low", latency.low}, {"high", latency.high}, {"note", latency.note}};
  if (const std::optional<LatencyBasis>& basis = latency.basis) {
    json["basis"] = {{"estimate_ms", basis->estimate_ms ? Json(*basis->estimate_ms) : Json()},
                     {"moved_bytes", basis->moved_bytes},
                     {"calls", basis->calls},
                     {"work", basis->work}};
  }
  return json;
}

double Comparison::float_sqnr_db() const {
  double lowest = OutputFigures::kExact;
  for (const OutputFigures& output : outputs) {
    if (!output.part_sqnr_db.empty()) lowest = std::min(lowest, output.sqnr_db());
  }
  return lowest;
}

double Comparison::sqnr_db() const {
  const bool has_floats =
      std::ranges::any_of(outputs, [](const OutputFigures& each) { return !each.part_sqnr_db.empty(); });
  return has_floats || outputs.empty() ? float_sqnr_db()
                                       : std::ranges::min(outputs, {}, &OutputFigures::sqnr_db).sqnr_db();
}

std::string Figure::describe_error_bar() const { return error_bar ? format(" ± {:.2g}", *error_bar) : ""; }

const Comparison* Report::find(std::string_view key) const {
  const auto found = std::ranges::find(comparisons, key, &Comparison::key);
  return found != comparisons.end() ? &*found : nullptr;
}

const Comparison* Report::headline() const {
  for (const char* key : {"float_vs_compiled", "float_vs_quantized"}) {
    if (const Comparison* found = find(key)) return found;
  }
  return comparisons.empty() ? nullptr : &comparisons.front();
}

Json to_coco_results(const std::vector<FormDetections>& forms) {
  Json json = {{"format_version", kDetectionsVersion}};
  for (const FormDetections& form : forms) {
    Json& results = json[form.form] = Json::array();
    for (const ImageDetections& image : form.images) {
      const Json id = Json::parse(image.id);
      for (const auto& [box, category, score, is_crowd] : image.found) {
        results.push_back({{"image_id", id},
                           {"category_id", category},
                           {"bbox", {box.left, box.top, box.width, box.height}},
                           {"score", score}});
      }
    }
  }
  return json;
}

Json to_json(const Report& report) {
  Json json = {{"format_version", kFormatVersion}, {"verdict", summary_of(report)}, {"input_list", report.input_list}};
  if (report.verdict) {
    json["check"] = json_of(*report.verdict);
    const Comparison* headline = report.headline();
    json["check"]["sqnr_db"] = headline != nullptr ? figure(headline->sqnr_db()) : Json();
  }
  for (const auto& [form, file] : report.files) json["files"][form] = file;
  for (const Comparison& comparison : report.comparisons) {
    json["sqnr_db"][comparison.key()] = finite_decibels(comparison.sqnr_db());
    Json& details = json["comparisons"][comparison.key()];
    details = {{"samples", comparison.sample_count}, {"ran_on", comparison.source()}};
    for (const OutputFigures& output : comparison.outputs) {
      std::vector<double> parts = output.part_sqnr_db;
      std::ranges::transform(parts, parts.begin(), finite_decibels);
      details["output_sqnr_db"].push_back(parts.empty() ? Json() : figure(output.sqnr_db()));
      details["part_sqnr_db"].push_back(parts);
      details["outputs"].push_back(json_of(output));
    }
  }
  for (const Score& score : report.top1)
    json["top1"][score.form] = {{"percent", score.mean}, {"samples", score.sample_count}};
  for (const Score& score : report.metric)
    json["metric"][score.form] = {{"mean", score.mean}, {"samples", score.sample_count}};
  for (const FormDetections& form : report.detections) {
    const AveragePrecision precision = mean_average_precision(form.images);
    json["map"][form.form] = {
        {"map", precision.over_thresholds}, {"map50", precision.at_half}, {"samples", form.images.size()}};
    json["detector"] = form.images.front().head;
  }
  if (!report.layers.empty()) json["layer_samples"] = report.layer_sample_count;
  for (const size_t position : rank_layers(report.layers)) {
    Json& layers = json["layers"];
    layers.push_back(json_of(report.layers[position], layers.size() + 1));
    layers.back()["depth"] = position;
  }
  for (const auto& [group, name, value, error_bar] : report.figures) {
    json[group][name] = group.ends_with("_db") ? finite_decibels(value) : value;
    if (error_bar) json["error_bars"][group][name] = *error_bar;
  }
  for (const auto& [kind, prompt, in_floats, quantized] : report.answers)
    json["answers"].push_back({{"kind", kind}, {"prompt", prompt}, {"float", in_floats}, {"quantized", quantized}});
  for (const Position& position : report.positions)
    json["positions"].push_back({{"token", position.token}, {"sqnr_db", finite_decibels(position.sqnr_db)}});
  if (report.timing) {
    json["latency_ms"] = to_json(report.timing->latency);
    json["predicted_time"] = json_of(*report.timing);
  }
  if (!report.notes.empty()) json["notes"] = report.notes;
  json["advice"] = advice_for(report);
  return json;
}

}  // namespace hexcast::analysis
