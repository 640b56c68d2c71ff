// Measures perplexity per token, on the host engine. Windows have the context's length and do not overlap; a last
// partial one is dropped.

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/evaluations/evaluations.h"
#include "hexcast/llm/texts.h"

namespace hexcast::llm {

void evaluate_perplexity(const Subject& subject, analysis::Report& report) {
  if (!subject.quantized) fail("perplexity runs on the host engine, so it needs a bundle, and not a .pte alone");
  const generate::Tokens tokens = subject.language.tokenizer.encode_whole(read_prose(subject.text_file));
  check_tokens(subject.config, tokens);
  const int64_t context = subject.config.context;
  const int64_t windows = std::ssize(tokens) / context;
  if (windows == 0) {
    fail("{}: has {}, but perplexity needs a whole context of {}", subject.text_file.string(),
         count_of(tokens.size(), "token"), context);
  }
  // The context is split into equal steps, as large as memory allows.
  int64_t step = std::min<int64_t>(context, 512);
  while (context % step != 0) --step;
  generate::Decoder floats = host_decoder(subject.config, subject.floats, {.widths = {step}});
  generate::Decoder quantized = host_decoder(subject.config, subject.quantized, {.widths = {step}});

  Predictions predictions;
  Progress progress("Measuring perplexity", windows);
  for (int64_t i = 0; i < windows; ++i, progress.step()) {
    floats.rewind(0);
    quantized.rewind(0);
    for (auto rest = std::span(tokens).subspan(i * context, context); !rest.empty(); rest = rest.subspan(step)) {
      floats.feed(rest.first(step), [&](const Tensor& wanted) {
        quantized.feed(rest.first(step), [&](const Tensor& found) { predictions.add(wanted, found, rest.subspan(1)); });
      });
    }
  }
  predictions.report_perplexity(report);
  predictions.report("text", report);
  report.notes.push_back(
      format("Perplexity is per token, on the host engine, over {} of {} tokens. Its rise is in percent.",
             count_of(windows, "window"), context));
}

}  // namespace hexcast::llm
