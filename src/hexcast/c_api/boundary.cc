#include "hexcast/c_api/boundary.h"

#include "hexcast/generate/tokenizer/unicode.h"

#include <array>
#include <cstdio>

namespace hexcast::c_api {
namespace {

/// A fixed buffer can take a message even when memory has run out.
thread_local std::array<char, 2048> last_error = {};

}  // namespace

hexcast_status report(hexcast_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

std::string checked_text(const char* text, const char* name) {
  require_pointer(text, name);
  if (!generate::is_utf8(text)) throw UsageError(format("`{}` is not UTF-8", name));
  return text;
}

Handle::Handle(const hexcast_options* options) {
  const hexcast_options own = read_struct(options, hexcast_options HEXCAST_OPTIONS_INIT, "HEXCAST_OPTIONS_INIT");
  libraries_ = own.qnn_libraries != nullptr ? own.qnn_libraries : "";
  mode_ = own.performance_mode;
  on_warning_ = own.on_warning;
  user_ = own.user;
  resolve_mode(mode_, qnn::PerformanceMode::NoVote);
}

qnn::PerformanceMode Handle::resolve_mode(int32_t mode, qnn::PerformanceMode of_file) {
  if (mode < HEXCAST_MODE_OF_FILE || mode > qnn::kLastPerformanceMode)
    throw UsageError(format("the performance mode must be from -1 to {}, but is {}", qnn::kLastPerformanceMode, mode));
  return mode == HEXCAST_MODE_OF_FILE ? of_file : static_cast<qnn::PerformanceMode>(mode);
}

Context Handle::context() const {
  const auto pass_on = [this](const std::string& text) {
    if (on_warning_ != nullptr) on_warning_(text.c_str(), user_);
  };
  return {.threads = 1, .on_warning = pass_on};
}

}  // namespace hexcast::c_api

const char* hexcast_version() { return HEXCAST_VERSION; }

const char* hexcast_last_error() { return hexcast::c_api::last_error.data(); }
