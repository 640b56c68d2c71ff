#pragma once

#include "hexcast/base/json.h"
#include "hexcast/llm/source.h"

// How a bundle finds its float checkpoint. A bundle may be given to others, so it holds no absolute path. It has paths
// relative to its own folder, and the key of a note file in the user's state folder, which has the absolute paths.

namespace hexcast::llm {

/// Writes the note file, and returns the record for bundle.json. `source` has absolute paths, or a hub name.
Json record_source(const Source& source, const Path& bundle_folder);

/// Returns the places where the checkpoint may be, the likeliest first. `version` is that of bundle.json.
std::vector<Source> recorded_sources(const Json& record, int version, const Path& bundle_folder);

/// Whether all the source's files and folders exist. A hub name is not looked up.
bool is_present(const Source& source);

}  // namespace hexcast::llm
