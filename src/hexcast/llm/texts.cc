#include "hexcast/llm/texts.h"

#include <algorithm>
#include <cctype>
#include <fstream>

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::llm {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr size_t kChunkBytes = 1 << 20;

bool continues_a_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

bool has_extension(const Path& path, std::initializer_list<std::string_view> extensions) {
  std::string own = path.extension().string();
  for (char& each : own) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return std::ranges::count(extensions, own) > 0;
}

std::string_view after_any_of(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

void require_utf8(std::string_view text, const Path& path) {
  if (text.find('\0') != std::string_view::npos || !generate::is_utf8(text))
    fail("{}: is not UTF-8 text; unpack it if it is compressed, and save it as UTF-8", path.string());
}

/// Hands over a plain text in pieces, as `read_prose` gives it.
void read_in_chunks(const Path& path, const std::function<void(const std::string& chunk)>& take) {
  if (holds_records(path)) fail("{}: holds JSON, but plain text is needed here", path.string());
  if (has_extension(path, {".csv", ".tsv"}))
    fail("{}: is a table; save its column of texts as plain text or as JSON lines", path.string());
  std::ifstream file(path, std::ios::binary);
  std::string chunk;
  for (bool is_first = true; file; is_first = false) {
    chunk.resize(kChunkBytes);
    chunk.resize(file.read(chunk.data(), std::ssize(chunk)).gcount());
    if (chunk.ends_with('\r') && file.peek() == '\n') chunk.pop_back();
    take(replaced(replaced(is_first ? without_byte_order_mark(chunk) : chunk, "\r\n", "\n"), "\r", "\n"));
  }
  if (!file.eof()) fail("cannot read {}", path.string());
}

/// The JSON object, list or string that the text starts with; all of the text if that has no end.
std::string_view first_value(std::string_view text) {
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
      continue;
    }
    if (text[i] == '"') is_quoted = !is_quoted;
    if (!is_quoted && (text[i] == '{' || text[i] == '[')) ++depth;
    if (!is_quoted && (text[i] == '}' || text[i] == ']')) --depth;
    if (!is_quoted && depth <= 0) return text.substr(0, i + 1);
  }
  return text;
}

/// A list may hold all the records, or only the messages of one chat.
bool starts_with_list_of_records(std::string_view text) {
  if (!text.starts_with('[')) return false;
  const Json first = Json::parse(shallow(first_value(after_any_of(text.substr(1), kBlanks))), nullptr, false);
  return !first.contains("role") && !first.contains("from");
}

/// Content is a string, a list of parts, or null beside a tool call.
std::string text_of_content(const Json& content) {
  if (content.is_null()) return "";
  if (!content.is_array()) return content;
  std::string text;
  for (const Json& part : content) {
    if (part.value("type", "text") != "text") fail("a message has a part that is not text");
    text += part.at("text").get<std::string>();
  }
  return text;
}

Json plain_message(Json message) {
  // ShareGPT's data sets have other names for the keys and the roles.
  if (message.contains("from")) {
    const std::string from = message["from"];
    return {{"role", from == "human" ? "user" : (from == "gpt" ? "assistant" : from)},
            {"content", text_of_content(message.at("value"))}};
  }
  if (!message.at("role").is_string()) fail("a message's role is not a string");
  message["content"] = text_of_content(message.contains("tool_calls") ? message["content"] : message.at("content"));
  return message;
}

Json plain_record(const Json& record) {
  if (record.is_string()) return {{"text", record}};
  if (record.contains("text")) return {{"text", record["text"].get<std::string>()}};
  if (record.is_array()) return plain_record({{"messages", record}});
  const char* key = record.contains("conversations") ? "conversations" : "messages";
  if (!record.contains(key) || !record[key].is_array() || record[key].empty())
    fail(R"(needs "messages" with a list of messages, or "text")");
  Json chat = {{"messages", Json::array()}};
  for (const Json& message : record[key]) chat["messages"].push_back(plain_message(message));
  for (const char* more : {"tools", "documents"}) chat[more] = record.value(more, Json());
  return chat;
}

}  // namespace

bool holds_records(const Path& path) {
  if (has_extension(path, {".json", ".jsonl", ".ndjson", ".jsonlines"})) return true;
  const Bytes file = map_file(path);
  const std::string_view start = after_any_of(without_byte_order_mark(file.text()), "[ \t\r\n");
  return start.starts_with('{') && after_any_of(start.substr(1), kBlanks).starts_with('"');
}

void read_records(const Path& path, const std::function<bool(const Json& record)>& take) {
  const Bytes file = map_file(path);
  require_utf8(start_of(file.text(), kChunkBytes), path);
  std::string_view rest = after_any_of(without_byte_order_mark(file.text()), kBlanks);
  const bool is_list = starts_with_list_of_records(rest);
  if (is_list) rest.remove_prefix(1);
  const char* counted = file.text().begin();
  int64_t line = 1;
  for (bool wants_more = true; wants_more;) {
    rest = after_any_of(rest, is_list ? ",] \t\r\n" : ", \t\r\n");
    if (rest.empty()) return;
    line += std::count(std::exchange(counted, rest.begin()), rest.begin(), '\n');
    const std::string_view record = first_value(rest);
    wants_more = with_json_context(format("{}: line {}", path.string(), line),
                                   [&] { return take(plain_record(Json::parse(shallow(record)))); });
    rest.remove_prefix(record.size());
  }
}

std::string read_prose(const Path& path) {
  std::string text;
  read_in_chunks(path, [&](const std::string& chunk) { text += chunk; });
  require_utf8(text, path);
  return text;
}

std::vector<std::string> read_excerpts(const Path& path, size_t count, size_t size) {
  size_t total = 0;
  read_in_chunks(path, [&](const std::string& chunk) { total += chunk.size(); });
  if (total <= kChunkBytes || total / count <= size) return {read_prose(path)};

  std::vector<std::string> excerpts(count);
  size_t offset = 0;
  read_in_chunks(path, [&](const std::string& chunk) {
    for (size_t i = 0; i < count; ++i) {
      const size_t begin = std::max(total / count * i, offset);
      const size_t end = std::min(total / count * i + size, offset + chunk.size());
      if (begin < end) excerpts[i].append(chunk, begin - offset, end - begin);
    }
    offset += chunk.size();
  });
  for (std::string& excerpt : excerpts) {
    excerpt = start_of(excerpt, size - 1);
    excerpt.erase(excerpt.begin(), std::ranges::find_if_not(excerpt, continues_a_character));
    require_utf8(excerpt, path);
  }
  return excerpts;
}

std::string_view start_of(std::string_view text, size_t size) {
  while (size > 0 && size < text.size() && continues_a_character(text[size])) --size;
  return text.substr(0, size);
}

}  // namespace hexcast::llm
