#include "hexcast/base/manifest.h"

#include <xxhash.h>

#include <algorithm>

#include "hexcast/base/json.h"

namespace hexcast {
namespace {

constexpr int kManifestVersion = 1;

Manifest parse_manifest(std::string_view text) {
  // Unlike Json, this type finds a key among many quickly.
  const nlohmann::json json = nlohmann::json::parse(shallow(text));
  if (json.at("format_version").get<int>() > kManifestVersion) fail("is from a newer hexcast");
  Manifest manifest;
  for (const auto& [name, file] : json.at("files").items()) {
    if (!stays_inside(name)) fail("names the file {}, which is outside the folder", name);
    manifest[name] = {file.at("hash").get<std::string>(), file.at("made_from").get<std::set<std::string>>()};
  }
  return manifest;
}

}  // namespace

Manifest read_manifest(const Path& folder) {
  const Path path = folder / kManifestName;
  if (std::error_code ignored; !exists(path, ignored)) return {};
  const Bytes file = map_file(path);
  try {
    return with_json_context(path.string(), [&] { return parse_manifest(file.text()); });
  } catch (const Error& error) {
    fail("{}; delete this record of earlier runs, or give {} another folder", error.what(), spelled("output_folder"));
  }
}

void write_manifest(const Path& folder, const Manifest& manifest) {
  nlohmann::json files = nlohmann::json::object();
  for (const auto& [name, file] : manifest) files[name] = {{"hash", file.hash}, {"made_from", file.made_from}};
  const nlohmann::json json = {{"format_version", kManifestVersion}, {"files", std::move(files)}};
  write_file(folder / kManifestName, json.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

std::string content_hash(const Path& file) {
  if (std::error_code ignored; is_symlink(file, ignored)) return "";
  try {
    const Bytes bytes = map_file(file);
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return format("{:016x}{:016x}", hash.high64, hash.low64);
  } catch (const Error&) {
    return "";
  }
}

bool stays_inside(const Path& name) {
  return !name.empty() && name.is_relative() && std::find(name.begin(), name.end(), "..") == name.end();
}

}  // namespace hexcast
