#pragma once

#include <map>
#include <set>
#include <string>

#include "hexcast/base/file.h"

// The record of what hexcast wrote into an output folder. All names are relative to that folder.

namespace hexcast {

inline constexpr std::string_view kManifestName = ".hexcast.json";

struct WrittenFile {
  std::string hash;
  std::set<std::string> made_from;
};

using Manifest = std::map<std::string, WrittenFile>;

/// Returns an empty manifest if the folder has none.
Manifest read_manifest(const Path& folder);
void write_manifest(const Path& folder, const Manifest& manifest);

/// Hashes a file's contents. The result is empty for a link, and for a file that is missing or cannot be read.
std::string content_hash(const Path& file);

/// Whether a relative name stays within its folder.
bool stays_inside(const Path& name);

}  // namespace hexcast
