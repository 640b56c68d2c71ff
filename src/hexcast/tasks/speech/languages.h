#pragma once

#include <string>

namespace hexcast::tasks {

/// Returns Whisper's code for a language that is given as transformers takes it: "de", "<|de|>" or "German".
std::string language_code(const std::string& language);

}  // namespace hexcast::tasks
