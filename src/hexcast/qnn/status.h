#pragma once

#include <cstdint>
#include <string>

namespace hexcast::qnn {

/// Explains what a QNN status code usually means, and what to do. Returns an empty string for an unknown code.
std::string explain_status(uint64_t status);

/// Explains the first known status code in a runner's log.
std::string explain_log(std::string_view log);

/// "v2.51.0.260929181845" is release 2.51.0.
std::string release_of(std::string_view build);

/// Whether the release `runtime` is too old for a binary of the release `binary`. An empty (unknown) release passes.
bool is_too_old(const std::string& runtime, const std::string& binary);

}  // namespace hexcast::qnn
