#pragma once

#include "hexcast/base/error.h"
#include "hexcast/ir/type.h"

// Checks that the shape rules of all op families share. The caller prefixes each message with the op and its inputs.

namespace hexcast::ir {

inline void require(bool holds, std::string_view what) {
  if (!holds) fail("needs {}", what);
}

inline void require_inputs(const Types& inputs, size_t fewest, size_t most) {
  if (inputs.size() < fewest || inputs.size() > most) fail("cannot take {}", count_of(inputs.size(), "input"));
}

inline void require_floats(const Types& inputs) {
  for (const Type& input : inputs) require(input.dtype == DType::F32, "float inputs");
}

inline void require_axis(const Type& type, int64_t axis) {
  if (axis < 0 || axis >= type.rank()) fail("has no axis {}", axis);
}

inline void require_each(const Ints& items, int64_t count, int64_t least, std::string_view what) {
  const bool large_enough = std::ranges::all_of(items, [&](int64_t item) { return item >= least; });
  if (std::ssize(items) != count || !large_enough) {
    fail("needs {} {} of at least {}, but got {}", count, what, least, hexcast::to_string(items));
  }
}

}  // namespace hexcast::ir
