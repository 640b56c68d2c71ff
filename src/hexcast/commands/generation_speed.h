#pragma once

#include "hexcast/api/llm.h"

namespace hexcast::commands {

/// How fast a model generates text, as predicted from the latencies of its methods.
struct GenerationSpeed {
  Latency first_token;
  Latency next_token;
  /// What is read before the first token, such as "a prompt of 128 tokens".
  std::string first_input;
};

/// Returns nothing unless the methods are an encoder and a decoder.
std::optional<GenerationSpeed> generation_speed(const BuildResult& build);
/// The speed in the longest context.
std::optional<GenerationSpeed> generation_speed(const LlmBuildResult& build);

std::string speed_lines(const GenerationSpeed& speed);

}  // namespace hexcast::commands
