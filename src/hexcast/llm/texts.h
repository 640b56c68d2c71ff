#pragma once

#include <functional>

#include "hexcast/base/json.h"

// The user's texts and chats. A file may be far larger than the part that is needed.

namespace hexcast::llm {

/// Whether the file holds JSON records, in a list or one after the other. Its name or its first characters decide.
bool holds_records(const Path& path);

/// Passes each record to `take`, until that returns false. A record is {"text": ...}, or {"messages": [...]} in which
/// each message has a string for its "role" and its "content".
void read_records(const Path& path, const std::function<bool(const Json& record)>& take);

/// Reads a whole text file. Drops a byte order mark, makes each line end "\n", and fails unless the text is UTF-8.
std::string read_prose(const Path& path);

/// Reads `count` evenly spaced excerpts of a text file, of about `size` bytes each. A short text is one whole excerpt.
std::vector<std::string> read_excerpts(const Path& path, size_t count, size_t size);

/// Returns a prefix of at most `size` bytes, cut at a character boundary.
std::string_view start_of(std::string_view text, size_t size);

}  // namespace hexcast::llm
