// One form of the model answers greedily, and the others are fed its answer. So all predict from the same tokens.

#include "hexcast/api/device_decoder.h"
#include "hexcast/api/saving.h"
#include "hexcast/api/text_to_text.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/check.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/tasks/t5/t5_samples.h"

namespace hexcast::api {
namespace {

/// The build's report has the plain name.
constexpr const char* kEvalPrefix = "eval_";

generate::Writer greedy_writer(drivers::TextToText& model) {
  return [&model](const generate::Prompt& prompt, const generate::GenerationOptions& generation) {
    generate::Sampler likeliest(0, 1, 0);
    return model.write(prompt, likeliest, generation);
  };
}

class TextToTextEvaluation {
 public:
  TextToTextEvaluation(LanguageModel& model, const LlmEvalOptions& options)
      : model_(model),
        options_(options),
        language_(model.language()),
        floats_(model.text_to_text("float")),
        quantized_(model.text_to_text("host")) {}

  const analysis::Report& report() const { return report_; }

  void measure_prompt() {
    // The emulator is slow.
    constexpr int64_t kMostTokens = 16;
    const generate::Tokens prompt = tasks::encode_cut(language_.tokenizer, options_.prompt, floats_.capacity());
    if (prompt != language_.tokenizer.encode_whole(options_.prompt))
      report_.notes.push_back(format("The prompt was cut to the context of {}.", count_of(prompt.size(), "token")));
    std::optional<DeviceDecoder> on_device;
    std::optional<drivers::TextToText> emulated;
    generate::Writer writer = greedy_writer(quantized_);
    if (model_.device() != nullptr) {
      on_device.emplace(*model_.device(), model_.pte(), language_, options_.model.build.qnn);
      writer = [&](const auto& source, const auto& generation) {
        return on_device->write(source, generation, {0, 1, 0});
      };
    } else if (options_.emulate) {
      writer = greedy_writer(emulated.emplace(model_.text_to_text("emulator")));
    }
    const auto [answer, logits] = answer_with_logits(writer, prompt, kMostTokens);
    std::vector<std::pair<std::string, Tensor>> forms = {{"float", floats_.logits_of(prompt, answer)},
                                                         {"quantized", quantized_.logits_of(prompt, answer)}};
    if (on_device || emulated) {
      forms.emplace_back("compiled", logits);
      report_.files.emplace_back("compiled", model_.pte().filename().string());
    }
    add_comparisons(forms);
    llm::Predictions predictions;
    predictions.add(forms.front().second, logits);
    predictions.report("prompt", report_);
    report_.notes.push_back(
        format("SQNRs are of the logits without each row's mean, at the {} of the {} model's answer.",
               count_of(answer.size(), "token"), forms.back().first));
  }

  void measure_text() {
    const std::vector<std::string> prompts = tasks::read_prompts(options_.text);
    constexpr int64_t kMostTokens = 128;
    llm::Predictions predictions;
    size_t token_count = 0;
    size_t cut_count = 0;
    Progress progress("Answering the prompts", prompts.size());
    for (const std::string& text : prompts) {
      const generate::Tokens prompt = tasks::encode_cut(language_.tokenizer, text, floats_.capacity());
      cut_count += prompt != language_.tokenizer.encode_whole(text) ? 1 : 0;
      const auto [answer, logits] = answer_with_logits(greedy_writer(floats_), prompt, kMostTokens);
      predictions.add(logits, quantized_.logits_of(prompt, answer), answer);
      token_count += answer.size();
      progress.step();
    }
    report_.input_list = options_.text.filename().string();
    predictions.report_perplexity(report_);
    predictions.report("text", report_);
    report_.notes.push_back(format(
        "The text's figures are of the float model's answers to its {}, which have {}, on the host engine. Of the "
        "prompts, {} were cut to the context.",
        count_of(prompts.size(), "prompt"), count_of(token_count, "token"), cut_count));
  }

 private:
  std::pair<generate::Tokens, Tensor> answer_with_logits(const generate::Writer& writer, const generate::Tokens& prompt,
                                                         int64_t most_tokens) const {
    std::vector<float> rows;
    const auto keep = [&](const Tensor& row) { std::ranges::copy(row.values<float>(), std::back_inserter(rows)); };
    const generate::Tokens answer =
        writer({prompt}, {most_tokens, language_.stop_tokens, [](generate::Token) {}, keep}).tokens;
    return {answer, Tensor::of({std::ssize(answer), std::ssize(rows) / std::ssize(answer)}, rows)};
  }

  void add_comparisons(const std::vector<std::pair<std::string, Tensor>>& forms) {
    const std::string place = model_.device() != nullptr ? model_.device()->place() : qnn::kHostPlace;
    for (size_t a = 0; a < forms.size(); ++a) {
      for (size_t b = a + 1; b < forms.size(); ++b) {
        const double sqnr_db = llm::centred_sqnr_db(forms[a].second, forms[b].second);
        report_.comparisons.push_back(
            {forms[a].first, forms[b].first, 1, {analysis::OutputFigures::of_one_sample(sqnr_db)}, place});
      }
    }
  }

  LanguageModel& model_;
  const LlmEvalOptions& options_;
  generate::Language language_;
  drivers::TextToText floats_;
  drivers::TextToText quantized_;
  analysis::Report report_;
};

}  // namespace

CompareResult evaluate_text_to_text(LanguageModel& model, const LlmEvalOptions& options,
                                    const std::vector<std::string>& methods) {
  if (!options.evaluations.empty()) throw UsageError("a model with an encoder takes no evaluations of your own");
  OutputFolder::Results results;
  for (const std::string& name : kReportNames) results.names.push_back(kEvalPrefix + name);
  OutputFolder folder(options.report_folder.empty() ? model.pte().parent_path() : options.report_folder, results,
                      {model.pte(), options.text});
  TextToTextEvaluation evaluation(model, options);
  const auto is_wanted = [&](std::string_view name) {
    return std::ranges::any_of(methods, [&](const std::string& method) { return method.starts_with(name); });
  };
  if (is_wanted("answers"))
    throw UsageError("for a model with an encoder, perplexity compares the answers to the prompts in " +
                     spelled("text"));
  if (is_wanted("sqnr")) evaluation.measure_prompt();
  if (is_wanted("perplexity")) evaluation.measure_text();
  CompareResult compared = save_report(evaluation.report(), {model.pte()}, folder, kEvalPrefix);
  folder.commit();
  return compared;
}

}  // namespace hexcast::api
