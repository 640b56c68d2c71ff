#include <map>

#include "hexcast/base/error.h"
#include "hexcast/base/json.h"
#include "hexcast/generate/tokenizer/normalizers.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::generate {
namespace {

/// Unlike the project's Json, this type finds a key of a large vocabulary quickly.
using UnorderedJson = nlohmann::json;

constexpr std::string_view kSpaceMark = "▁";
constexpr const char* kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kNoSpaces = R"([^\t-\r\x{85}\p{Z}]+)";
/// BERT takes all of ASCII's signs for punctuation.
constexpr const char* kBertWords = R"([!-/:-@\[-`{-~\p{P}]|[^!-/:-@\[-`{-~\p{P}\t-\r\x{85}\p{Z}]+)";

/// A stage is null, one step, or a sequence of them under some key.
std::vector<UnorderedJson> steps_of(const UnorderedJson& stage, const char* key) {
  if (stage.is_null()) return {};
  if (stage.at("type") != "Sequence") return {stage};
  std::vector<UnorderedJson> steps;
  for (const UnorderedJson& item : stage.at(key)) std::ranges::move(steps_of(item, key), std::back_inserter(steps));
  return steps;
}

Pattern pattern_of(const UnorderedJson& step) {
  const UnorderedJson& pattern = step.at("pattern");
  const bool is_literal = pattern.contains("String");
  return {pattern.at(is_literal ? "String" : "Regex"), is_literal};
}

Tokenizer::Normalizer read_normalizer(const UnorderedJson& step) {
  const std::string type = step.at("type");
  if (type.starts_with("NF")) return [type](const std::string& text) { return normalize(text, type); };
  if (type == "Lowercase") return lowercased;
  if (type == "BertNormalizer") {
    const bool lowercases = step.at("lowercase");
    const UnorderedJson strips_accents = step.value("strip_accents", UnorderedJson());
    return BertNormalizer{step.at("clean_text"), step.at("handle_chinese_chars"),
                          strips_accents.is_null() ? lowercases : strips_accents.get<bool>(), lowercases};
  }
  if (type == "Precompiled") {
    const std::optional<std::string> content = from_base64(step.at("precompiled_charsmap").get<std::string>());
    if (!content) fail("its precompiled_charsmap is not in base 64");
    return with_context("its precompiled_charsmap", [&] { return CharsMap(*content); });
  }
  if (type == "Strip") {
    return [left = step.at("strip_left") == true, right = step.at("strip_right") == true](std::string_view text) {
      if (left) text = strip_left(text);
      return std::string(right ? strip_right(text) : text);
    };
  }
  if (type == "Prepend")
    return [start = step.at("prepend").get<std::string>()](const std::string& text) { return start + text; };
  if (type != "Replace") fail("hexcast lacks the normalizer {}", type);
  return [pattern = pattern_of(step), content = step.at("content").get<std::string>()](const std::string& text) {
    std::string result;
    const char* end = text.data();
    for (const std::string_view match : pattern.find_all(text)) {
      result.append(end, match.begin()).append(content);
      end = match.end();
    }
    return result.append(end, text.data() + text.size());
  };
}

Tokenizer::Splitter read_metaspace(const UnorderedJson& step) {
  const std::string mark = step.at("replacement");
  const std::string scheme = step.value("prepend_scheme", step.value("add_prefix_space", true) ? "always" : "never");
  const Tokenizer::Splitter words = step.value("split", true) ? split_at({mark, true}, "MergedWithNext") : nullptr;
  return [=](const std::string& text, bool is_first) {
    std::string marked = replaced(text, " ", mark);
    if ((scheme == "always" || (scheme == "first" && is_first)) && !marked.starts_with(mark)) marked.insert(0, mark);
    return words ? words(marked, is_first) : std::vector{marked};
  };
}

Tokenizer::Splitter read_splitter(const UnorderedJson& step) {
  const std::string type = step.at("type");
  if (type == "Split") return split_at(pattern_of(step), step.at("behavior"), step.value("invert", false));
  if (type == "Digits")
    return split_at({step.at("individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)", false}, "Isolated");
  if (type == "Metaspace") return read_metaspace(step);
  if (type == "WhitespaceSplit") return split_at({kNoSpaces, false}, "Removed", true);
  if (type == "BertPreTokenizer") return split_at({kBertWords, false}, "Removed", true);
  if (type != "ByteLevel") fail("hexcast lacks the pre-tokenizer {}", type);
  const Tokenizer::Splitter words = step.value("use_regex", true) ? split_at({kGpt2Words, false}, "Isolated") : nullptr;
  return [words, adds_space = step.value("add_prefix_space", false)](const std::string& text, bool is_first) {
    const std::string spaced = adds_space && !text.starts_with(' ') ? " " + text : text;
    return words ? words(spaced, is_first) : std::vector{spaced};
  };
}

/// A byte-level vocabulary spells each byte as a visible character.
std::string bytes_spelled_by(std::string_view text) {
  static const std::map<std::string, char, std::less<>> kBytes = [] {
    std::map<std::string, char, std::less<>> bytes;
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      bytes[utf8_of(is_visible ? byte : spare++)] = static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(character_length(rest))) {
    const auto found = kBytes.find(rest.substr(0, character_length(rest)));
    if (found == kBytes.end()) return std::string(text);
    bytes += found->second;
  }
  return bytes;
}

void set_bytes(Tokenizer& tokenizer, int64_t token, const std::string& text) {
  constexpr int64_t kMostTokens = 1 << 24;
  if (token < 0 || token >= kMostTokens) fail("has the invalid token id {}", token);
  if (token >= std::ssize(tokenizer.bytes)) tokenizer.bytes.resize(token + 1);
  const Bpe* bpe = std::get_if<Bpe>(&tokenizer.model);
  const bool is_byte = bpe != nullptr && bpe->falls_back_to_bytes && text.size() == 6 && text.starts_with("<0x");
  if (is_byte) {
    tokenizer.bytes[token] = {static_cast<char>(std::strtol(text.c_str() + 3, nullptr, 16))};
  } else {
    tokenizer.bytes[token] = bpe != nullptr && bpe->symbols_are_bytes ? text : replaced(text, kSpaceMark, " ");
  }
}

void read_wordpiece(const UnorderedJson& model, Tokenizer& tokenizer) {
  const UnorderedJson& vocabulary = model.at("vocab");
  WordPiece& pieces = tokenizer.model.emplace<WordPiece>();
  pieces.prefix = model.at("continuing_subword_prefix");
  pieces.unknown = vocabulary.at(model.at("unk_token").get<std::string>());
  pieces.most_characters = model.at("max_input_chars_per_word");
  for (const auto& [piece, token] : vocabulary.items()) {
    set_bytes(tokenizer, token, piece.starts_with(pieces.prefix) ? piece.substr(pieces.prefix.size()) : " " + piece);
    pieces.vocabulary[piece] = token;
  }
}

void read_unigram(const UnorderedJson& model, Tokenizer& tokenizer) {
  if (model.value("byte_fallback", false)) fail("hexcast lacks byte_fallback for Unigram");
  const Token unknown = model.at("unk_id");
  Unigram& unigram = tokenizer.model.emplace<Unigram>(unknown);
  for (const UnorderedJson& entry : model.at("vocab")) {
    set_bytes(tokenizer, std::ssize(tokenizer.bytes), entry.at(0));
    unigram.add(entry.at(0), entry.at(1));
  }
  if (unknown < 0 || unknown >= std::ssize(tokenizer.bytes)) fail("has the invalid unk_id {}", unknown);
}

void read_bpe(const UnorderedJson& model, bool is_byte_level, Tokenizer& tokenizer) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix", "dropout"}) {
    const UnorderedJson value = model.value(key, UnorderedJson());
    if (value.is_string() ? !value.get<std::string>().empty() : !value.is_null()) fail("hexcast lacks {}", key);
  }
  Bpe& bpe = tokenizer.model.emplace<Bpe>();
  bpe.symbols_are_bytes = is_byte_level;
  bpe.prefers_whole_words = model.value("ignore_merges", false);
  bpe.falls_back_to_bytes = model.value("byte_fallback", false);
  bpe.fuses_unknowns = model.value("fuse_unk", false);
  const UnorderedJson& vocabulary = model.at("vocab");
  for (const auto& [spelling, token] : vocabulary.items()) {
    const std::string text = bpe.symbols_are_bytes ? bytes_spelled_by(spelling) : spelling;
    set_bytes(tokenizer, token, text);
    bpe.vocabulary[text] = token;
  }
  if (const UnorderedJson unknown = model.value("unk_token", UnorderedJson()); unknown.is_string())
    bpe.unknown = bpe.find(unknown);
  int32_t rank = 0;
  for (const UnorderedJson& merge : model.at("merges")) {
    const auto pair = merge.is_string() ? split(merge.get<std::string>(), ' ') : merge.get<std::vector<std::string>>();
    const uint64_t key = Bpe::pair_of(vocabulary.at(pair.at(0)), vocabulary.at(pair.at(1)));
    bpe.merges[key] = {rank++, vocabulary.at(pair[0] + pair[1])};
  }
}

void read_model(const UnorderedJson& model, bool is_byte_level, Tokenizer& tokenizer) {
  const std::string type = model_type_of(model);
  if (type == "BPE") return read_bpe(model, is_byte_level, tokenizer);
  if (is_byte_level) fail("hexcast lacks ByteLevel for {}", type);
  if (type == "WordPiece") return read_wordpiece(model, tokenizer);
  if (type != "Unigram") fail("is a {} tokenizer, and hexcast reads only BPE, WordPiece and Unigram", type);
  read_unigram(model, tokenizer);
}

void read_added(const UnorderedJson& entry, Tokenizer& tokenizer) {
  Tokenizer::Added added = {entry.at("content"),
                            entry.at("id"),
                            entry.value("normalized", false),
                            entry.value("lstrip", false),
                            entry.value("rstrip", false),
                            entry.value("single_word", false)};
  set_bytes(tokenizer, added.token, added.text);
  if (entry.value("special", false)) tokenizer.special.insert(added.token);
  for (const Tokenizer::Normalizer& normalizer : tokenizer.normalizers) {
    if (added.is_normalized) added.text = normalizer(added.text);
  }
  tokenizer.added.push_back(added);
}

void read_template(const UnorderedJson& step, Tokenizer& tokenizer) {
  const auto ids_of = [&](const UnorderedJson& item) {
    return step.at("special_tokens").at(item.at("SpecialToken").at("id").get<std::string>()).at("ids").get<Tokens>();
  };
  Tokens* side = &tokenizer.before;
  for (const UnorderedJson& item : step.at("single")) {
    if (item.contains("Sequence")) {
      side = &tokenizer.after;
    } else {
      std::ranges::copy(ids_of(item), std::back_inserter(*side));
    }
  }
  for (const UnorderedJson& item : step.value("pair", UnorderedJson::array())) {
    if (item.contains("Sequence")) {
      tokenizer.pair.push_back({std::nullopt, item["Sequence"].at("id") == "B", item["Sequence"].at("type_id")});
    } else {
      for (const Token token : ids_of(item))
        tokenizer.pair.push_back({token, false, item["SpecialToken"].at("type_id")});
    }
  }
}

void read_post_processor(const UnorderedJson& step, Tokenizer& tokenizer) {
  const std::string type = step.at("type");
  if (type == "ByteLevel") return;
  if (type == "TemplateProcessing") return read_template(step, tokenizer);
  if (type != "BertProcessing" && type != "RobertaProcessing") fail("hexcast lacks the post-processor {}", type);
  const Token start = step.at("cls").at(1);
  const Token separator = step.at("sep").at(1);
  tokenizer.before = {start};
  tokenizer.after = {separator};
  if (type == "BertProcessing") {
    tokenizer.pair = {{start}, {}, {separator}, {std::nullopt, true, 1}, {separator, false, 1}};
  } else {
    tokenizer.pair = {{start}, {}, {separator}, {separator}, {std::nullopt, true}, {separator}};
  }
}

}  // namespace

std::string model_type_of(const UnorderedJson& model) {
  if (model.contains("type")) return model["type"];
  if (model.at("vocab").is_array()) return "Unigram";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "BPE";
}

Tokenizer tokenizer_of(const UnorderedJson& json) {
  Tokenizer tokenizer;
  const auto stage = [&](const char* name, const char* key) {
    return steps_of(json.value(name, UnorderedJson()), key);
  };
  for (const UnorderedJson& step : stage("normalizer", "normalizers"))
    tokenizer.normalizers.push_back(read_normalizer(step));
  bool is_byte_level = false;
  for (const UnorderedJson& step : stage("pre_tokenizer", "pretokenizers")) {
    if (is_byte_level) fail("hexcast lacks pre-tokenizers that follow ByteLevel");
    tokenizer.splitters.push_back(read_splitter(step));
    is_byte_level = step.at("type") == "ByteLevel";
  }
  read_model(json.at("model"), is_byte_level, tokenizer);
  for (const UnorderedJson& entry : json.value("added_tokens", UnorderedJson::array())) read_added(entry, tokenizer);
  for (const UnorderedJson& step : stage("post_processor", "processors")) read_post_processor(step, tokenizer);
  for (const UnorderedJson& step : stage("decoder", "decoders")) {
    const bool is_prefixed = step.at("type") == "Metaspace" && step.value("prepend_scheme", "always") != "never";
    if (is_prefixed || step.at("type") == "WordPiece" || (step.at("type") == "Strip" && step.value("start", 0) > 0))
      tokenizer.strips_first_space = true;
  }
  return tokenizer;
}

Tokenizer parse_tokenizer_json(std::string_view text) {
  try {
    return tokenizer_of(UnorderedJson::parse(shallow(text)));
  } catch (const UnorderedJson::exception& error) {
    fail("is not a Hugging Face tokenizer.json: {}", error.what());
  }
}

}  // namespace hexcast::generate
