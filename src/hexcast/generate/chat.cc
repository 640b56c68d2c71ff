#include "hexcast/generate/chat.h"

#include <algorithm>

#include "hexcast/base/error.h"
#include "hexcast/base/json.h"
#include "hexcast/generate/jinja/template.h"
#include "hexcast/generate/tokenizer/settings.h"

namespace hexcast::generate {
namespace {

/// Meta's files come without a template.
constexpr const char* kLlama3Chat =
    "<|begin_of_text|>{% for each in messages %}<|start_header_id|>{{ each.role }}<|end_header_id|>{{ '\n\n' }}"
    "{{ each.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}{% endif %}";

/// The file of this name in the first of the folders that has one; empty if none has.
Path first_file(const std::vector<Path>& folders, const char* name) {
  const auto found = std::ranges::find_if(folders, [&](const Path& folder) { return exists(folder / name); });
  return found != folders.end() ? *found / name : Path();
}

std::optional<std::string> template_in(const Path& folder) {
  if (const Path file = folder / "chat_template.jinja"; exists(file)) return read_text(file);
  const Path file = folder / "tokenizer_config.json";
  const Json given = read_json_if_there(file).value("chat_template", Json());
  if (given.is_null()) return std::nullopt;
  return with_json_context(file.string(), [&]() -> std::string {
    if (given.is_string()) return given;
    if (given.contains("default")) return given["default"];
    for (const Json& each : given) {
      if (each.is_object() && each.at("name") == "default") return each.at("template");
    }
    fail("has several chat templates, but none with the name \"default\"");
  });
}

Tokens tokens_at(const Json& config, const char* key) {
  const Json own = config.value(key, config.value("text_config", Json::object()).value(key, Json()));
  Tokens tokens;
  for (const Json& token : own) {
    if (token.is_number_integer()) tokens.push_back(token);
  }
  return tokens;
}

void find_special_ids(const std::vector<Path>& folders, Language& language) {
  const auto id_of = [&](const char* name, const char* in_llama_3) {
    const auto named = language.named_tokens.find(name);
    return language.tokenizer.find_added(named != language.named_tokens.end() ? named->second : in_llama_3);
  };
  language.bos = id_of("bos_token", "<|begin_of_text|>");
  language.eos = id_of("eos_token", "<|end_of_text|>");
  for (const char* name : {"generation_config.json", "config.json"}) {
    const Path file = first_file(folders, name);
    const Json config = read_json_if_there(file);
    with_json_context(file.string(), [&] {
      for (const Token token : tokens_at(config, "bos_token_id")) language.bos = language.bos.value_or(token);
      for (const Token token : tokens_at(config, "eos_token_id")) {
        language.eos = language.eos.value_or(token);
        language.stop_tokens.insert(token);
      }
    });
  }
  if (language.eos) language.stop_tokens.insert(*language.eos);
  // Fine-tunes often keep their base model's generation_config.json, which lacks the end-of-turn token.
  for (const char* text : {"<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<end_of_turn>", "<|end|>"}) {
    if (const std::optional<Token> token = language.tokenizer.find_added(text)) language.stop_tokens.insert(*token);
  }
}

/// The templates of models with images take a message's content as a list of parts.
Json parts_of(const std::string& text, size_t image_count) {
  Json parts(image_count, {{"type", "image"}});
  parts.push_back({{"type", "text"}, {"text", text}});
  return parts;
}

}  // namespace

std::vector<Image> images_in(const Messages& messages) {
  std::vector<Image> images;
  for (const Message& message : messages) images.insert(images.end(), message.images.begin(), message.images.end());
  return images;
}

Tokens Language::encode(const Messages& messages, bool opens_answer) const {
  Json list = Json::array();
  for (const Message& message : messages) {
    const size_t image_count = message.images.size();
    if (image_count > 0 && chat_template.empty()) throw UsageError("an image needs the chat template");
    list.push_back({{"role", message.role},
                    {"content", image_count > 0 ? parts_of(message.content, image_count) : Json(message.content)}});
  }
  const Tokens tokens = encode_chat({{"messages", list}}, opens_answer);
  return images ? images->expand(tokens, images_in(messages)) : tokens;
}

Tokens Language::encode_chat(const Json& chat, bool opens_answer) const {
  if (chat_template.empty()) {
    std::vector<std::string> texts;
    for (const Json& message : chat.at("messages")) texts.push_back(message.at("content"));
    return tokenizer.encode_whole(join(texts, "\n"));
  }
  Json variables = named_tokens;
  variables.update({{"add_generation_prompt", opens_answer}, {"tools", nullptr}, {"documents", nullptr}});
  variables.update(chat);
  for (Json& message : variables.at("messages")) {
    if (images && message.at("content").is_string()) message["content"] = parts_of(message["content"], 0);
  }
  return tokenizer.encode(with_context("the chat template", [&] { return jinja::render(chat_template, variables); }));
}

Language read_language(const Path& tokenizer_file, const Path& model_folder, const Path& adapter_folder) {
  const Path own_folder = absolute(tokenizer_file).parent_path();
  // The model's template and ids are for the model's vocabulary, which a file from elsewhere need not have.
  const bool belongs_to_model = !model_folder.empty() && (own_folder == model_folder || own_folder == adapter_folder);
  std::vector<Path> folders = {adapter_folder, own_folder, belongs_to_model ? model_folder : Path()};
  std::erase(folders, Path());
  // An adapter without a tokenizer of its own may still amend the settings of the model's.
  std::vector<Path> settings_folders = {own_folder};
  if (!adapter_folder.empty() && own_folder == model_folder) settings_folders.push_back(adapter_folder);
  LoadedTokenizer loaded = load_tokenizer(tokenizer_file, settings_folders);
  // An adapter's tokenizer that comes without settings is used with the model's template, which needs these names.
  if (belongs_to_model && !exists(own_folder / "tokenizer_config.json"))
    loaded.named_tokens.merge(named_tokens_in(model_folder));
  Language language = {tokenizer_file, settings_folders, std::move(loaded.tokenizer), loaded.named_tokens};

  std::optional<std::string> found;
  for (const Path& folder : folders) {
    if (!found) found = template_in(folder);
  }
  language.chat_template = found.value_or("");
  if (language.chat_template.empty() && tokenizer_file.extension() != ".json") language.chat_template = kLlama3Chat;
  find_special_ids(folders, language);
  if (const Path file = own_folder / kImageSettingsFile; model_folder.empty() && exists(file))
    language.images = read_image_settings(file);
  return language;
}

std::map<std::string, std::string> language_files(const Language& language) {
  Json settings = language.named_tokens;
  settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  if (language.tokenizer.splits_special_tokens) settings["split_special_tokens"] = true;
  Json generation = {{"eos_token_id", language.stop_tokens}};
  if (language.bos) generation["bos_token_id"] = *language.bos;
  std::map<std::string, std::string> files = {
      {language.tokenizer_name(), self_contained_tokenizer(language.tokenizer_file, language.settings_folders)},
      {"chat_template.jinja", language.chat_template},
      {"tokenizer_config.json", json_text(settings)},
      {"generation_config.json", json_text(generation)}};
  if (language.images) files[kImageSettingsFile] = json_text(describe_settings(*language.images));
  return files;
}

}  // namespace hexcast::generate
