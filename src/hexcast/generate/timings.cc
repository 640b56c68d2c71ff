#include "hexcast/generate/timings.h"

#include <chrono>
#include <cmath>

#include "hexcast/base/json.h"

namespace hexcast::generate {
namespace {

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
  for (const auto& [name, time] : {std::pair("model_load_start_ms", load_start_ms),
                                   {"model_load_end_ms", load_end_ms},
                                   {"inference_start_ms", start_ms},
                                   {"inference_end_ms", end_ms},
                                   {"model_execution_start_ms", start_ms},
                                   {"model_execution_end_ms", end_ms},
                                   {"prompt_eval_end_ms", prompt_end_ms},
                                   {"first_token_ms", first_token_ms},
                                   {"aggregate_sampling_time_ms", sampling_ms},
                                   {"aggregate_model_execution_time_ms", model_ms}}) {
    json[name] = std::llround(time);
  }
  json["SCALING_FACTOR_UNITS_PER_SECOND"] = 1000;
  return json.dump();
}

}  // namespace hexcast::generate
