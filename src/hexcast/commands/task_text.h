#pragma once

#include "hexcast/api/embed.h"
#include "hexcast/api/speech.h"

// The results of the tasks' commands, as text.

namespace hexcast::commands {

/// One method's SQNRs against the float model.
std::string method_line(const BuildResult& method, std::string_view label);
/// Sums up the methods of a bundle. Each method's own report has the details.
std::string bundle_lines(const BuildResult& build);

std::string text_of(const EmbedBuildResult& result);
std::string text_of(const EmbedRunResult& result);
std::string text_of(const EmbedEvalResult& result);
std::string text_of(const SpeechBuildResult& result);
std::string text_of(const SpeechRunResult& result);
std::string text_of(const SpeechEvalResult& result);

}  // namespace hexcast::commands
