#include "hexcast/llm/bundle.h"

namespace hexcast::llm {
namespace {

constexpr int kFormatVersion = 1;

Bundle parse(const Json& json, const Path& folder) {
  if (json.at("format_version") > kFormatVersion) {
    fail("has version {}, and this release reads up to {}; upgrade hexcast", json["format_version"].dump(),
         kFormatVersion);
  }
  const Json& source = json.at("float");
  const auto text = [&](const char* key) { return source.at(key).get<std::string>(); };
  const Json& chip = json.at("chip");
  return {folder,
          {text("model"), text("checkpoint"), text("params"), text("model_size"), text("tokenizer"), text("lora")},
          text("hash"),
          json.at("config"),
          json.at("context"),
          json.at("scheme"),
          json.at("kv_bits"),
          json.at("rotated"),
          {json.at("prefill_tokens"), json.at("shares_weights"), json.at("shards")},
          qnn::make_chip(chip.at("soc_id"), chip.at("htp_arch"), chip.at("vtcm_mb")),
          Path(json.at("tokenizer").get<std::string>()).filename()};
}

}  // namespace

quant::QuantizedNodes Bundle::read_nodes() const {
  quant::QuantizedNodes nodes;
  nodes.add(load_graph(quantized()));
  return nodes;
}

bool is_bundle(const Path& folder) {
  std::error_code ignored;
  return !folder.empty() && exists(folder / "bundle.json", ignored);
}

Bundle read_bundle(const Path& folder) {
  const Json json = read_json(folder / "bundle.json");
  return with_json_context((folder / "bundle.json").string(), [&] { return parse(json, folder); });
}

void write_bundle(const Bundle& bundle) {
  const Source& source = bundle.source;
  const qnn::Chip& chip = bundle.chip;
  write_json(
      bundle.description(),
      {{"format_version", kFormatVersion},
       {"float",
        {{"model", source.model},
         {"checkpoint", source.checkpoint},
         {"params", source.params},
         {"model_size", source.model_size},
         {"tokenizer", source.tokenizer},
         {"lora", source.lora},
         {"hash", bundle.hash}}},
       {"context", bundle.context},
       {"scheme", bundle.scheme},
       {"kv_bits", bundle.kv_bits},
       {"rotated", bundle.is_rotated},
       {"prefill_tokens", bundle.methods.prefill_tokens},
       {"shares_weights", bundle.methods.share_weights},
       {"shards", bundle.methods.shards},
       {"chip", {{"name", chip.name}, {"soc_id", chip.soc_model}, {"htp_arch", chip.arch}, {"vtcm_mb", chip.vtcm_mb}}},
       {"tokenizer", bundle.tokenizer_name},
       {"config", bundle.config}});
}

}  // namespace hexcast::llm
