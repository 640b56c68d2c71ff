#pragma once

#include <variant>

#include "hexcast/ir/ops/elementwise.h"
#include "hexcast/ir/ops/grid_sample.h"
#include "hexcast/ir/ops/indexing.h"
#include "hexcast/ir/ops/linear.h"
#include "hexcast/ir/ops/movement.h"
#include "hexcast/ir/ops/normalize.h"
#include "hexcast/ir/ops/reduce.h"
#include "hexcast/ir/ops/spatial.h"

namespace hexcast::ir {

/// Each alternative is a struct of attributes with four members: `name`, `flow`, the shape rule `infer`, and the
/// plain reference `evaluate`, which fills outputs that the caller has allocated. It may also have `kTraits`.
using Op = decltype(ElementwiseOps() + MovementOps() + IndexingOps() + LinearOps() + SpatialOps() + SamplingOps() +
                    ReductionOps() + NormOps())::Variant;

template <class T>
concept SpatialOp = requires(T op) { op.channels_last; };

/// Returns the permutation from [batch, channels, space...] to [batch, space..., channels].
Ints channels_last_order(int64_t rank);

/// Sets the layout of a spatial op. Returns whether the op changed, which is never so for an op that is not spatial.
bool set_channels_last(Op& op, bool channels_last);

std::string_view name_of(const Op& op);
Flow flow_of(const Op& op);
Traits traits_of(const Op& op);
inline bool is_elementwise(const Op& op) { return traits_of(op).is_elementwise; }

/// Returns the types of the outputs, without encodings. On bad inputs, fails with what the op needs and what it got.
Types infer(const Op& op, const Types& inputs);

/// Runs the op's reference evaluation on real values: neither the inputs nor the outputs are quantized.
void evaluate(const Op& op, const Tensors& inputs, Tensors& outputs);

}  // namespace hexcast::ir
