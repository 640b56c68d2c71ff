#pragma once

#include <map>

#include "hexcast/base/json.h"
#include "hexcast/base/tensor.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

// The host's part of an embedding model or a reranker: a text to a method's inputs, and its output to the answer.

namespace hexcast::drivers {

inline constexpr const char* kEmbedDescription = "embed.json";
inline constexpr int kEmbedVersion = 1;

struct EncoderSettings {
  /// A reranker scores a pair of texts.
  bool is_reranker = false;
  /// The sequence lengths of the methods, in ascending order. A text is cut to the last.
  Ints lengths = {};
  int64_t vocabulary = 0;
  /// The answer has the first so many values of a method's output.
  int64_t dimension = 0;

  bool has_type_ids = false;
  /// RoBERTa and MPNet count positions from after this token's id, and skip that token. They have position_ids.
  std::optional<generate::Token> position_padding = std::nullopt;
  bool lowercases = false;
  std::map<std::string, std::string> prompts = {};
  std::string default_prompt = {};

  bool normalizes = false;
  bool applies_sigmoid = false;
};

/// The fields of embed.json that an app needs.
Json describe_settings(const EncoderSettings& settings);

/// The tokens of a text or a pair, with the special ones.
struct Sequence {
  generate::Tokens tokens;
  std::vector<int32_t> type_ids;
  bool is_cut = false;
};

std::string method_for_length(int64_t length);

class TextEncoder {
 public:
  TextEncoder(EncoderSettings settings, generate::Tokenizer tokenizer);
  static TextEncoder of_bundle(const Path& folder);

  const EncoderSettings& settings() const { return settings_; }
  const generate::Tokenizer& tokenizer() const { return tokenizer_; }
  /// The number of special tokens in each sequence.
  int64_t special_count() const;

  /// `second` is a reranker's passage.
  Sequence encode(std::string_view first, std::string_view second = {}) const;
  /// Adds the special tokens, after it has cut the texts so that all fits into `length`.
  Sequence assemble(generate::Tokens first, generate::Tokens second, int64_t length) const;

  /// The shortest length that the sequence fits.
  int64_t length_for(const Sequence& sequence) const;
  /// input_ids and attention_mask, and then token_type_ids and position_ids if the model has them.
  Tensors inputs_for(const Sequence& sequence, int64_t length) const;
  std::vector<float> answer_from(const Tensor& output) const;

 private:
  EncoderSettings settings_;
  generate::Tokenizer tokenizer_;
};

}  // namespace hexcast::drivers
