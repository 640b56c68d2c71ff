#include "hexcast/emit/onnx_facts.h"

#include "hexcast/base/json.h"

namespace hexcast::emit {
namespace {

constexpr int kOnnxFactsVersion = 1;
constexpr const char* kFactsKey = "hexcast";

Json json_of(const std::vector<pte::PortEncoding>& encodings) {
  Json list = Json::array();
  for (const auto& [scale, zero_point] : encodings) list.push_back({{"scale", scale}, {"zero_point", zero_point}});
  return list;
}

std::vector<pte::PortEncoding> encodings_in(const Json& list) {
  std::vector<pte::PortEncoding> encodings;
  for (const Json& each : list) encodings.push_back({each.at("scale"), each.at("zero_point")});
  return encodings;
}

OnnxFacts parse_facts(const Json& json) {
  if (json.at("version") > kOnnxFactsVersion) fail("was written by a later hexcast; upgrade this one");
  pte::Facts facts = {.method = json.at("method"),
                      .changed_inputs = json.at("changed_inputs"),
                      .precision = json.at("precision"),
                      .input_encodings = encodings_in(json.at("input_encodings")),
                      .output_encodings = encodings_in(json.at("output_encodings")),
                      .form = json.at("form"),
                      .chip = json.at("chip"),
                      .sdk_version = json.at("oldest_runtime"),
                      .shares_weights = json.at("shares_weights")};
  for (const Json& each : json.at("images"))
    facts.images.push_back({each.at("position"), each.at("channels_last"), each.at("mean"), each.at("std")});
  for (const Json& each : json.at("nodes")) facts.nodes.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  if (const Json latency = json.value("latency_ms", Json()); !latency.is_null())
    facts.latency = {latency.at("predicted"), latency.at("low"), latency.at("high"), latency.at("note")};
  return {facts, json.at("buffers"), json.at("vtcm_mb")};
}

}  // namespace

void add_facts(const OnnxFacts& all, onnx::Model& model) {
  const pte::Facts& facts = all.facts;
  Json images = Json::array();
  for (const auto& [position, channels_last, mean, deviation] : facts.images)
    images.push_back({{"position", position}, {"channels_last", channels_last}, {"mean", mean}, {"std", deviation}});
  Json nodes = Json::array();
  for (const auto& [tensor, op, module, is_on_cpu] : facts.nodes)
    nodes.push_back(Json::array({tensor, op, module, is_on_cpu}));
  Json json = {{"version", kOnnxFactsVersion},
               {"method", facts.method},
               {"chip", facts.chip},
               {"vtcm_mb", all.vtcm_mb},
               {"oldest_runtime", facts.sdk_version},
               {"precision", facts.precision},
               {"form", facts.form},
               {"shares_weights", facts.shares_weights},
               {"changed_inputs", facts.changed_inputs},
               {"buffers", all.buffer_count},
               {"input_encodings", json_of(facts.input_encodings)},
               {"output_encodings", json_of(facts.output_encodings)},
               {"images", images},
               {"nodes", nodes}};
  if (const std::optional<Latency>& latency = facts.latency) {
    json["latency_ms"] = {
        {"predicted", latency->predicted}, {"low", latency->low}, {"high", latency->high}, {"note", latency->note}};
  }
  model.metadata[kFactsKey] = json_text(json, -1);
}

std::optional<OnnxFacts> facts_in(const onnx::Model& model) {
  const auto text = model.metadata.find(kFactsKey);
  if (text == model.metadata.end()) return std::nullopt;
  return with_json_context("its metadata", [&] { return parse_facts(Json::parse(shallow(text->second))); });
}

}  // namespace hexcast::emit
