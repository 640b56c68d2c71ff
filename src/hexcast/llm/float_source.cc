#include "hexcast/llm/float_source.h"

#include <algorithm>

#include "hexcast/base/digest.h"
#include "hexcast/base/progress.h"

namespace hexcast::llm {
namespace {

/// Returns an empty path if the user has no home folder.
Path note_file(const std::string& key) {
  Path state = from_environment("XDG_STATE_HOME");
  if (!state.is_absolute()) state = Path(from_environment("HOME")) / ".local" / "state";
  return state.is_absolute() ? state / "hexcast" / "checkpoints" / Path(key + ".json").filename() : Path();
}

/// `convert` gives the text for each path that is not empty.
template <class Convert>
Json describe_source(const Source& source, const Convert& convert) {
  const bool is_local = Path(source.model).is_absolute();
  Json json = {{"hub_name", is_local ? "" : source.model}, {"model_size", source.model_size}};
  const auto add = [&](const char* key, const Path& path) { json[key] = path.empty() ? "" : convert(path); };
  add("model", is_local ? source.model : "");
  add("checkpoint", source.checkpoint);
  add("params", source.params);
  add("lora", source.lora);
  return json;
}

Source parse_source(const Json& json, const Path& folder) {
  const auto path = [&](const char* key) {
    const std::string text = json.at(key);
    return text.empty() ? Path() : (folder / text).lexically_normal();
  };
  const std::string hub_name = json.value("hub_name", "");
  return {.model = hub_name.empty() ? path("model").string() : hub_name,
          .checkpoint = path("checkpoint"),
          .params = path("params"),
          .model_size = json.at("model_size"),
          .lora = path("lora")};
}

/// A relative path through the root would reveal the absolute path, so in that case only the last name is kept.
std::string relative_name(const Path& given, const Path& folder) {
  const Path path = weakly_canonical(given);
  const auto shared = std::distance(path.begin(), std::ranges::mismatch(path, folder).in1);
  return (shared > 1 ? path.lexically_relative(folder) : path.filename()).string();
}

}  // namespace

Json record_source(const Source& source, const Path& bundle_folder) {
  const Path folder = weakly_canonical(absolute(bundle_folder));
  Json record = describe_source(source, [&](const Path& path) { return relative_name(path, folder); });
  const std::string note = json_text(describe_source(source, [](const Path& path) { return path.string(); }));
  const std::string key = Digest().add(note).text();
  record["note"] = key;
  try {
    if (const Path file = note_file(key); !file.empty()) write_file(file, note);
  } catch (const Error& error) {
    warn(format("{}; so `llm eval` may need {} to find the float model", error.what(), spelled("float")));
  }
  return record;
}

std::vector<Source> recorded_sources(const Json& record, int version, const Path& bundle_folder) {
  Json own = record;
  // Version 1 has absolute paths, and a hub name in the place of the model's.
  if (const std::string model = record.at("model"); version == 1 && !model.starts_with('/')) own["hub_name"] = model;
  std::vector<Source> sources = {parse_source(own, canonical(bundle_folder))};
  std::error_code ignored;
  if (const Path file = note_file(record.value("note", "")); exists(file, ignored))
    sources.push_back(parse_source(read_json(file), "/"));
  return sources;
}

bool is_present(const Source& source) {
  const std::vector<Path> paths = {source.model, source.checkpoint, source.params, source.lora};
  std::error_code ignored;
  return std::ranges::all_of(paths, [&](const Path& path) { return !path.is_absolute() || exists(path, ignored); });
}

}  // namespace hexcast::llm
