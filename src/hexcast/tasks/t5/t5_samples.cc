#include "hexcast/tasks/t5/t5_samples.h"

#include <array>

#include "hexcast/base/progress.h"
#include "hexcast/llm/texts.h"
#include "hexcast/tasks/embed/texts.h"

namespace hexcast::tasks {
namespace {

constexpr size_t kMostPrompts = 48;
constexpr size_t kFewestPrompts = 12;

std::vector<WholeAnswer> add_answers(drivers::TextToText& floats, const generate::Language& language,
                                     const std::vector<generate::Tokens>& prompts, std::vector<SampleItem>& for_encoder,
                                     std::vector<SampleItem>& for_decoder) {
  constexpr int64_t kLongestAnswer = 64;
  constexpr size_t kStepsOfAnswer = 10;
  DecoderSteps steps(kStepsOfAnswer);
  std::vector<WholeAnswer> answers;
  generate::Sampler likeliest(0, 1, 0);
  Progress progress("Answering in floats", prompts.size());
  for (size_t i = 0; i < prompts.size(); ++i, progress.step()) {
    for_encoder.push_back(sample_of(floats.encoder_inputs(prompts[i])));
    generate::Tokens fed = floats.write({prompts[i]}, likeliest, {kLongestAnswer, language.stop_tokens}).tokens;
    fed.insert(fed.begin(), drivers::TextToText::kStartToken);
    fed.resize(floats.model().position());
    answers.push_back({for_encoder.back().tensors, fed});
    // A prompt is the text at hand that is most like a long answer.
    const generate::Tokens filling(prompts[i].begin(), i % 12 == 3 ? prompts[i].end() - 1 : prompts[i].begin());
    steps.add(floats.model(), fed, filling);
  }
  for_decoder = steps.samples();
  return answers;
}

}  // namespace

std::vector<std::string> read_prompts(const Path& file) {
  std::vector<std::string> prompts;
  if (llm::holds_records(file)) {
    llm::read_records(file, [&](const Json& record) {
      if (record.contains("text")) prompts.push_back(record["text"]);
      const Json messages = record.contains("text") ? Json::array() : record.at("messages");
      const auto is_users = [](const Json& message) { return message.at("role") == "user"; };
      if (const auto first = std::find_if(messages.begin(), messages.end(), is_users); first != messages.end())
        prompts.push_back(first->at("content"));
      return true;
    });
  } else {
    prompts = split(llm::read_prose(file), '\n');
  }
  std::erase_if(prompts, [](const std::string& prompt) { return trim(prompt).empty(); });
  if (prompts.empty()) fail("{}: has no prompt", file.string());
  return prompts;
}

std::vector<std::string> own_prompts() {
  constexpr std::array kTasks = {"translate English to German: ",
                                 "summarize: ",
                                 "",
                                 "translate English to French: ",
                                 "Is this text about nature, money or people? ",
                                 "Write a question about this text.\n",
                                 "Explain this step by step: "};
  constexpr std::array<size_t, 9> kSentenceCounts = {1, 3, 1, 8, 2, 1, 16, 2, 32};
  const std::vector<Text>& english = own_texts().front();
  std::vector<std::string> prompts;
  for (size_t i = 0; i < kMostPrompts; ++i) {
    const Text& first = english[i % english.size()];
    std::string prompt = kTasks[i % kTasks.size()];
    if (prompt.empty() && !first.query.empty()) prompt = format("question: {} context: ", first.query);
    for (size_t k = 0; k < kSentenceCounts[i % kSentenceCounts.size()]; ++k)
      prompt += english[(i + 5 * k) % english.size()].text + " ";
    prompts.push_back(i % 11 == 4 && !first.query.empty() ? first.query : prompt);
  }
  return prompts;
}

generate::Tokens encode_cut(const generate::Tokenizer& tokenizer, const std::string& prompt, int64_t capacity) {
  constexpr size_t kMostBytesOfToken = 64;
  generate::Tokens tokens = tokenizer.encode_whole(llm::start_of(prompt, kMostBytesOfToken * capacity));
  if (std::ssize(tokens) > capacity) tokens.erase(tokens.begin() + capacity - 1, tokens.end() - 1);
  return tokens;
}

EncoderDecoderSamples t5_samples(drivers::TextToText& floats, const generate::Language& language,
                                 const std::vector<std::string>& prompts) {
  if (prompts.size() < kFewestPrompts)
    fail("calibration needs {} prompts or more, one on each line, but got {}", kFewestPrompts, prompts.size());
  std::vector<generate::Tokens> calibration;
  std::vector<generate::Tokens> measured;
  for (const size_t number : evenly_spaced(prompts.size(), kMostPrompts)) {
    const bool is_held_out = (calibration.size() + measured.size()) % 4 == 1;
    (is_held_out ? measured : calibration)
        .push_back(encode_cut(language.tokenizer, prompts[number], floats.capacity()));
  }
  EncoderDecoderSamples samples;
  samples.calibrated_on =
      add_answers(floats, language, calibration, samples.encoder.calibration, samples.decoder.calibration);
  samples.held_out = add_answers(floats, language, measured, samples.encoder.measured, samples.decoder.measured);
  return samples;
}

}  // namespace hexcast::tasks
