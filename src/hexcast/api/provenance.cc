#include "hexcast/api/provenance.h"

#include "hexcast/base/json.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/pt2_extras.h"

namespace hexcast::api {
namespace {

constexpr int kProvenanceVersion = 1;
constexpr const char* kInPt2 = "hexcast.json";
constexpr const char* kInCompiled = "hexcast_provenance";

Provenance parse_provenance(const std::string& text) {
  const Json json = Json::parse(shallow(text));
  if (json.at("version") > kProvenanceVersion) fail("was written by a later hexcast; upgrade this one");
  const Json& chip = json.at("chip");
  Provenance provenance = {{chip.at("name"), chip.at("soc_id"), chip.at("htp_arch"), chip.at("vtcm_mb")}};
  provenance.is_ruined = json.at("ruined");
  if (json.contains("method_hashes")) json.at("method_hashes").get_to(provenance.method_hashes);
  if (json.contains("preprocessing")) {
    const Json& steps = json.at("preprocessing");
    provenance.preprocessing = {steps.at("preset"),    steps.at("resize"), steps.at("crop"),
                                steps.at("letterbox"), steps.at("mean"),   steps.at("std")};
  }
  return provenance;
}

bool has_geometry(const Preprocessing& steps) {
  return !steps.resize.empty() || !steps.crop.empty() || steps.letterbox;
}

}  // namespace

std::string text_of(const Provenance& provenance) {
  const auto& [name, soc_id, htp_arch, vtcm_mb] = provenance.chip;
  Json json = {{"version", kProvenanceVersion},
               {"chip", {{"name", name}, {"soc_id", soc_id}, {"htp_arch", htp_arch}, {"vtcm_mb", vtcm_mb}}},
               {"ruined", provenance.is_ruined}};
  if (const std::optional<Preprocessing>& steps = provenance.preprocessing) {
    json["preprocessing"] = {{"preset", steps->preset},       {"resize", steps->resize}, {"crop", steps->crop},
                             {"letterbox", steps->letterbox}, {"mean", steps->mean},     {"std", steps->deviation}};
  }
  if (!provenance.method_hashes.empty()) json["method_hashes"] = provenance.method_hashes;
  return json_text(json, -1);
}

bool is_given(const Preprocessing& steps) {
  return !steps.preset.empty() || has_geometry(steps) || !steps.mean.empty() || !steps.deviation.empty();
}

Preprocessing Provenance::fill_in(Preprocessing given) const {
  if (!preprocessing || !given.preset.empty()) return given;
  given.preset = preprocessing->preset;
  if (!has_geometry(given)) {
    given.resize = preprocessing->resize;
    given.crop = preprocessing->crop;
    given.letterbox = preprocessing->letterbox;
  }
  if (given.mean.empty()) given.mean = preprocessing->mean;
  if (given.deviation.empty()) given.deviation = preprocessing->deviation;
  // The model was made for values from 0 to 1.
  if (given.preset.empty() && given.mean.empty()) given.mean = {0};
  return given;
}

Provenance read_provenance(const InputFile& model) {
  std::string text;
  if (pte::is_pte(bytes_of(model))) {
    const std::vector<pte::Value> values = pte::constants_of(pte::read_pte(model.path), kInCompiled);
    if (!values.empty()) text = values.front().text;
  } else if (onnx::is_compiled(model)) {
    text = onnx::read_model(model).metadata[kInCompiled];
  } else {
    text = formats::read_pt2_extra(model, kInPt2);
  }
  return text.empty() ? Provenance() : with_json_context(model.string(), [&] { return parse_provenance(text); });
}

void write_model(const Path& path, const torch::Program& program, const Provenance& provenance) {
  formats::write_pt2(path, program, {{kInPt2, text_of(provenance)}});
}

void add_provenance(const Provenance& provenance, pte::Program& program) {
  pte::add_constants(kInCompiled, {{.kind = pte::Value::Kind::String, .text = text_of(provenance)}}, program);
}

void add_provenance(const Provenance& provenance, onnx::Model& model) {
  model.metadata[kInCompiled] = text_of(provenance);
}

}  // namespace hexcast::api
