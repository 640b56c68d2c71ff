// Helpers for kernels. Highway includes a kernel's file, and so this one, once for each instruction set.

#if defined(HEXCAST_KERNELS_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEXCAST_KERNELS_VECTORS_INL_H
#undef HEXCAST_KERNELS_VECTORS_INL_H
#else
#define HEXCAST_KERNELS_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "hexcast/base/shape.h"
#include "hexcast/kernels/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// `remaining` counts the elements up to the end of the row; lanes past it read as `filler`.
HWY_INLINE Vector load(const float* from, int64_t remaining, Vector filler = splat(0)) {
  return remaining >= kLanes ? hn::LoadU(kFloats, from) : hn::LoadNOr(filler, kFloats, from, remaining);
}

HWY_INLINE void store(Vector value, float* to, int64_t remaining) {
  if (remaining >= kLanes) {
    hn::StoreU(value, kFloats, to);
  } else {
    hn::StoreN(value, kFloats, to, remaining);
  }
}

/// Rounds x * factor + shift to integers, and stores them in whole 32-bit elements.
template <class Integer>
void store_levels(const float* x, int64_t count, float factor, float shift, float* elements) {
  const hn::Rebind<Integer, Floats> narrow;
  auto* const levels = reinterpret_cast<Integer*>(elements);
  const auto levels_of = [&](Vector reals) HWY_ATTR {
    return hn::DemoteTo(narrow, hn::NearestInt(hn::MulAdd(reals, splat(factor), splat(shift))));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(levels_of(hn::LoadU(kFloats, x + i)), narrow, levels + i);
  if (i < count)
    hn::StoreN(levels_of(load(x + i, count - i)), narrow, levels + i,
               round_up(count - i, sizeof(float) / sizeof(Integer)));
}

/// Propagates NaN, as PyTorch does.
HWY_INLINE Vector clamp(Vector x, Vector min, Vector max) {
#if HWY_ARCH_X86
  // On x86, Min and Max return their second operand if either operand is NaN.
  return hn::Min(max, hn::Max(min, x));
#else
  x = hn::IfThenElse(hn::Lt(x, min), min, x);
  return hn::IfThenElse(hn::Gt(x, max), max, x);
#endif
}

HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }

/// Applies the epilogue to the sums for `y[offset...]`, which start at `column`, and stores them.
HWY_INLINE void finish(Vector sum, const Epilogue& epilogue, float* y, int64_t offset, int64_t column,
                       int64_t remaining) {
  if (epilogue.bias != nullptr) sum = hn::Add(sum, load(epilogue.bias + column, remaining));
  if (epilogue.residual != nullptr) sum = hn::Add(sum, load(epilogue.residual + offset, remaining));
  store(clamp(sum, splat(epilogue.min), splat(epilogue.max)), y + offset, remaining);
}

}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
