#include "hexcast/drivers/transcriber.h"

#include "hexcast/base/audio_samples.h"
#include "hexcast/drivers/bundle_files.h"
#include "hexcast/drivers/log_mel.h"
#include "hexcast/drivers/silence.h"

namespace hexcast::drivers {
namespace {

using generate::Token;
using generate::Tokens;

constexpr int64_t kFramesPerTimestamp = 2;

double seconds_of(int64_t frames) { return static_cast<double>(frames * kHopLength) / kSampleRate; }

/// These are the limits of Whisper's authors: a confident text outweighs the token for no speech.
bool holds_no_speech(const Transcriber::Decoded& decoded) {
  return decoded.no_speech_probability > 0.6 && decoded.mean_log_probability < -1;
}

}  // namespace

SpeechRequest settle(SpeechRequest request, const WhisperSettings& settings) {
  request.has_timestamps = request.has_timestamps || settings.has_timestamps;
  if (settings.languages.empty()) {
    if ((!request.language.empty() && request.language != "en") || request.task == "translate")
      throw UsageError("the model knows only English, so it takes no other language and does not translate");
    return {"en", "", request.has_timestamps};
  }
  if (request.language.empty()) request.language = settings.language;
  if (request.task.empty()) request.task = settings.task;
  if (request.task.empty() && !request.language.empty() && settings.tasks.contains("transcribe"))
    request.task = "transcribe";
  if (!request.language.empty() && !settings.languages.contains(request.language)) {
    std::vector<std::string> codes;
    for (const auto& [code, token] : settings.languages) codes.push_back(code);
    throw UsageError(format("the model has no language {}", request.language), "choose one of " + join(codes, " "));
  }
  if (!request.task.empty() && !settings.tasks.contains(request.task))
    throw UsageError(format("the model has no task {}", request.task));
  return request;
}

Transcriber::Transcriber(WhisperSettings settings, generate::Tokenizer tokenizer, EncoderDecoder model)
    : settings_(std::move(settings)), tokenizer_(std::move(tokenizer)), model_(std::move(model)) {
  settings_.check(model_.vocabulary());
  const Shape& shape = model_.input_shape();
  if (shape.size() != 3 || shape[0] != 1 || element_count(shape) == 0) fail("its encoder takes no log-mel features");
  if (std::ssize(tokenizer_.bytes) < settings_.end_token)
    fail("its tokenizer has {} tokens, but the model has {} for text", tokenizer_.bytes.size(), settings_.end_token);
}

Transcriber Transcriber::of_bundle(const Path& folder, const pte::Program& program, const runtime::Platform& platform) {
  const WhisperSettings settings = read_whisper_settings(folder);
  generate::Tokenizer tokenizer = read_tokenizer(folder);
  return with_context(folder.string(), [&] {
    return Transcriber(settings, std::move(tokenizer), EncoderDecoder::of_program(program, platform));
  });
}

Tensor Transcriber::features_of(std::span<const float> samples) const {
  return window_of(log_mel(samples, model_.input_shape()[1], window_frames()), 0);
}

/// As in transformers, the features of a long recording's last window are padded with zeros.
Tensor Transcriber::window_of(const Tensor& features, int64_t first) const {
  Tensor window = Tensor::full(DType::F32, model_.input_shape(), 0);
  const int64_t total = features.shape()[1];
  for (int64_t bin = 0; bin < features.shape()[0]; ++bin) {
    std::ranges::copy(features.values<float>().subspan(bin * total + first, std::min(total - first, window_frames())),
                      window.mutable_values<float>().begin() + bin * window_frames());
  }
  return window;
}

Transcriber::Decoded Transcriber::decode(const Tensor& window, SpeechRequest& request) {
  model_.encode({window});
  Decoded decoded = {{settings_.start_token}};
  std::vector<float> logits = model_.step(settings_.start_token);
  decoded.no_speech_probability = std::exp(logits[settings_.no_timestamps_token - 1] - log_sum_exp(logits));
  if (!settings_.languages.empty()) {
    const auto logit_of = [&](const auto& language) { return logits[language.second]; };
    if (request.language.empty()) request.language = std::ranges::max_element(settings_.languages, {}, logit_of)->first;
    decoded.prompt.push_back(settings_.languages.at(request.language));
  }
  if (!request.task.empty()) decoded.prompt.push_back(settings_.tasks.at(request.task));
  if (!request.has_timestamps) decoded.prompt.push_back(settings_.no_timestamps_token);
  for (const Token token : std::span(decoded.prompt).subspan(1)) logits = model_.step(token);

  const int64_t most_tokens = std::min(settings_.most_new_tokens, model_.context() - model_.position());
  double sum = 0;
  for (int64_t count = 1; count <= most_tokens; ++count) {
    apply_rules(settings_, decoded.tokens, request.has_timestamps, logits);
    const auto token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    sum += logits[token] - log_sum_exp(logits);
    decoded.mean_log_probability = sum / static_cast<double>(count);
    if (token == settings_.end_token) break;
    decoded.tokens.push_back(token);
    if (count < most_tokens) logits = model_.step(token);
  }
  return decoded;
}

std::string Transcriber::text_of(std::span<const Token> tokens) const {
  generate::Utf8Stream characters;
  std::string text;
  for (const Token token : tokens) {
    if (token < settings_.end_token) characters.add(tokenizer_.bytes[token], text);
  }
  return text + characters.finish();
}

/// Returns the number of frames that the segments cover. Text that the window's end has cut off is left to the next.
int64_t Transcriber::add_segments(const Tokens& tokens, int64_t first_frame, int64_t frame_count,
                                  Transcript& transcript) const {
  const auto is_timestamp = [&](size_t i) { return tokens[i] >= settings_.first_timestamp(); };
  const auto frame_at = [&](size_t i) { return (tokens[i] - settings_.first_timestamp()) * kFramesPerTimestamp; };
  const auto add = [&](size_t begin, size_t end) {
    const std::string text = text_of(std::span(tokens).subspan(begin, end - begin));
    transcript.text += text;
    if (trim(text).empty()) return;
    const int64_t start = is_timestamp(begin) ? frame_at(begin) : 0;
    const int64_t stop = is_timestamp(end - 1) ? frame_at(end - 1) : frame_count;
    transcript.segments.push_back({seconds_of(first_frame + std::min(start, frame_count)),
                                   seconds_of(first_frame + std::min(stop, frame_count)), std::string(trim(text))});
  };
  size_t begin = 0;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (is_timestamp(i - 1) && is_timestamp(i)) add(std::exchange(begin, i), i);
  }
  const bool ends_closed = tokens.size() >= 2 && is_timestamp(tokens.size() - 1) && !is_timestamp(tokens.size() - 2);
  if (begin > 0 && !ends_closed && frame_at(begin - 1) > 0) return frame_at(begin - 1);
  add(begin, tokens.size());
  return frame_count;
}

Transcript Transcriber::transcribe(std::span<const float> samples, const SpeechRequest& given) {
  if (!are_audio_samples(samples)) throw UsageError("a sample is NaN, or far outside the range from -1 to 1");
  SpeechRequest request = settle(given, settings_);
  const Tensor features = log_mel(samples, model_.input_shape()[1], window_frames());
  request.has_timestamps = request.has_timestamps || features.shape()[1] > window_frames();
  const int64_t total = std::min(features.shape()[1], divide_up(std::ssize(samples), kHopLength));
  Transcript transcript;
  for (int64_t first = 0; first < total;) {
    const int64_t count = std::min(total - first, window_frames());
    const std::span<const float> rest = samples.subspan(first * kHopLength);
    // A window without speech must not decide the language.
    SpeechRequest detected = request;
    std::optional<Decoded> decoded;
    if (!is_silent(rest.first(std::min(std::ssize(rest), count * kHopLength))))
      decoded = decode(window_of(features, first), detected);
    if (!decoded || holds_no_speech(*decoded)) {
      first += count;
      continue;
    }
    request = detected;
    first += add_segments(decoded->tokens, first, count, transcript);
  }
  transcript.text = std::string(trim(transcript.text));
  transcript.language = request.language;
  return transcript;
}

}  // namespace hexcast::drivers
