// The tokenizer classes of transformers that take little more than the vocabulary and the merges from the file.

#include <algorithm>
#include <set>

#include "hexcast/base/json.h"
#include "hexcast/generate/tokenizer/settings.h"

namespace hexcast::generate {
namespace {

using Stages = nlohmann::json;

constexpr const char* kQwenWords = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                   R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
/// Qwen3.5 keeps combining marks with their letters.
constexpr const char* kQwen35Words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                     R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kQwenTokens =
    R"({"unk_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})";
constexpr const char* kMistralWords = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                                      R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                                      R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kRobertaTokens = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
    "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})";

/// Each class's default special tokens, for the names that the settings leave out.
const std::map<std::string, const char*> kDefaultTokens = {
    {"LlamaTokenizer", R"({"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"})"},
    {"CodeLlamaTokenizer", R"({"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "prefix_token": "▁<PRE>",
                               "middle_token": "▁<MID>", "suffix_token": "▁<SUF>", "eot_token": "▁<EOT>"})"},
    {"GemmaTokenizer", R"({"unk_token": "<unk>", "bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>",
                           "mask_token": "<mask>"})"},
    {"Qwen2Tokenizer", kQwenTokens},
    {"Qwen3_5Tokenizer", kQwenTokens},
    {"GPT2Tokenizer", R"({"unk_token": "<|endoftext|>", "bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"})"},
    {"BertTokenizer", R"({"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
                          "mask_token": "[MASK]"})"},
    {"MPNetTokenizer", R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]", "sep_token": "</s>",
                           "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})"},
    {"T5Tokenizer", R"({"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"})"},
    {"RobertaTokenizer", kRobertaTokens},
    {"XLMRobertaTokenizer", kRobertaTokens},
};

/// The classes of the encoders whose settings declare none.
const std::map<std::string, std::string> kClassOfEncoder = {{"bert", "BertTokenizer"},
                                                            {"distilbert", "BertTokenizer"},
                                                            {"mpnet", "MPNetTokenizer"},
                                                            {"roberta", "RobertaTokenizer"},
                                                            {"xlm-roberta", "XLMRobertaTokenizer"}};

std::string text_at(const Json& json, const char* key) {
  const Json value = json.value(key, Json());
  if (value.is_object()) return value.at("content");
  return value.is_null() ? "" : value.get<std::string>();
}

bool flag_at(const Json& json, const char* key, bool fallback) {
  const Json value = json.value(key, Json());
  return value.is_null() ? fallback : value.get<bool>();
}

/// Returns the tokenizer class's name, or an empty string for the class that takes the file as it is.
std::string choose_class(const std::string& model_type, std::string declared, bool is_byte_level) {
  if (declared.ends_with("Fast")) declared.resize(declared.size() - 4);
  if (declared.empty() && kClassOfEncoder.contains(model_type)) return kClassOfEncoder.at(model_type);
  if (declared.empty() && model_type == "t5") return "T5Tokenizer";
  if (declared == "DistilBertTokenizer") return "BertTokenizer";
  // For these model types, transformers does not trust what a model declares.
  const std::set<std::string> takes_file = {"glm", "glm4", "granite", "ministral", "mistral", "phi3"};
  if (takes_file.contains(model_type)) return "";
  if (declared == "CodeGenTokenizer" || (declared.empty() && (model_type == "gpt2" || model_type == "codegen")))
    return "GPT2Tokenizer";
  if (model_type == "qwen3_5" || (model_type == "qwen3_5_text" && declared.empty())) return "Qwen3_5Tokenizer";
  if (model_type == "qwen2" || (model_type.starts_with("qwen3") && declared.empty())) return "Qwen2Tokenizer";
  if (model_type.starts_with("gemma") && !model_type.starts_with("gemma4") && declared.empty())
    declared = "GemmaTokenizer";
  // These two classes cannot encode text with a byte-level vocabulary.
  if (is_byte_level && (declared == "LlamaTokenizer" || declared == "GemmaTokenizer")) return "";
  if (declared == "PreTrainedTokenizer" || declared == "TokenizersBackend" || declared == "PythonBackend") return "";
  if (!declared.empty() && !kDefaultTokens.contains(declared)) {
    fail(
        "hexcast lacks the tokenizer_class {}; if tokenizer.json gives the right ids by itself, name TokenizersBackend "
        "in tokenizer_config.json",
        declared);
  }
  return declared;
}

Stages byte_level_step(bool adds_space, bool splits_words) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", adds_space}, {"trim_offsets", true}, {"use_regex", splits_words}};
}

Stages split_step(const char* kind, const char* pattern, const char* behavior) {
  return {{"type", "Split"}, {"pattern", {{kind, pattern}}}, {"behavior", behavior}, {"invert", false}};
}

Stages replace_step(const char* pattern, const char* content) {
  return {{"type", "Replace"}, {"pattern", {{"String", pattern}}}, {"content", content}};
}

void use_byte_level_steps(const std::string& name, const Json& settings, Stages& stages) {
  const bool is_qwen = name.starts_with("Qwen");
  stages["pre_tokenizer"] = byte_level_step(flag_at(settings, "add_prefix_space", false), !is_qwen);
  stages["decoder"] = byte_level_step(true, true);
  if (!is_qwen) return;
  stages["normalizer"] = {{"type", "NFC"}};
  const char* words = name == "Qwen2Tokenizer" ? kQwenWords : kQwen35Words;
  const Stages steps = Stages::array({split_step("Regex", words, "Isolated"), stages["pre_tokenizer"]});
  stages["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
}

void use_sentencepiece_steps(const std::string& name, const Json& settings, Stages& stages) {
  stages["model"].update({{"byte_fallback", true}, {"fuse_unk", true}});
  if (name != "LlamaTokenizer") stages["model"]["unk_token"] = text_at(settings, "unk_token");
  const bool adds_space = name != "GemmaTokenizer" && flag_at(settings, "add_prefix_space", true);
  Stages decoders = Stages::array({replace_step("▁", " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (adds_space) decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  stages["decoder"] = {{"type", "Sequence"}, {"decoders", decoders}};
  if (name == "GemmaTokenizer") {
    stages["normalizer"] = replace_step(" ", "▁");
    stages["pre_tokenizer"] = split_step("String", " ", "MergedWithPrevious");
    return;
  }
  // A legacy tokenizer also puts a space after each special token.
  const char* scheme = name == "LlamaTokenizer" && flag_at(settings, "legacy", false) ? "always" : "first";
  stages["pre_tokenizer"] = {
      {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", adds_space ? scheme : "never"}, {"split", false}};
}

void use_wordpiece_steps(const Json& settings, Stages& stages) {
  const bool lowercases = flag_at(settings, "do_lower_case", true);
  stages["normalizer"] = {{"type", "BertNormalizer"},
                          {"clean_text", true},
                          {"handle_chinese_chars", flag_at(settings, "tokenize_chinese_chars", true)},
                          {"strip_accents", flag_at(settings, "strip_accents", lowercases)},
                          {"lowercase", lowercases}};
  stages["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  stages["model"].update({{"unk_token", text_at(settings, "unk_token")},
                          {"continuing_subword_prefix", "##"},
                          {"max_input_chars_per_word", 100}});
}

void use_unigram_steps(const std::string& name, const Json& settings, Stages& stages) {
  const Stages given = stages.value("normalizer", Stages());
  stages["normalizer"] = nullptr;
  for (const Stages& step : given.contains("normalizers") ? given["normalizers"] : Stages::array({given})) {
    if (step.contains("precompiled_charsmap")) stages["normalizer"] = step;
  }
  const bool is_t5 = name == "T5Tokenizer";
  const char* scheme = is_t5 || flag_at(settings, "add_prefix_space", true) ? "always" : "never";
  const Stages steps = Stages::array(
      {{{"type", "WhitespaceSplit"}}, {{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}}});
  stages["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  stages["model"].update({{"unk_id", is_t5 ? 2 : 3}, {"byte_fallback", false}});
}

void use_bpe_steps(const std::string& name, const Json& settings, Stages& stages) {
  stages["normalizer"] = nullptr;
  stages.at("model").update({{"dropout", nullptr},
                             {"unk_token", nullptr},
                             {"continuing_subword_prefix", nullptr},
                             {"end_of_word_suffix", nullptr},
                             {"fuse_unk", false},
                             {"byte_fallback", false},
                             {"ignore_merges", false}});
  if (name.starts_with("Qwen") || name == "GPT2Tokenizer" || name == "RobertaTokenizer") {
    use_byte_level_steps(name, settings, stages);
  } else {
    use_sentencepiece_steps(name, settings, stages);
  }
}

std::string model_type_of_class(const std::string& name) {
  if (name == "BertTokenizer" || name == "MPNetTokenizer") return "WordPiece";
  return name == "XLMRobertaTokenizer" || name == "T5Tokenizer" ? "Unigram" : "BPE";
}

/// Some of Mistral's files from before transformers 5 have a wrong pattern, which a setting replaces.
void fix_mistral_pattern(const Json& model_config, const Json& settings, Stages& stages) {
  constexpr size_t kLargeVocabulary = 100'000;
  const Stages::json_pointer first_step("/pre_tokenizer/pretokenizers/0");
  const std::string model_type = text_at(model_config, "model_type");
  if (flag_at(settings, "fix_mistral_regex", false) && (model_type == "mistral" || model_type == "ministral") &&
      text_at(model_config, "transformers_version") < "5" && stages.at("model").at("vocab").size() > kLargeVocabulary)
    stages.at(first_step) = split_step("Regex", kMistralWords, "Isolated");
}

}  // namespace

std::string apply_tokenizer_class(const Json& model_config, Json& settings, Stages& stages) {
  fix_mistral_pattern(model_config, settings, stages);
  const auto has_byte_level = [&](const char* stage) {
    return stages.value(stage, Stages()).dump().find("\"ByteLevel\"") != std::string::npos;
  };
  const std::string declared = text_at(settings, "tokenizer_class");
  std::string name = choose_class(text_at(model_config, "model_type"),
                                  declared.empty() ? text_at(model_config, "tokenizer_class") : declared,
                                  has_byte_level("pre_tokenizer") || has_byte_level("decoder"));
  if (name.empty()) return name;

  const Json defaults = Json::parse(kDefaultTokens.at(name));
  for (const auto& [key, token] : defaults.items()) {
    if (!settings.contains(key)) settings[key] = token;
  }
  const std::string type = model_type_of(stages.at("model"));
  if (type != model_type_of_class(name))
    fail("is a {} tokenizer, which the tokenizer_class {} cannot be; name TokenizersBackend in tokenizer_config.json",
         type, name);
  if (type == "BPE") use_bpe_steps(name, settings, stages);
  if (type == "WordPiece") use_wordpiece_steps(settings, stages);
  if (type == "Unigram") use_unigram_steps(name, settings, stages);
  return name;
}

void set_special_tokens_of_class(const std::string& class_name, const Json& settings,
                                 const std::function<size_t(const std::string&)>& id_of, Stages& stages) {
  if (std::ranges::none_of(kClassOfEncoder, [&](const auto& each) { return each.second == class_name; })) return;
  const auto with_id = [&](const char* name) {
    return Stages::array({text_at(settings, name), id_of(text_at(settings, name))});
  };
  const bool is_xlm = class_name == "XLMRobertaTokenizer";
  stages["post_processor"] = {{"type", class_name == "BertTokenizer" ? "BertProcessing" : "RobertaProcessing"},
                              {"cls", with_id(is_xlm ? "bos_token" : "cls_token")},
                              {"sep", with_id(is_xlm ? "eos_token" : "sep_token")},
                              {"trim_offsets", true},
                              {"add_prefix_space", false}};
}

}  // namespace hexcast::generate
