// An evaluation that the library's caller wrote.

#include "hexcast/base/error.h"
#include "hexcast/generate/conversation.h"
#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast::llm {
namespace {

class HostPreview : public Preview {
 public:
  HostPreview(const Subject& subject, const GraphMaker& graphs)
      : subject_(subject), generator_(host_decoder(subject.config, graphs, {.widths = {subject.prefill_tokens, 1}})) {}

  generate::Tokens encode(const std::string& text) const override {
    return subject_.language.tokenizer.encode_whole(text);
  }

  Tensor logits(const generate::Tokens& tokens) override {
    if (tokens.empty()) fail("logits need at least one token");
    check_tokens(subject_.config, tokens);
    return generator_.logits_of(tokens, {});
  }

  std::string answer(const std::string& prompt, int64_t most_new_tokens) override {
    const generate::Tokens tokens = subject_.language.encode({{"user", prompt}}, true);
    check_tokens(subject_.config, tokens);
    generate::Sampler likeliest(0, 1, 0);
    const auto write = [&](const generate::Prompt& start, const generate::GenerationOptions& generation) {
      return generator_.write(start, likeliest, generation);
    };
    const int64_t count = std::ssize(tokens);
    const int64_t capacity = subject_.config.context;
    const int64_t most = std::min(most_new_tokens, capacity - count);
    generate::check_fit(count, count + most, capacity);
    return generate::answer(write, subject_.language.tokenizer, {tokens}, {most, subject_.language.stop_tokens},
                            nullptr)
        .text;
  }

 private:
  const Subject& subject_;
  generate::Generator generator_;
};

}  // namespace

void evaluate_own(const OwnEvaluation& evaluation, const Subject& subject, analysis::Report& report) {
  for (const auto& [form, graphs] : {std::pair("float", subject.floats), {"quantized", subject.quantized}}) {
    if (!graphs) continue;
    HostPreview model(subject, graphs);
    report.figures.push_back({"evaluations", format("{}.{}", evaluation.name, form), evaluation.score(model)});
  }
}

}  // namespace hexcast::llm
