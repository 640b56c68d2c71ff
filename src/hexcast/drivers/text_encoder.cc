#include "hexcast/drivers/text_encoder.h"

#include "hexcast/drivers/bundle_files.h"
#include "hexcast/generate/tokenizer/normalizers.h"

namespace hexcast::drivers {
namespace {

using generate::Tokens;

EncoderSettings parse_settings(const Json& json) {
  const Json& padding = json.at("position_padding");
  return {.is_reranker = json.at("reranker"),
          .lengths = json.at("lengths"),
          .vocabulary = json.at("vocabulary"),
          .dimension = json.at("dimension"),
          .has_type_ids = json.at("token_type_ids"),
          .position_padding = padding.is_null() ? std::nullopt : std::optional(padding.get<generate::Token>()),
          .lowercases = json.at("lowercase"),
          .prompts = json.at("prompts"),
          .default_prompt = json.at("default_prompt"),
          .normalizes = json.at("normalize"),
          .applies_sigmoid = json.at("sigmoid")};
}

/// Cuts two texts to `room` tokens in all, as Hugging Face's longest_first does.
void cut_longest_first(Tokens& first, Tokens& second, size_t room) {
  if (first.size() + second.size() <= room) return;
  Tokens& longer = first.size() > second.size() ? first : second;
  Tokens& shorter = &longer == &first ? second : first;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

}  // namespace

Json describe_settings(const EncoderSettings& settings) {
  return {{"format_version", kEmbedVersion},
          {"reranker", settings.is_reranker},
          {"lengths", settings.lengths},
          {"vocabulary", settings.vocabulary},
          {"dimension", settings.dimension},
          {"token_type_ids", settings.has_type_ids},
          {"position_padding", settings.position_padding ? Json(*settings.position_padding) : Json()},
          {"lowercase", settings.lowercases},
          {"prompts", settings.prompts},
          {"default_prompt", settings.default_prompt},
          {"normalize", settings.normalizes},
          {"sigmoid", settings.applies_sigmoid}};
}

std::string method_for_length(int64_t length) { return format("tokens_{}", length); }

TextEncoder::TextEncoder(EncoderSettings settings, generate::Tokenizer tokenizer)
    : settings_(std::move(settings)), tokenizer_(std::move(tokenizer)) {
  if (settings_.lowercases) tokenizer_.normalizers.insert(tokenizer_.normalizers.begin(), generate::lowercased);
  if (settings_.is_reranker && tokenizer_.pair.empty()) fail("the tokenizer does not say how to join two texts");
  if (special_count() == 0) fail("the tokenizer puts no special token around a text, as an encoder needs");
  const Ints& lengths = settings_.lengths;
  if (lengths.empty() || std::ranges::adjacent_find(lengths, std::greater_equal()) != lengths.end())
    fail("the lengths must be in ascending order");
  if (lengths.front() < special_count() + 2)
    fail("a length of {} leaves no room beside the {} special tokens", lengths.front(), special_count());
  if (settings_.dimension < 1) fail("the dimension must be 1 or more");
}

TextEncoder TextEncoder::of_bundle(const Path& folder) {
  const Json json = read_description(folder, "embed", kEmbedVersion);
  const EncoderSettings settings =
      with_json_context((folder / kEmbedDescription).string(), [&] { return parse_settings(json); });
  generate::Tokenizer parsed = read_tokenizer(folder);
  return with_context(folder.string(), [&] { return TextEncoder(settings, std::move(parsed)); });
}

int64_t TextEncoder::special_count() const {
  if (!settings_.is_reranker) return std::ssize(tokenizer_.before) + std::ssize(tokenizer_.after);
  return std::ranges::count_if(tokenizer_.pair, [](const auto& part) { return part.token.has_value(); });
}

Sequence TextEncoder::encode(std::string_view first, std::string_view second) const {
  return assemble(tokenizer_.encode(first), tokenizer_.encode(second), settings_.lengths.back());
}

Sequence TextEncoder::assemble(Tokens first, Tokens second, int64_t length) const {
  const size_t room = length - special_count();
  Sequence sequence = {.is_cut = first.size() + second.size() > room};
  cut_longest_first(first, second, room);
  const auto append = [&](const Tokens& tokens, int32_t type_id) {
    sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
    sequence.type_ids.resize(sequence.tokens.size(), type_id);
  };
  if (settings_.is_reranker) {
    for (const auto& [token, is_second_text, type_id] : tokenizer_.pair)
      append(token ? Tokens{*token} : (is_second_text ? second : first), type_id);
  } else {
    for (const Tokens& tokens : {tokenizer_.before, first, tokenizer_.after}) append(tokens, 0);
  }
  for (const generate::Token token : sequence.tokens) {
    if (token < 0 || token >= settings_.vocabulary)
      fail("the tokenizer gives the id {}, but the model has only {} tokens", token, settings_.vocabulary);
  }
  return sequence;
}

int64_t TextEncoder::length_for(const Sequence& sequence) const {
  const auto found = std::ranges::lower_bound(settings_.lengths, std::ssize(sequence.tokens));
  if (found == settings_.lengths.end()) fail("the tokenizer's template repeats a text");
  return *found;
}

Tensors TextEncoder::inputs_for(const Sequence& sequence, int64_t length) const {
  // The padding repeats the sequence. It is masked, but calibration sees its rows too, and so sees only real tokens.
  const auto padded = [&](std::vector<int32_t> values) {
    for (size_t i = 0; std::ssize(values) < length; ++i) values.push_back(int32_t{values[i]});
    return Tensor::of({1, length}, values);
  };
  std::vector<int32_t> mask(sequence.tokens.size(), 1);
  mask.resize(length, 0);
  Tensors inputs = {padded(sequence.tokens), padded(mask)};
  if (settings_.has_type_ids) inputs.push_back(padded(sequence.type_ids));
  if (const std::optional<generate::Token> padding = settings_.position_padding) {
    std::vector<int32_t> positions;
    int32_t last = *padding;
    for (const generate::Token token : sequence.tokens) positions.push_back(token == *padding ? *padding : ++last);
    inputs.push_back(padded(positions));
  }
  return inputs;
}

std::vector<float> TextEncoder::answer_from(const Tensor& output) const {
  std::vector<float> values = output.to_vector<float>();
  if (std::ssize(values) < settings_.dimension)
    fail("the model gives {} values, but {} states {}", values.size(), kEmbedDescription, settings_.dimension);
  double squares = 0;
  for (const double value : values) squares += value * value;
  // The least length is that of PyTorch's normalize.
  const double length = settings_.normalizes ? std::max(std::sqrt(squares), 1e-12) : 1;
  values.resize(settings_.dimension);
  for (float& value : values)
    value = static_cast<float>(settings_.applies_sigmoid ? 1 / (1 + std::exp(-double{value})) : value / length);
  return values;
}

}  // namespace hexcast::drivers
