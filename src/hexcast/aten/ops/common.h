#pragma once

#include "hexcast/aten/operators.h"
#include "hexcast/ir/reference.h"

// Helpers that several families of converters share.

namespace hexcast::aten {

using namespace ir;  // NOLINT(google-build-using-namespace): converters are written in the IR's vocabulary.

/// Returns the dtype to which PyTorch promotes two tensors.
DType common_type(Var a, Var b);
/// Casts both operands to their `common_type`, and applies the function.
Var combine(const BinaryFunction& function, Var a, Var b);

/// A converter that calls `combine` on the call's two operands.
template <const BinaryFunction& kFunction>
Results binary(Call& call) {
  return combine(kFunction, call.self(), call.tensor("other"));
}

inline Var to_float(Var x) { return cast(x, DType::F32); }
Var to_bool(Var x);
Var logical_not(Var x);
inline Var is_nan(Var x) { return apply(kNotEqual, x, x); }
inline Var real_input(Call& call) { return to_float(call.self()); }
inline Var relu(Var x) { return clamp(x, 0, kInfinity); }
inline Var sigmoid(Var x) { return apply(kSigmoid, x); }
inline Var tanh(Var x) { return apply(kTanh, x); }
inline Var exp(Var x) { return apply(kExp, x); }
inline Var log(Var x) { return apply(kLog, x); }
inline Var sqrt(Var x) { return apply(kSqrt, x); }
inline Var abs(Var x) { return apply(kAbs, x); }
Var power(Var x, double exponent);
/// Returns 2 to the power of the argument "other", in the result's dtype.
Var two_to_the(Call& call);
/// log(exp(a) + exp(b)), in a form that cannot overflow.
Var log_add_exp(Var a, Var b);

/// Returns `value` where the mask is true, and `x` elsewhere.
Var fill_where(Var x, Var mask, double value);

Var softmax(Var x, int64_t axis, bool log = false);
Var vector_norm(Var x, double order, const Ints& axes);

/// Reshapes [channels] to [channels, 1...], so that it broadcasts along axis 1 of a tensor of this rank.
Var per_channel(Var values, int64_t rank);

Var diagonal(Var x, int64_t offset, int64_t first_axis, int64_t second_axis);
/// Takes the padding widths in PyTorch's order: pairs from the last axis backwards. A negative width crops.
Var pad_like_torch(Var x, const Ints& widths, std::string_view mode, double value = 0);

/// Returns a mask that is true on and below the diagonal, which `offset` shifts.
Var lower_triangle(Builder& builder, int64_t rows, int64_t columns, int64_t offset);

/// An output position along an axis is a weighted sum of input positions.
struct Tap {
  int64_t index;
  double weight;
};
using Taps = std::vector<std::vector<Tap>>;

Var resample(Var x, int64_t axis, const Taps& taps);

/// Returns the number of spatial axes in the operator's name, such as 2 for "max_pool2d_with_indices".
int64_t spatial_axes_of(const Call& call);

/// Runs `work` on x as [batch, channels, space...] with two or three spatial axes. A missing batch axis, and a height
/// axis for 1-D data, are added before and removed after.
Var as_images(Var x, int64_t spatial_axes, const std::function<Var(Var)>& work);

/// Puts `height` in front of a list for one spatial axis. Returns any other list unchanged.
Ints with_height(const Ints& values, int64_t height);

}  // namespace hexcast::aten
