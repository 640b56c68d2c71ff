#pragma once

#include "hexcast/ir/builder.h"

namespace hexcast::passes {

/// Whether the op that replaces `last` may also do the work of the node that made `x`. It may not if `x` is quantized,
/// or if a recipe has put the two nodes on different units.
inline bool can_fuse(ir::Var x, const ir::Node& last) {
  return x.producer() != nullptr && x.dtype() == DType::F32 && !x.encoding() &&
         x.producer()->placement == last.placement;
}

}  // namespace hexcast::passes
