#include "hexcast/commands/generation_speed.h"

#include "hexcast/commands/report_text.h"
#include "hexcast/drivers/encoder_decoder.h"
#include "hexcast/generate/compiled_decoder.h"

namespace hexcast::commands {
namespace {

Latency plus_calls(const Latency& before, const Latency& call, int64_t count) {
  const auto times = static_cast<double>(count);
  return {before.predicted + times * call.predicted, before.low + times * call.low, before.high + times * call.high,
          call.note};
}

}  // namespace

std::optional<GenerationSpeed> generation_speed(const BuildResult& build) {
  const auto encoder = std::ranges::find(build.methods, drivers::kEncoderMethod, &BuildResult::method);
  const auto decoder = std::ranges::find(build.methods, drivers::kDecoderMethod, &BuildResult::method);
  if (encoder == build.methods.end() || decoder == build.methods.end()) return std::nullopt;
  const Latency& step = decoder->compiled.latency.value();
  return {{plus_calls(encoder->compiled.latency.value(), step, 1), step, "one call of the encoder"}};
}

std::optional<GenerationSpeed> generation_speed(const LlmBuildResult& build) {
  constexpr int64_t kPromptTokens = 128;
  if (!build.latencies.contains(generate::kDecodeMethod)) return std::nullopt;
  const Latency& step = build.latencies.at(generate::kDecodeMethod);
  const int64_t tokens = std::min(kPromptTokens, build.context);
  const Latency first = build.prefill_tokens > 0 ? plus_calls({}, build.latencies.at(generate::kPrefillMethod),
                                                              divide_up(tokens, build.prefill_tokens))
                                                 : plus_calls({}, step, tokens);
  return {{first, step, format("a prompt of {} tokens", tokens)}};
}

std::string speed_lines(const GenerationSpeed& speed) {
  const Latency& step = speed.next_token;
  return line("Speed", format("{:.0f} tokens a second, likely {:.0f} to {:.0f} ({})", 1000 / step.predicted,
                              1000 / step.high, 1000 / step.low, step.note)) +
         line("", format("the first token after {}, for {}", analysis::describe(speed.first_token), speed.first_input));
}

}  // namespace hexcast::commands
