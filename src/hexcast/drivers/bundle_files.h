#pragma once

#include "hexcast/base/json.h"
#include "hexcast/generate/tokenizer/tokenizer.h"

namespace hexcast::drivers {

/// Reads the TASK.json that makes a folder a bundle of that task. Fails if it has a later version than `version`.
Json read_description(const Path& bundle, std::string_view task, int version);

generate::Tokenizer read_tokenizer(const Path& bundle);

}  // namespace hexcast::drivers
