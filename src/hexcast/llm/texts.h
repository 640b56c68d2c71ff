#pragma once

#include <functional>

#include "hexcast/base/json.h"

// The user's texts and chats. A file may be far larger than the part that is needed.

namespace hexcast::llm {

/// By its name or its first characters: a JSON list of records, or one record after the other.
bool holds_records(const Path& path);

/// Hands over one record after the other, until `take` returns false. Each is {"text": ...}, or {"messages": [...]} in
/// which each message has a string for its "role" and its "content".
void read_records(const Path& path, const std::function<bool(const Json& record)>& take);

/// All of a plain text, without a byte order mark, and with "\n" for each kind of line end. Fails unless it is UTF-8.
std::string read_prose(const Path& path);

/// `count` evenly spaced excerpts of that text, of about `size` bytes each. A short text comes whole, as one excerpt.
std::vector<std::string> read_excerpts(const Path& path, size_t count, size_t size);

/// At most `size` bytes from the start, in whole characters.
std::string_view start_of(std::string_view text, size_t size);

}  // namespace hexcast::llm
