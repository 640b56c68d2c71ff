#pragma once

#include "hexcast/base/json.h"
#include "hexcast/commands/results.h"

namespace hexcast::commands {

/// The fields of `--json`, which are also those of a result in Python.
Json to_json(const Result& result, const std::vector<std::string>& warnings);

std::string error_to_json(const std::string& message);

}  // namespace hexcast::commands
