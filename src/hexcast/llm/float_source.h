#pragma once

#include "hexcast/base/json.h"
#include "hexcast/llm/source.h"

// How a bundle finds its float checkpoint. A bundle is handed on, so it holds no absolute path. It has paths relative
// to its own folder, and the key of a note in the user's state folder, which has the absolute ones.

namespace hexcast::llm {

/// For bundle.json. `source` has absolute paths, or a hub name. Writes the note.
Json record_source(const Source& source, const Path& bundle_folder);

/// Where the checkpoint may be, the likeliest place first. `version` is that of bundle.json.
std::vector<Source> recorded_sources(const Json& record, int version, const Path& bundle_folder);

/// Whether all its files and folders exist. A hub name is not looked up.
bool is_present(const Source& source);

}  // namespace hexcast::llm
