#include "hexcast/drivers/whisper_rules.h"

#include "hexcast/drivers/bundle_files.h"

namespace hexcast::drivers {
namespace {

using generate::Token;
using generate::Tokens;

constexpr float kNever = -std::numeric_limits<float>::infinity();

/// Timestamps open and close each segment of text, and never go back.
void apply_timestamp_rules(const WhisperSettings& settings, const Tokens& written, std::span<float> logits) {
  const Token first = settings.first_timestamp();
  const auto is_timestamp = [&](Token token) { return token >= first; };
  const auto forbid = [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < std::min(end, std::ssize(logits)); ++token) logits[token] = kNever;
  };
  logits[settings.no_timestamps_token] = kNever;
  const bool ends_in_timestamp = !written.empty() && is_timestamp(written.back());
  const bool has_closed = ends_in_timestamp && written.size() >= 2 && !is_timestamp(written.end()[-2]);
  if (has_closed) forbid(0, settings.end_token);
  if (ends_in_timestamp && !has_closed) forbid(first, std::ssize(logits));
  if (const auto last = std::find_if(written.rbegin(), written.rend(), is_timestamp); last != written.rend())
    forbid(first, *last + (has_closed ? 0 : 1));
  if (written.empty()) {
    forbid(0, first);
    forbid(first + settings.latest_first_timestamp + 1, std::ssize(logits));
  }
  // Neighbouring timestamps share their probability, so their sum competes with the best other token.
  if (log_sum_exp(logits.subspan(first)) > std::ranges::max(logits.first(first))) forbid(0, first);
}

}  // namespace

void WhisperSettings::check(int64_t vocabulary) const {
  Tokens all = {start_token, end_token, no_timestamps_token};
  for (const Tokens* list : {&suppressed, &suppressed_at_start}) all.insert(all.end(), list->begin(), list->end());
  for (const auto* named : {&languages, &tasks}) {
    for (const auto& [name, token] : *named) all.push_back(token);
  }
  for (const Token token : all) {
    if (token < 0 || token >= vocabulary) fail("names the token {}, but the model has only {}", token, vocabulary);
  }
  if (no_timestamps_token <= end_token || first_timestamp() >= vocabulary)
    fail("its timestamp tokens must follow the end token");
  if (latest_first_timestamp < 0 || latest_first_timestamp > vocabulary || most_new_tokens < 1)
    fail("its max_initial_timestamp_index or its max_length is out of range");
  if ((!language.empty() && !languages.contains(language)) || (!task.empty() && !tasks.contains(task)))
    fail("has no token for its own language or task");
}

Json describe_settings(const WhisperSettings& settings) {
  return {{"format_version", kSpeechVersion},
          {"start_token", settings.start_token},
          {"end_token", settings.end_token},
          {"no_timestamps_token", settings.no_timestamps_token},
          {"language", settings.language},
          {"task", settings.task},
          {"timestamps", settings.has_timestamps},
          {"latest_first_timestamp", settings.latest_first_timestamp},
          {"most_new_tokens", settings.most_new_tokens},
          {"tasks", settings.tasks},
          {"languages", settings.languages},
          {"suppressed", settings.suppressed},
          {"suppressed_at_start", settings.suppressed_at_start}};
}

WhisperSettings read_whisper_settings(const Path& bundle) {
  const Json json = read_description(bundle, "speech", kSpeechVersion);
  return with_json_context((bundle / kSpeechDescription).string(), [&]() -> WhisperSettings {
    return {.start_token = json.at("start_token"),
            .end_token = json.at("end_token"),
            .no_timestamps_token = json.at("no_timestamps_token"),
            .suppressed = json.at("suppressed"),
            .suppressed_at_start = json.at("suppressed_at_start"),
            .languages = json.at("languages"),
            .tasks = json.at("tasks"),
            .language = json.at("language"),
            .task = json.at("task"),
            .has_timestamps = json.at("timestamps"),
            .latest_first_timestamp = json.at("latest_first_timestamp"),
            .most_new_tokens = json.at("most_new_tokens")};
  });
}

double log_sum_exp(std::span<const float> values) {
  const float highest = std::ranges::max(values);
  if (highest == kNever) return kNever;
  double sum = 0;
  for (const float value : values) sum += std::exp(value - highest);
  return highest + std::log(sum);
}

void apply_rules(const WhisperSettings& settings, const Tokens& written, bool has_timestamps, std::span<float> logits) {
  for (const Token token : settings.suppressed) logits[token] = kNever;
  if (written.empty()) {
    for (const Token token : settings.suppressed_at_start) logits[token] = kNever;
  }
  if (has_timestamps) apply_timestamp_rules(settings, written, logits);
}

}  // namespace hexcast::drivers
