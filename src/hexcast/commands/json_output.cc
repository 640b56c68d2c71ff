#include "hexcast/commands/json_output.h"

#include "hexcast/analysis/report_json.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/commands/generation_speed.h"
#include "hexcast/formats/profile/etdump.h"

namespace hexcast::commands {
namespace {

Json json_of(const NodeNotes& notes) {
  Json list = Json::array();
  for (const NodeNote& note : notes)
    list.push_back({{"op", note.op}, {"module", note.module}, {"source", note.source_line}, {"reason", note.reason}});
  return list;
}

Json json_of(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors)
    list.push_back({{"name", tensor.name}, {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"note", tensor.note}});
  return list;
}

Json json_of(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json json_of(const CostEstimate& costs) {
  return {{"read_bytes", costs.read_bytes},
          {"written_bytes", costs.written_bytes},
          {"microseconds", costs.microseconds ? Json(*costs.microseconds) : Json()}};
}

Json json_of(const std::optional<Latency>& latency) { return latency ? analysis::to_json(*latency) : Json(); }

void add_speed(const std::optional<GenerationSpeed>& speed, Json& json) {
  if (!speed) return;
  const Latency& step = speed->next_token;
  json["time_to_first_token_ms"] = analysis::to_json(speed->first_token);
  json["time_to_first_token_ms"]["for"] = speed->first_input;
  json["tokens_per_second"] = {
      {"predicted", 1000 / step.predicted}, {"low", 1000 / step.high}, {"high", 1000 / step.low}, {"note", step.note}};
}

/// A command that writes no report gives only the figures and the verdict.
Json with_report(Json json, const std::optional<analysis::Report>& report) {
  if (!report) return json;
  const Json whole = analysis::to_json(*report);
  for (const char* key : {"verdict", "check", "comparisons", "top1", "metric", "map", "detector", "kl_divergence",
                          "top_token_agreement", "held_out_sqnr_db", "held_out_perplexity_rise", "error_bars"}) {
    if (whole.contains(key)) json[key] = whole.at(key);
  }
  return json;
}

Json json_of(const SearchResult& result) {
  Json obstacles = Json::array();
  for (const analysis::Layer& layer : result.obstacles) {
    obstacles.push_back(
        {{"tensor", layer.tensor}, {"module", layer.module}, {"op", layer.op}, {"cause", cause_of(layer)}});
  }
  return {{"recipe", result.recipe},
          {"target_sqnr_db", json_of(result.target.sqnr_db)},
          {"target_top1_drop", json_of(result.target.top1_drop)},
          {"target_latency_ms", json_of(result.target.latency_ms)},
          {"met", result.is_met},
          {"samples", result.sample_count},
          {"sqnr_db", analysis::finite_decibels(result.sqnr_db)},
          {"target_map_drop", json_of(result.target.map_drop)},
          {"map_drop", result.target.map_drop ? Json(result.drop) : Json()},
          {"top1_drop", result.target.top1_drop ? Json(result.drop) : Json()},
          {"layers", result.layers},
          {"conversions", result.conversion_count},
          {"obstacles", obstacles}};
}

Json json_of(const QuantizeResult& result) {
  Json json = {{"quantized", result.quantized},
               {"quantized_bytes", result.size},
               {"scheme", result.scheme},
               {"calibration_samples", result.sample_count},
               {"search", result.search ? json_of(*result.search) : Json()}};
  for (const auto& [bits, count] : result.layers_by_bits) json["layers_by_bits"][std::to_string(bits)] = count;
  return with_report(json, result.report);
}

Json json_of(const CompileResult& result) {
  Json trials = Json::array();
  for (const TuningTrial& trial : result.trials) {
    trials.push_back({{"form", trial.form},
                      {"estimate", trial.estimate ? json_of(*trial.estimate) : Json()},
                      {"kept", trial.is_kept}});
  }
  const Json estimate = result.estimate ? json_of(*result.estimate) : Json();
  Json json = {{result.format, result.pte},
               {"svg", result.svg},
               {result.format + "_bytes", result.size},
               {"chip", result.chip},
               {"oldest_runtime", result.oldest_runtime},
               {"nodes", result.node_count},
               {"delegates", result.delegate_count},
               {"changed_buffers", result.buffer_count},
               {"on_cpu", json_of(result.on_cpu)},
               {"in_fp16", json_of(result.in_fp16)},
               {"estimate", estimate},
               {"latency_ms", json_of(result.latency)},
               {"tuning", trials}};
  if (result.format != "pte") json["other_files"] = result.other_files;
  return with_report(json, result.report);
}

Json json_of(const analysis::Spread& spread) {
  if (spread.count == 0) return {{"mean", spread.mean}};
  return {{"runs", spread.count}, {"p10", spread.p10}, {"p50", spread.p50}, {"p90", spread.p90},
          {"mean", spread.mean},  {"min", spread.min}, {"max", spread.max}};
}

Json json_of(const std::vector<analysis::ProfileRow>& rows) {
  Json list = Json::array();
  for (const analysis::ProfileRow& row : rows) {
    list.push_back({{"block", row.block},
                    {"name", row.name},
                    {"unit", row.unit},
                    {"delegated", row.is_delegated},
                    {"op_types", row.op_types},
                    {"modules", row.modules}});
    list.back().update(json_of(row.spread));
  }
  return list;
}

Json json_of(const analysis::Profile& profile) {
  return {{"notes", profile.notes},
          {"totals", json_of(profile.totals)},
          {"operators", json_of(profile.operators)},
          {"op_types", json_of(profile.op_types)},
          {"modules", json_of(profile.modules)}};
}

Json json_of(const ExecuteResult& result) {
  Json json = {{"ran_on", result.ran_on}, {"samples", result.sample_count}, {"outputs", result.files}};
  if (!result.methods.empty()) json["methods"] = result.methods;
  for (const auto& [method, spread] : result.latencies) json["latency_ms"][method] = json_of(spread);
  for (const auto& [method, latency] : result.predictions)
    json["latency_ms"][method].update(analysis::to_json(latency));
  if (result.is_emulated && !result.latencies.empty()) json["note"] = etdump::kEmulatorMark;
  for (const ProfileResult& profile : result.profiles) {
    Json& entry = json["profiles"][profile.method];
    entry = {
        {"etdump", profile.etdump}, {"etrecord", profile.etrecord}, {"csv", profile.csv}, {"trace", profile.trace}};
    entry.update(json_of(profile.table));
  }
  return json;
}

Json json_of(const CutResult& result) {
  return {{"onnx", result.onnx},
          {"nodes", result.node_count},
          {"inputs", json_of(result.inputs)},
          {"outputs", json_of(result.outputs)}};
}

Json json_of(const DoctorResult& result) {
  constexpr std::array kLevels = {"fine", "warning", "problem"};
  Json findings = Json::array();
  for (const Finding& finding : result.findings) {
    findings.push_back({{"topic", finding.topic},
                        {"level", kLevels[static_cast<size_t>(finding.level)]},
                        {"text", finding.text},
                        {"fix", finding.fix}});
  }
  return {{"ok", !result.has_problem()}, {"findings", findings}};
}

Json json_of(const CompareResult& result) {
  Json json = analysis::to_json(result.report);
  json["report_html"] = result.html;
  json["report_json"] = result.json;
  return json;
}

Json json_of(const InspectResult& result) {
  if (result.profile) return {{"kind", result.kind}, {"bytes", result.size}, {"profile", json_of(*result.profile)}};
  Json json = {{"kind", result.kind},
               {"bytes", result.size},
               {"chip", result.chip},
               {"oldest_runtime", result.oldest_runtime},
               {"inputs", json_of(result.inputs)},
               {"outputs", json_of(result.outputs)},
               {"weights", result.weights},
               {"operators", result.operators},
               {"on_cpu", json_of(result.on_cpu)},
               {"in_fp16", json_of(result.in_fp16)},
               {"refused", json_of(result.refused)},
               {"latency_ms", json_of(result.latency)}};
  if (result.methods.empty()) return json;
  json["method"] = result.method;
  json["shares_weights"] = result.shares_weights;
  for (const auto& [name, inputs, outputs, latency] : result.methods)
    json["methods"][name] = {
        {"inputs", json_of(inputs)}, {"outputs", json_of(outputs)}, {"latency_ms", json_of(latency)}};
  return json;
}

Json json_of(const BuildResult& result) {
  Json json = result.quantized ? json_of(*result.quantized) : Json{{"scheme", "fp16"}};
  json.update(json_of(result.compiled));
  if (result.compared) json.update(json_of(*result.compared));
  if (!result.recipe.empty()) json["recipe"] = result.recipe;
  json["measured_on_calibration"] = result.is_measured_on_calibration;
  for (const FrontierModel& model : result.frontier) {
    json["frontier"].push_back({{result.compiled.format, model.compiled},
                                {"recipe", model.recipe},
                                {result.compiled.format + "_bytes", model.size},
                                {"latency_ms", analysis::to_json(model.latency)},
                                {"sqnr_db", analysis::finite_decibels(model.sqnr_db)},
                                {"meets_target", model.meets_target()},
                                {"problems", model.problems}});
  }
  if (!result.frontier.empty()) json["frontier_plot"] = result.frontier_plot;
  if (result.methods.empty()) return json;
  json["shares_weights"] = result.shares_weights;
  for (const BuildResult& method : result.methods) json["methods"][method.method] = json_of(method);
  json["scheme"] = json["methods"].front().at("scheme");
  add_speed(generation_speed(result), json);
  return json;
}

Json json_of(const LlmBuildResult& result) {
  if (result.encoder_and_decoder) {
    Json json = {{"bundle", result.bundle}, {"context", result.context}};
    json.update(json_of(*result.encoder_and_decoder));
    return json;
  }
  Json json = {{"bundle", result.bundle},
               {"pte", result.pte},
               {"quantized", result.quantized},
               {"pte_bytes", result.size},
               {"predicted_bytes", result.predicted_size},
               {"shards", result.shards},
               {"scheme", result.scheme},
               {"kv_bits", result.kv_bits},
               {"context", result.context},
               {"calibration_tokens", result.calibration_tokens},
               {"chip", result.chip},
               {"oldest_runtime", result.oldest_runtime},
               {"on_cpu", json_of(result.on_cpu)},
               {"in_fp16", json_of(result.in_fp16)}};
  if (!result.recipe.empty()) json["recipe"] = result.recipe;
  for (const auto& [bits, count] : result.layers_by_bits) json["layers_by_bits"][std::to_string(bits)] = count;
  json["contexts"] = result.contexts;
  if (result.vision_encoder) json["vision_encoder"] = json_of(*result.vision_encoder);
  for (const auto& [method, estimate] : result.estimates) json["estimates"][method] = json_of(estimate);
  for (const auto& [method, latency] : result.latencies) json["latency_ms"][method] = analysis::to_json(latency);
  add_speed(generation_speed(result), json);
  return with_report(json, result.report);
}

Json json_of(const LlmRunResult& result) {
  Json json = result.built ? json_of(*result.built) : Json::object();
  json["ran_on"] = result.ran_on;
  json["text"] = result.answers.empty() ? "" : result.answers.back().text;
  json["answers"] = Json::array();
  for (const LlmAnswer& answer : result.answers) {
    json["answers"].push_back({{"text", answer.text},
                               {"prompt_tokens", answer.prompt_tokens},
                               {"tokens", answer.tokens},
                               {"cut", answer.is_cut},
                               {"steps", answer.steps},
                               {"draft_steps", answer.draft_steps},
                               {"evicted_tokens", answer.evicted_tokens},
                               {"timings", Json::parse(answer.timings.to_json())}});
  }
  return json;
}

Json json_of(const LlmEvalResult& result) {
  Json json = result.built ? json_of(*result.built) : Json::object();
  json.update(json_of(result.compared));
  return json;
}

Json json_of(const EmbedBuildResult& result) {
  Json json = {{"bundle", result.bundle},
               {"reranker", result.is_reranker},
               {"dimension", result.dimension},
               {"lengths", result.lengths}};
  json.update(json_of(result.build));
  return json;
}

Json json_of(const EmbedSummary& summary) {
  Json json = {{"ran_on", summary.ran_on},
               {"texts", summary.text_count},
               {"max_length", summary.max_length},
               {"cut", summary.cut_texts.size()},
               {"cut_texts", summary.cut_texts}};
  for (const auto& [length, count] : summary.counts_by_length) json["texts_by_length"][std::to_string(length)] = count;
  return json;
}

Json json_of(const EmbedRunResult& result) {
  Json json = json_of(result.summary);
  json["shape"] = result.values.shape();
  if (!result.file.empty()) json["file"] = result.file;
  return json;
}

Json json_of(const tasks::EmbeddingAgreement& agreement) {
  return {{"mean_cosine", agreement.mean_cosine},
          {"worst_cosine", agreement.worst_cosine},
          {"worst_text", agreement.worst_text},
          {"top10_agreement", json_of(agreement.top10)}};
}

Json json_of(const tasks::RerankingAgreement& agreement) {
  const auto queries = static_cast<double>(agreement.query_count);
  return {{"mean_difference", agreement.mean_difference},
          {"largest_difference", agreement.largest_difference},
          {"queries", agreement.query_count},
          {"best_agreement", queries > 0 ? Json(static_cast<double>(agreement.same_best_count) / queries) : Json()}};
}

Json json_of(const EmbedEvalResult& result) {
  Json json = json_of(result.summary);
  json.update(std::visit([](const auto& each) { return json_of(each); }, result.agreement));
  return json;
}

Json json_of(const SpeechBuildResult& result) {
  Json json = {{"bundle", result.bundle}, {"mel_bins", result.mel_bins}, {"languages", result.language_count}};
  json.update(json_of(result.build));
  return json;
}

Json json_of(const SpeechRunResult& result) {
  Json transcripts = Json::array();
  for (const auto& [file, transcript] : result.transcripts) {
    Json segments = Json::array();
    for (const auto& [start, end, text] : transcript.segments)
      segments.push_back({{"start", start}, {"end", end}, {"text", text}});
    transcripts.push_back(
        {{"file", file}, {"text", transcript.text}, {"language", transcript.language}, {"segments", segments}});
  }
  return {{"ran_on", result.ran_on}, {"transcripts", transcripts}, {"outputs", result.written}};
}

Json json_of(const SpeechEvalResult& result) {
  Json json = json_of(result.run);
  json.erase("outputs");
  for (size_t i = 0; i < result.float_texts.size(); ++i) json["transcripts"][i]["float_text"] = result.float_texts[i];
  json["float_words"] = result.against_float.words;
  json["wer_vs_float"] = json_of(result.against_float.rate());
  if (!result.against_references) return json;
  json["words"] = result.against_references->words;
  json["wer"] = json_of(result.against_references->rate());
  json["float_wer"] = json_of(result.float_against_references->rate());
  return json;
}

}  // namespace

Json to_json(const Result& result, const std::vector<std::string>& warnings) {
  Json json = std::visit([](const auto& each) { return json_of(each); }, result);
  json["warnings"] = warnings;
  return json;
}

std::string error_to_json(const std::string& message) { return json_text({{"error", message}}); }

}  // namespace hexcast::commands
