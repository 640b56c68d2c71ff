// Compares the logits of the float, quantized and compiled models. A prompt tests prefill, and two further tokens test
// decoding.

#include "hexcast/analysis/sqnr.h"

#include "hexcast/base/error.h"
#include "hexcast/generate/continuation.h"
#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast::llm {
namespace {

using generate::rows_of;
using generate::Tokens;

constexpr int64_t kFurther = 2;

double sqnr_of(const Tensor& reference, const Tensor& tested) {
  Energy energy;
  energy.add(reference.values<float>(), tested.values<float>());
  return energy.sqnr_db();
}

Tokens likeliest_after(generate::Decoder& decoder, const Tokens& prompt) {
  generate::Sampler likeliest(0, 1, 0);
  Tokens further = {likeliest.draw(decoder.feed(prompt))};
  while (std::ssize(further) < kFurther) further.push_back(likeliest.draw(decoder.feed({&further.back(), 1})));
  return further;
}

}  // namespace

void evaluate_sqnr(const Subject& subject, analysis::Report& report) {
  const Tokens prompt = subject.language.encode({{"user", subject.prompt}}, false);
  check_tokens(subject.config, prompt);
  const int64_t count = std::ssize(prompt);
  if (count < 2 || count + kFurther > subject.config.context) {
    fail("the prompt has {} in the chat format, but must have from 2 to {} to fit the context; give another with {}",
         count_of(count, "token"), subject.config.context - kFurther, spelled("prompt"));
  }
  Tokens further;
  std::vector<std::pair<std::string, Tensor>> forms;
  for (const auto& [name, graphs] : {std::pair("float", subject.floats), {"quantized", subject.quantized}}) {
    if (!graphs) continue;
    generate::Decoder decoder = host_decoder(subject.config, graphs, {.widths = {subject.prefill_tokens, 1}});
    if (further.empty()) further = likeliest_after(decoder, prompt);
    forms.emplace_back(name, logits_of(decoder, prompt, further));
  }
  if (subject.compiled) forms.emplace_back("compiled", subject.compiled(prompt, further));
  if (forms.back().second.shape() != forms.front().second.shape())
    fail("the .pte has another vocabulary than the float model");

  for (size_t a = 0; a < forms.size(); ++a) {
    for (size_t b = a + 1; b < forms.size(); ++b) {
      const auto sqnr_at = [&](int64_t first, int64_t rows) {
        return sqnr_of(rows_of(forms[a].second, first, rows), rows_of(forms[b].second, first, rows));
      };
      const auto of_prompt = analysis::OutputFigures::of_one_sample(sqnr_at(0, count));
      report.comparisons.push_back({forms[a].first, forms[b].first, 1, {of_prompt}, subject.compiled_on});
      report.figures.push_back({"decode_sqnr_db", report.comparisons.back().key(), sqnr_at(count, kFurther)});
    }
  }
  const Tensor& reference = forms.front().second;
  const Tensor& tested = forms.back().second;
  Predictions predictions;
  predictions.add(reference, tested);
  predictions.report("prompt", report);
  for (int64_t i = 0; i < count + kFurther; ++i) {
    const generate::Token token = i < count ? prompt[i] : further[i - count];
    const std::vector<std::string>& texts = subject.language.tokenizer.bytes;
    report.positions.push_back({token < std::ssize(texts) ? generate::whole_characters(texts[token]) : "",
                                sqnr_of(rows_of(reference, i, 1), rows_of(tested, i, 1))});
  }
  report.notes.push_back(
      format("SQNRs are of the logits at the prompt's {} positions, and decode_sqnr_db at {} further ones. "
             "Figures by position, and on the prompt, are of the {} model.",
             count, kFurther, forms.back().first));
  if (!subject.quantized) return;
  report.layers = subject.probe_blocks(prompt);
  report.layer_sample_count = 1;
}

}  // namespace hexcast::llm
