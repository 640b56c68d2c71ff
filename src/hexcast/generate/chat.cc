#include "hexcast/generate/chat.h"

#include "hexcast/base/error.h"
#include "hexcast/base/json.h"
#include "hexcast/generate/jinja/template.h"

namespace hexcast::generate {
namespace {

/// Meta's files come without a template.
constexpr const char* kLlama3Chat =
    "<|begin_of_text|>{% for each in messages %}<|start_header_id|>{{ each.role }}<|end_header_id|>{{ '\n\n' }}"
    "{{ each.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}{% endif %}";

Json read_if_there(const Path& path) { return exists(path) ? read_json(path) : Json::object(); }

std::string template_in(const Json& config) {
  const Json given = config.value("chat_template", Json());
  if (!given.is_array()) return given.is_string() ? given.get<std::string>() : "";
  const auto found = std::ranges::find_if(given, [](const Json& each) { return each.value("name", "") == "default"; });
  return found != given.end() ? found->value("template", "") : "";
}

void add_stop_tokens(const Path& folder, Language& language) {
  for (const char* name : {"config.json", "generation_config.json"}) {
    const Json ends = read_if_there(folder / name).value("eos_token_id", Json());
    for (const Json& token : ends.is_array() ? ends : Json::array({ends})) {
      if (token.is_number_integer()) language.stop_tokens.insert(token.get<Token>());
    }
  }
  // Fine-tunes often keep their base model's generation_config.json, which lacks the end of a turn.
  std::vector<std::string> ends = {"<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<end_of_turn>", "<|end|>"};
  if (language.named_tokens.contains("eos_token")) ends.push_back(language.named_tokens.at("eos_token"));
  for (const std::string& text : ends) {
    if (const std::optional<Token> token = language.tokenizer.find_added(text)) language.stop_tokens.insert(*token);
  }
}

}  // namespace

Tokens Language::encode(const Messages& messages, bool opens_answer) const {
  if (chat_template.empty()) {
    std::vector<std::string> texts;
    for (const Message& message : messages) texts.push_back(message.content);
    return tokenizer.encode_whole(join(texts, "\n"));
  }
  Json variables = named_tokens;
  variables["add_generation_prompt"] = opens_answer;
  variables["tools"] = variables["documents"] = nullptr;
  for (const Message& message : messages)
    variables["messages"].push_back({{"role", message.role}, {"content", message.content}});
  return tokenizer.encode(with_context("the chat template", [&] { return jinja::render(chat_template, variables); }));
}

Language read_language(const Path& tokenizer_file) {
  Language language = {tokenizer_file, read_tokenizer(tokenizer_file)};
  const Path folder = tokenizer_file.parent_path();
  Json config = read_if_there(folder / "special_tokens_map.json");
  config.update(read_if_there(folder / "tokenizer_config.json"));
  for (const auto& [name, token] : config.items()) {
    if (name.ends_with("_token") && (token.is_string() || token.is_object()))
      language.named_tokens[name] = token.is_string() ? token : token.at("content");
  }
  const Path template_file = folder / "chat_template.jinja";
  language.chat_template = exists(template_file) ? read_text(template_file) : template_in(config);
  if (language.chat_template.empty() && tokenizer_file.extension() != ".json") language.chat_template = kLlama3Chat;
  add_stop_tokens(folder, language);
  return language;
}

void write_language(const Language& language, const Path& folder) {
  write_file(folder / language.tokenizer_name(), map_file(language.tokenizer_file).text());
  write_file(folder / "chat_template.jinja", language.chat_template);
  write_json(folder / "tokenizer_config.json", language.named_tokens);
  write_json(folder / "generation_config.json", {{"eos_token_id", language.stop_tokens}});
}

}  // namespace hexcast::generate
