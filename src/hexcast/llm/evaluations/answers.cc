// Lets the float and the quantized model write prose, chat and code, greedily and on the host engine. Their predictions
// are compared along the float model's answers.

#include <array>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/generate/answer.h"
#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast::llm {
namespace {

using generate::Tokens;

struct TextKind {
  const char* name;
  /// Whether the prompts are a user's messages. Otherwise the model continues them as plain text.
  bool is_chat;
  std::array<const char*, 3> prompts;
};

constexpr std::array<TextKind, 3> kTextKinds = {{
    {"prose",
     false,
     {"The lighthouse keeper had not seen a ship for nine days, and",
      "Glaciers form where more snow falls in winter than melts in summer. Over centuries,",
      "The city council voted on Tuesday to"}},
    {"chat",
     true,
     {"Why is the sky red at sunset?", "Write a short email that moves our meeting to Friday.",
      "I have eggs, rice and spinach. What can I cook?"}},
    {"code",
     false,
     {"def merge_sorted(left, right):\n    \"\"\"Merges two sorted lists.\"\"\"\n",
      "// Counts the words in a string.\nint count_words(const char *text) {\n",
      "async function fetchUser(id) {\n  const response ="}},
}};

class AnswerComparer {
 public:
  explicit AnswerComparer(const Subject& subject)
      : subject_(subject), floats_(generator_for(subject.floats)), quantized_(generator_for(subject.quantized)) {}

  /// Returns nothing if the prompt leaves no room in the context.
  std::optional<analysis::AnswerPair> compare(const TextKind& kind, const char* text, Predictions& predictions) {
    const generate::Language& language = subject_.language;
    const Tokens prompt =
        kind.is_chat ? language.encode({{"user", text}}, true) : language.tokenizer.encode_whole(text);
    check_tokens(subject_.config, prompt);
    constexpr int64_t kMostTokens = 48;
    const int64_t room = std::min(kMostTokens, subject_.config.context - std::ssize(prompt));
    if (prompt.empty() || room < 1) return std::nullopt;

    Tensors wanted;
    const auto keep = [&](const Tensor& row) { wanted.push_back(row.clone().reshaped({1, row.size()})); };
    const generate::Answer answer = write(floats_, prompt, {room, language.stop_tokens, nullptr, keep});
    Tokens whole = prompt;
    whole.insert(whole.end(), answer.tokens.begin(), answer.tokens.end());
    whole.resize(prompt.size() + wanted.size() - 1);
    const Tensor found = quantized_.logits_of(whole, {});
    for (int64_t i = 0; i < std::ssize(wanted); ++i)
      predictions.add(wanted[i], generate::rows_of(found, std::ssize(prompt) - 1 + i, 1));
    return {{kind.name, text, answer.text, write(quantized_, prompt, {room, language.stop_tokens}).text}};
  }

 private:
  generate::Generator generator_for(const GraphMaker& graphs) const {
    return generate::Generator(host_decoder(subject_.config, graphs, {.widths = {subject_.prefill_tokens, 1}}));
  }

  generate::Answer write(generate::Generator& model, const Tokens& prompt,
                         const generate::GenerationOptions& options) const {
    generate::Sampler likeliest(0, 1, 0);
    const auto writer = [&](const generate::Prompt& given, const generate::GenerationOptions& generation) {
      return model.write(given, likeliest, generation);
    };
    return generate::answer(writer, subject_.language.tokenizer, {prompt}, options, nullptr);
  }

  const Subject& subject_;
  generate::Generator floats_;
  generate::Generator quantized_;
};

}  // namespace

void evaluate_answers(const Subject& subject, analysis::Report& report) {
  if (!subject.quantized) fail("answers are compared on the host engine, so they need a bundle, and not a .pte alone");
  AnswerComparer comparer(subject);
  Progress progress("Comparing answers", kTextKinds.size() * kTextKinds[0].prompts.size());
  for (const TextKind& kind : kTextKinds) {
    Predictions predictions;
    const size_t earlier = report.answers.size();
    for (const char* prompt : kind.prompts) {
      if (const auto pair = comparer.compare(kind, prompt, predictions)) report.answers.push_back(*pair);
      progress.step();
    }
    if (report.answers.size() > earlier) predictions.report(kind.name, report);
  }
  if (report.answers.empty()) {
    report.notes.emplace_back("No answers were compared, as hexcast's own prompts do not fit the context.");
    return;
  }
  report.notes.emplace_back(
      "The figures for prose, chat and code are on the float model's answers to hexcast's own prompts, on the host "
      "engine.");
}

}  // namespace hexcast::llm
