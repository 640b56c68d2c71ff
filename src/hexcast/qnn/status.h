#pragma once

#include <cstdint>
#include <string>

namespace hexcast::qnn {

/// What a status of Qualcomm's libraries usually means, and what to do. Empty for one that we do not know.
std::string explain_status(uint64_t status);

/// The same for the first known status that a runner's log reports.
std::string explain_log(std::string_view log);

/// "v2.51.0.260929181845" is release 2.51.0.
std::string release_of(std::string_view build);

/// Whether a runtime of this release is too old for a binary of that one. An empty release is unknown, and passes.
bool is_too_old(const std::string& runtime, const std::string& binary);

}  // namespace hexcast::qnn
