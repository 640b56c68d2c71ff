#include "hexcast/llm/calibration.h"

#include "hexcast/base/json.h"
#include "hexcast/base/progress.h"
#include "hexcast/generate/sampler.h"
#include "hexcast/llm/host.h"
#include "hexcast/llm/texts.h"

namespace hexcast::llm {
namespace {

using generate::Language;
using generate::Tokens;

void append(Tokens& tokens, std::span<const generate::Token> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

/// Returns the tokens of the chat template that come before the user's first word.
Tokens chat_opening(const Language& language) {
  const Tokens one = language.encode({{"user", "A"}}, false);
  const Tokens other = language.encode({{"user", "B"}}, false);
  return {one.begin(), std::ranges::mismatch(one, other).in1};
}

/// A generous number of bytes per token, so that a text that is cut by this estimate still fills a window.
constexpr size_t kBytesOfAToken = 32;

/// Tokenizes the first records of the file. Filling one window uses less than twice its length in their tokens.
std::vector<Tokens> read_chats(const Path& path, const Language& language, int64_t length, int64_t windows) {
  const auto shorten = [&](Json& text) { text = start_of(text.get_ref<std::string&>(), length * kBytesOfAToken); };
  std::vector<Tokens> documents;
  int64_t total = 0;
  read_records(path, [&](Json record) {
    if (record.contains("text")) {
      shorten(record["text"]);
      documents.push_back(language.tokenizer.encode_whole(record["text"].get<std::string>()));
    } else {
      for (Json& message : record["messages"]) shorten(message["content"]);
      documents.push_back(language.encode_chat(record, false));
    }
    total += std::min(std::ssize(documents.back()), length);
    return total / length / 2 < windows;
  });
  return documents;
}

/// Cuts evenly spaced pieces from a text. The first token causes huge activations, so some pieces begin as a chat does.
std::vector<Tokens> cut_text(const Path& path, const Language& language, int64_t length, int64_t windows) {
  const std::vector<std::string> excerpts = read_excerpts(path, windows, length * kBytesOfAToken);
  std::vector<Tokens> documents;
  for (const std::string& excerpt : excerpts) {
    const Tokens all = language.tokenizer.encode(excerpt);
    const int64_t count = std::min(windows / std::ssize(excerpts), divide_up(std::ssize(all), length));
    for (int64_t i = 0; i < count; ++i) {
      Tokens document = language.tokenizer.before;
      if (documents.size() % 4 == 0) document = language.encode({{"user", "Please write an article."}}, true);
      if (std::ssize(document) > length / 2) document.resize(length / 2);
      const std::span rest = std::span(all).subspan(i * all.size() / count);
      append(document, rest.first(std::min<size_t>(rest.size(), length - document.size())));
      documents.push_back(document);
    }
  }
  return documents;
}

/// Each window begins with a document, and is filled up with those that follow.
Tensor fill_windows(std::vector<Tokens> documents, const Config& config, int64_t token_count) {
  std::erase_if(documents, [](const Tokens& each) { return each.empty(); });
  if (documents.empty()) fail("holds no text");
  const int64_t length = window_length(config);
  Tokens tokens;
  size_t next = 0;
  while (std::ssize(tokens) < token_count && next < documents.size()) {
    const size_t end = tokens.size() + length;
    while (tokens.size() < end) append(tokens, documents[next++ % documents.size()]);
    tokens.resize(end);
  }
  if (std::ssize(tokens) < token_count)
    warn(format("the calibration text fills only {} of {} tokens", tokens.size(), token_count));
  check_tokens(config, tokens);
  return Tensor::of({std::ssize(tokens) / length, length}, tokens);
}

}  // namespace

Tensor join_windows(const Tensor& first, const Tensor& second) {
  Tokens tokens = first.to_vector<generate::Token>();
  append(tokens, second.values<generate::Token>());
  return Tensor::of({first.shape()[0] + second.shape()[0], first.shape()[1]}, tokens);
}

Tensor read_calibration(const Path& path, const Config& config, const Language& language, int64_t token_count) {
  const int64_t length = window_length(config);
  const auto read = holds_records(path) ? read_chats : cut_text;
  const std::vector<Tokens> documents = read(path, language, length, divide_up(token_count, length));
  return with_context(path.string(), [&] { return fill_windows(documents, config, token_count); });
}

Tensor generate_calibration(const Weights& weights, const Config& config, const Language& language,
                            int64_t token_count) {
  // After the opening of a chat, a model makes up the question too.
  std::vector<Tokens> openings = {chat_opening(language), language.tokenizer.encode_whole("The")};
  for (const Tokens& opening : openings) check_tokens(config, opening);
  std::erase_if(openings, [](const Tokens& each) { return each.empty(); });
  if (openings.empty()) fail("the tokenizer cannot begin a text; give one with {}", spelled("calibration"));
  return generate_calibration(weights, config, openings, nullptr, token_count);
}

Tensor generate_varied_text(const Weights& weights, const Config& config, const Language& language,
                            int64_t token_count) {
  const std::vector<std::string> starts = {
      "import os\n\n\nclass",        "Dear",   "#include <stdio.h>\n\n", "Problem: Solve for x.",
      "import numpy as np\n\n\ndef", "Il y a", "export function",        "I saw this film",
      "<!DOCTYPE html>\n<html",      "Die",    "public class",           "{\n  \"name\":",
      "# Installation\n\n",          "今天"};
  std::vector<Tokens> openings;
  for (const std::string& start : starts) openings.push_back(language.tokenizer.encode_whole(start));
  for (const char* request : {"Tell me a story.", "How can I sleep better?"})
    openings.push_back(language.encode({{"user", request}}, true));
  // Only a calibration with more than 2,048 such tokens gets to these.
  for (const char* start :
       {"SELECT", "#!/bin/bash\n", "    def __init__(self", "\\begin{theorem}", "Section 1. This Agreement",
        "Ingredients:", "\"Where are you going?\" she", "Abstract\n\nWe", "The patient was", "Shares of",
        "La historia de", "Q: How do I", "lol i just", "Once upon a time", "func main() {", "| Name |"})
    openings.push_back(language.tokenizer.encode_whole(start));
  std::erase_if(openings, [](const Tokens& each) { return each.empty(); });
  for (const Tokens& opening : openings) check_tokens(config, opening);
  return generate_calibration(weights, config, openings, nullptr, token_count);
}

Tensor generate_calibration(const Weights& weights, const Config& config, const std::vector<Tokens>& openings,
                            const std::shared_ptr<generate::ImageEmbeddings>& images, int64_t token_count) {
  // Many short texts are generated as one batch, as a step takes hardly longer for all of them than for one.
  constexpr int64_t kStreams = 16;
  constexpr int64_t kTokensOfText = 128;
  const int64_t length = std::min(config.context, kTokensOfText + (images ? std::ssize(openings.front()) / 2 : 0));
  const int64_t documents_needed =
      divide_up(token_count, window_length(config)) * divide_up(window_length(config), length);
  const int64_t rounds = divide_up(documents_needed, kStreams);
  const GraphMaker graphs = [&](Extent extent) { return whole_graph(config, compact_weights(weights), extent); };
  generate::Decoder decoder(
      {host_method(graphs, {.tokens = kStreams, .slots = kStreams * length, .has_streams = true}, images)},
      {.window = config.window, .streams = kStreams, .images = images});

  generate::Sampler sampler(1, 0.95, 0);
  std::vector<Tokens> documents;
  Progress progress("Writing text to calibrate on", rounds * length);
  for (int64_t round = 0; round < rounds; ++round) {
    for (int64_t i = 0; i < kStreams; ++i) documents.push_back(openings[documents.size() % openings.size()]);
    const std::span<Tokens> texts = std::span(documents).last(kStreams);
    decoder.rewind(0);
    for (int64_t position = 0; position < length; ++position, progress.step()) {
      Tokens step;
      for (const Tokens& text : texts) step.push_back(text[position]);
      decoder.feed(step, [&](const Tensor& logits) {
        for (int64_t i = 0; i < kStreams; ++i) {
          if (std::ssize(texts[i]) == position + 1)
            texts[i].push_back(sampler.draw(generate::Logits::of(logits).row(i)));
        }
      });
    }
    for (Tokens& text : texts) text.resize(length);
  }
  return fill_windows(documents, config, token_count);
}

}  // namespace hexcast::llm
