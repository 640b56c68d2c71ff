#include "hexcast/generate/timings.h"

#include <chrono>
#include <cmath>

#include "hexcast/base/json.h"

namespace hexcast::generate {
namespace {

constexpr std::array<std::pair<const char*, double Timings::*>, 10> kTimes = {{
    {"model_load_start_ms", &Timings::load_start_ms},
    {"model_load_end_ms", &Timings::load_end_ms},
    {"model_execution_start_ms", &Timings::start_ms},
    {"model_execution_end_ms", &Timings::end_ms},
    // Where two keys hold the same time, `from_json` uses the later one.
    {"inference_start_ms", &Timings::start_ms},
    {"inference_end_ms", &Timings::end_ms},
    {"prompt_eval_end_ms", &Timings::prompt_end_ms},
    {"first_token_ms", &Timings::first_token_ms},
    {"aggregate_sampling_time_ms", &Timings::sampling_ms},
    {"aggregate_model_execution_time_ms", &Timings::model_ms},
}};

double rate(int64_t tokens, double milliseconds) {
  return milliseconds > 0 ? 1000 * static_cast<double>(tokens) / milliseconds : 0;
}

}  // namespace

double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::system_clock::now().time_since_epoch()).count();
}

double Timings::prefill_rate() const { return rate(prompt_tokens, prompt_end_ms - start_ms); }
double Timings::decode_rate() const { return rate(generated_tokens, end_ms - prompt_end_ms); }

std::string Timings::to_json() const {
  Json json = {{"prefill_token_per_sec", prefill_rate()},
               {"decode_token_per_sec", decode_rate()},
               {"prompt_tokens", prompt_tokens},
               {"generated_tokens", generated_tokens}};
  for (const auto& [name, time] : kTimes) json[name] = std::llround(this->*time);
  json["SCALING_FACTOR_UNITS_PER_SECOND"] = 1000;
  return json.dump();
}

Timings Timings::from_json(const std::string& text) {
  return with_json_context("the runner's PyTorchObserver line", [&] {
    const Json json = Json::parse(text);
    Timings timings = {json.at("prompt_tokens"), json.at("generated_tokens")};
    for (const auto& [name, time] : kTimes) timings.*time = json.value(name, 0.0);
    return timings;
  });
}

}  // namespace hexcast::generate
