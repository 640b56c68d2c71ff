#include "hexcast/llm/bundle.h"

#include "hexcast/llm/float_source.h"
#include "hexcast/pipeline/stored_graph.h"

namespace hexcast::llm {
namespace {

/// transformers and training scripts leave the paths of their machine in a configuration. None of them changes the
/// model.
Json without_paths(const Json& json) {
  if (!json.is_structured()) return json;
  Json kept(json.type());
  for (const auto& [key, value] : json.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    const bool is_path = text.starts_with('/') || text.starts_with("~/") || text.find(":\\") == 1;
    if (is_path || key.ends_with("name_or_path")) continue;
    (json.is_object() ? kept[key] : kept.emplace_back()) = without_paths(value);
  }
  return kept;
}

Bundle parse(const Json& json, const Path& folder) {
  if (json.at("format_version") > kBundleVersion) {
    fail("has version {}, and this release reads up to {}; upgrade hexcast", json["format_version"].dump(),
         kBundleVersion);
  }
  const Json& source = json.at("float");
  const Json& chip = json.at("chip");
  std::vector<quant::Repair> repairs;
  for (const Json& repair : json.value("repairs", Json::array()))
    repairs.push_back({repair.at("tensors"), repair.at("use")});
  const Ints contexts = joined(json.value("shorter_contexts", Ints()), {json.at("context").get<int64_t>()});
  if (std::ranges::adjacent_find(contexts, std::greater_equal()) != contexts.end() ||
      contexts.front() <= json.at("prefill_tokens"))
    fail("its contexts must be in ascending order, and longer than a step of prefill");
  const int64_t positions = json.value("positions", contexts.back());
  if (positions < contexts.back() || positions / 2 > contexts.back())
    fail("its positions must be from its context to twice that");
  return {folder,
          source,
          source.at("hash"),
          json.at("config"),
          json.at("context"),
          positions,
          json.value("common_tokens", int64_t{0}),
          json.at("scheme"),
          json.at("kv_bits"),
          json.at("rotated"),
          {json.at("prefill_tokens"), json.at("shares_weights"), json.at("shards"), repairs, contexts},
          qnn::make_chip(chip.at("soc_id"), chip.at("htp_arch"), chip.at("vtcm_mb")),
          Path(json.at("tokenizer").get<std::string>()).filename(),
          json.at("format_version")};
}

}  // namespace

quant::QuantizedNodes Bundle::read_nodes() const {
  return quant::QuantizedNodes::of(pipeline::load_graph(quantized()));
}

std::vector<Source> Bundle::float_sources() const {
  return with_json_context(description().string(), [&] { return recorded_sources(source, version, folder); });
}

bool is_bundle(const Path& folder) {
  std::error_code ignored;
  return !folder.empty() && exists(folder / "bundle.json", ignored);
}

Bundle read_bundle(const Path& folder) {
  const Json json = read_json(folder / "bundle.json");
  return with_json_context((folder / "bundle.json").string(), [&] { return parse(json, folder); });
}

Json describe_bundle(const Bundle& bundle) {
  Json source = bundle.source;
  source["hash"] = bundle.hash;
  const qnn::Chip& chip = bundle.chip;
  const std::vector<quant::Repair>& repairs = bundle.methods.repairs;
  const Ints& contexts = bundle.methods.contexts;
  Json json = {
      {"format_version", kBundleVersion},
      {"float", source},
      {"context", bundle.context},
      {"positions", bundle.positions},
      {"common_tokens", bundle.common_tokens},
      {"scheme", bundle.scheme},
      {"kv_bits", bundle.kv_bits},
      {"rotated", bundle.is_rotated},
      {"prefill_tokens", bundle.methods.prefill_tokens},
      {"shares_weights", bundle.methods.share_weights},
      {"shards", bundle.methods.shards},
      {"chip", {{"name", chip.name}, {"soc_id", chip.soc_model}, {"htp_arch", chip.arch}, {"vtcm_mb", chip.vtcm_mb}}},
      {"tokenizer", bundle.tokenizer_name},
      {"config", without_paths(bundle.config)}};
  if (contexts.size() > 1) json["shorter_contexts"] = sub_list(contexts, 0, std::ssize(contexts) - 1);
  for (const quant::Repair& repair : repairs)
    json["repairs"].push_back({{"tensors", repair.tensors}, {"use", repair.use}});
  return json;
}

}  // namespace hexcast::llm
