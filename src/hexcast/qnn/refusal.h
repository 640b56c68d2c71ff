#pragma once

#include "hexcast/base/error.h"

namespace hexcast::qnn {

/// The NPU cannot run a node, or would compute it wrongly. The compiler then tries another form, or the CPU. Any other
/// Error in lowering is a bug in hexcast, and ends the build.
class Refusal : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Refusal(hexcast::format(pattern, std::forward<Args>(arguments)...));
}

}  // namespace hexcast::qnn
