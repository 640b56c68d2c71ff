#pragma once

#include "hexcast/base/bytes.h"

namespace hexcast::formats {

/// For a file that was given as a .pt2 and is none: says what it is, and what to do.
[[noreturn]] void fail_as_no_pt2(const Bytes& file);

}  // namespace hexcast::formats
