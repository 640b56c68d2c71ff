#include "hexcast/generate/tokenizer/settings.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "hexcast/base/json.h"

namespace hexcast::generate {
namespace {

/// The names that every tokenizer has, in the order in which their tokens get ids.
constexpr std::array kTokenNames = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

/// A token as the settings give it: its text alone, or an object with some of these flags.
struct DeclaredToken {
  std::string content;
  bool special = true;
  bool normalized = false;
  bool lstrip = false;
  bool rstrip = false;
  bool single_word = false;
};

template <class AnyJson>
DeclaredToken declared_token(const AnyJson& json, bool is_special = false) {
  if (json.is_string()) return {json};
  is_special = is_special || json.value("special", false);
  return {json.at("content"),
          is_special,
          json.value("normalized", !is_special),
          json.value("lstrip", false),
          json.value("rstrip", false),
          json.value("single_word", false)};
}

/// The list "added_tokens" of a tokenizer.json. As in Hugging Face's library, a token has the id that the vocabulary
/// gives it, or else the next free one, whatever id a file states.
class AddedTokenList {
 public:
  explicit AddedTokenList(const nlohmann::json& vocabulary) : vocabulary_(vocabulary), next_id_(vocabulary.size()) {}

  bool contains(const std::string& content) const { return ids_.contains(content); }
  size_t id_of(const std::string& content) const { return ids_.at(content); }

  /// Adds the token, or replaces its flags.
  void put(const DeclaredToken& token) {
    if (token.content.empty()) return;
    if (!contains(token.content)) ids_[token.content] = id_in_vocabulary(token.content).value_or(next_id_);
    tokens_[id_of(token.content)] = token;
    next_id_ = std::max(next_id_, id_of(token.content) + 1);
  }

  nlohmann::json to_json() const {
    nlohmann::json list = nlohmann::json::array();
    for (const auto& [id, token] : tokens_) {
      list.push_back({{"id", id},
                      {"content", token.content},
                      {"special", token.special},
                      {"normalized", token.normalized},
                      {"lstrip", token.lstrip},
                      {"rstrip", token.rstrip},
                      {"single_word", token.single_word}});
    }
    return list;
  }

 private:
  /// Unigram's vocabulary is a list of pieces with their scores. The others map pieces to ids.
  std::optional<size_t> id_in_vocabulary(const std::string& content) const {
    if (vocabulary_.is_object())
      return vocabulary_.contains(content) ? std::optional(vocabulary_[content].get<size_t>()) : std::nullopt;
    for (size_t id = vocabulary_.size(); id-- > 0;) {
      if (vocabulary_[id].at(0).get_ref<const std::string&>() == content) return id;
    }
    return std::nullopt;
  }

  const nlohmann::json& vocabulary_;
  size_t next_id_;
  std::unordered_map<std::string, size_t> ids_;
  std::map<size_t, DeclaredToken> tokens_;
};

/// The contents of tokenizer_config.json, with those of the two older files where transformers reads them.
struct TokenizerSettings {
  void add_folder(const Path& folder) {
    Json own = read_json_if_there(folder / "tokenizer_config.json");
    if (own.value("sanitize_control_tokens", Json()) == true) fail("hexcast lacks sanitize_control_tokens");
    if (own.value("extra_special_tokens", Json()).empty() && own.contains("additional_special_tokens"))
      own["extra_special_tokens"] = Json(own["additional_special_tokens"]);
    values.update(own);
    if (own.contains("added_tokens_decoder")) {
      for (const auto& [id, token] : own["added_tokens_decoder"].items())
        by_id[Json::parse(id).get<int64_t>()] = declared_token(token);
      return;
    }
    values.update(read_json_if_there(folder / "special_tokens_map.json"));
    const std::vector<DeclaredToken> specials = special_tokens();
    const Json older = read_json_if_there(folder / "added_tokens.json");
    for (const auto& [content, id] : older.items()) {
      const bool is_special = std::ranges::count(specials, content, &DeclaredToken::content) > 0;
      by_id[id.get<int64_t>()] = {content, is_special, !is_special};
    }
    if (!values.contains("extra_special_tokens") && values.contains("additional_special_tokens"))
      values["extra_special_tokens"] = Json(values["additional_special_tokens"]);
  }

  /// Returns the named tokens, in the order in which they get ids.
  std::vector<std::pair<std::string, DeclaredToken>> named_tokens() const {
    std::vector<std::pair<std::string, DeclaredToken>> tokens;
    const auto add = [&](const std::string& name, const Json& token) {
      if (token.is_string() || token.is_object()) tokens.emplace_back(name, declared_token(token, true));
    };
    for (const char* name : kTokenNames) add(name, values.value(name, Json()));
    for (const auto& [name, token] : values.items()) {
      if (name.ends_with("_token") && std::ranges::count(kTokenNames, name) == 0) add(name, token);
    }
    if (const Json extra = values.value("extra_special_tokens", Json()); extra.is_object()) {
      for (const auto& [name, token] : extra.items()) add(name, token);
    }
    return tokens;
  }

  /// The named tokens, and then those that are only listed.
  std::vector<DeclaredToken> special_tokens() const {
    std::vector<DeclaredToken> tokens;
    for (const auto& [name, token] : named_tokens()) tokens.push_back(token);
    if (const Json extra = values.value("extra_special_tokens", Json()); extra.is_array()) {
      for (const Json& token : extra) tokens.push_back(declared_token(token, true));
    }
    return tokens;
  }

  Json values = Json::object();
  std::map<int64_t, DeclaredToken> by_id;
};

enum class Side : uint8_t { Before, After };

/// Returns a post-processor that puts the token on one side of each text.
nlohmann::json post_processor_with(const std::string& token, size_t id, Side side) {
  const auto piece = [](const char* kind, const std::string& name) {
    return nlohmann::json{{kind, {{"id", name}, {"type_id", 0}}}};
  };
  const auto list = nlohmann::json::array;
  const auto template_for = [&](std::initializer_list<const char*> texts) {
    nlohmann::json pieces = list({});
    for (const char* text : texts) {
      pieces.push_back(piece("Sequence", text));
      pieces.insert(side == Side::Before ? pieces.end() - 1 : pieces.end(), piece("SpecialToken", token));
    }
    return pieces;
  };
  return {{"type", "TemplateProcessing"},
          {"single", template_for({"A"})},
          {"pair", template_for({"A", "B"})},
          {"special_tokens", {{token, {{"id", token}, {"ids", list({id})}, {"tokens", list({token})}}}}}};
}

void add_declared_tokens(const TokenizerSettings& settings, const std::string& class_name, nlohmann::json& stages) {
  AddedTokenList added(stages.at("model").at("vocab"));
  std::map<int64_t, DeclaredToken> declared = settings.by_id;
  for (const nlohmann::json& entry : stages.value("added_tokens", nlohmann::json::array())) {
    if (class_name.empty()) added.put(declared_token(entry));
    if (!settings.values.contains("added_tokens_decoder")) declared[entry.at("id")] = declared_token(entry);
  }
  const auto named = settings.named_tokens();
  for (auto& [id, token] : declared) {
    const auto is_this = [&content = token.content](const auto& each) { return each.second.content == content; };
    token.special = token.special || std::ranges::any_of(named, is_this);
    added.put(token);
  }
  for (const DeclaredToken& token : settings.special_tokens()) {
    // Qwen's class resets the flags of its special tokens.
    if (class_name == "Qwen2Tokenizer") added.put({token.content});
    if (!added.contains(token.content)) added.put(token);
  }
  stages["added_tokens"] = added.to_json();
  set_special_tokens_of_class(
      class_name, settings.values, [&](const std::string& token) { return added.id_of(token); }, stages);
  // All other classes leave BOS and EOS to the file's post-processor, whatever add_bos_token and add_eos_token say.
  if (class_name == "CodeLlamaTokenizer" || class_name == "T5Tokenizer") {
    const Side side = class_name == "T5Tokenizer" ? Side::After : Side::Before;
    const std::string token =
        declared_token(settings.values.at(side == Side::After ? "eos_token" : "bos_token")).content;
    if (added.contains(token)) stages["post_processor"] = post_processor_with(token, added.id_of(token), side);
  }
}

TokenizerSettings read_settings(const std::vector<Path>& folders) {
  TokenizerSettings settings;
  for (const Path& folder : folders)
    with_json_context(format("the tokenizer's settings in {}", folder.string()), [&] { settings.add_folder(folder); });
  return settings;
}

std::map<std::string, std::string> texts_by_name(const TokenizerSettings& settings) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, token] :
       with_json_context("the tokenizer's named tokens", [&] { return settings.named_tokens(); }))
    texts[name] = token.content;
  return texts;
}

nlohmann::json read_with_settings(const Path& file, TokenizerSettings& settings) {
  const Json model_config = read_json_if_there(file.parent_path() / "config.json");
  const Bytes content = map_file(file);
  return with_json_context(file.string(), [&] {
    nlohmann::json stages = nlohmann::json::parse(shallow(content.text()));
    if (!stages.contains("model")) fail("is not a Hugging Face tokenizer.json");
    const std::string class_name = apply_tokenizer_class(model_config, settings.values, stages);
    add_declared_tokens(settings, class_name, stages);
    return stages;
  });
}

}  // namespace

Json read_json_if_there(const Path& path) { return exists(path) ? read_json(path) : Json::object(); }

LoadedTokenizer load_tokenizer(const Path& file, const std::vector<Path>& settings_folders) {
  TokenizerSettings settings = read_settings(settings_folders);
  LoadedTokenizer loaded;
  if (file.extension() == ".json") {
    const nlohmann::json stages = read_with_settings(file, settings);
    loaded.tokenizer = with_json_context(file.string(), [&] { return tokenizer_of(stages); });
  } else {
    const Bytes content = map_file(file);
    loaded.tokenizer =
        with_context(file.string(), [&] { return parse_ranked_tokens(without_byte_order_mark(content.text())); });
  }
  loaded.tokenizer.splits_special_tokens = settings.values.value("split_special_tokens", Json()) == true;
  loaded.named_tokens = texts_by_name(settings);
  return loaded;
}

std::map<std::string, std::string> named_tokens_in(const Path& folder) {
  return texts_by_name(read_settings({folder}));
}

std::string self_contained_tokenizer(const Path& file, const std::vector<Path>& settings_folders) {
  if (file.extension() != ".json") return std::string(map_file(file).text());
  TokenizerSettings settings = read_settings(settings_folders);
  return read_with_settings(file, settings).dump();
}

}  // namespace hexcast::generate
