#pragma once

#include "hexcast/base/bytes.h"

namespace hexcast::formats {

/// Fails for a file that was given as a .pt2 but is not one. The message says what the file is, and what to do.
[[noreturn]] void fail_as_no_pt2(const Bytes& file);

}  // namespace hexcast::formats
