#pragma once

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {

/// Repeats each key or value head for all query heads of its group, for grouped-query attention (GQA).
Var repeat_kv_heads(Var x, int64_t heads);

/// A fully masked query must give zeros. A finite mask keeps its row finite, and multiplying by `sees_any` clears it.
struct MaskedSoftmax {
  Var probabilities;
  /// False for a query that is fully masked.
  Var sees_any;
};

/// The mask is boolean, with true for a key that is seen; or else it is added to the scores.
MaskedSoftmax masked_softmax(Var scores, Var mask);

}  // namespace hexcast::aten
