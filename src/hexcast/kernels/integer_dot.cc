// Arm's dot product takes bytes, so a 16-bit input is split into two bytes: 256 * high + (low - 128) + 128. Highway has
// no target for this instruction with g++ 12.

#ifdef __aarch64__

#include <arm_neon.h>

#include <algorithm>
#include <array>

#include "hexcast/kernels/integer_linear.h"

#ifdef __clang__
#define HEXCAST_DOT_PRODUCT __attribute__((target("dotprod")))
#else
#define HEXCAST_DOT_PRODUCT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

namespace hexcast::kernels {
namespace {

constexpr int64_t kByteLanes = 16;
/// A product of two bytes reaches 2¹⁴, so a sum of this many products cannot overflow 32 bits.
constexpr int64_t kSafeByteDepth = 1 << 16;

int8x16_t load_bytes(const int8_t* from, int64_t remaining) {
  if (remaining >= kByteLanes) return vld1q_s8(from);
  std::array<int8_t, kByteLanes> padded = {};
  std::copy_n(from, remaining, padded.begin());
  return vld1q_s8(padded.data());
}

/// Accumulates several outputs of one row together, so that each input is split into bytes once for all of them.
HEXCAST_DOT_PRODUCT void add_outputs(const IntegerBlock& block, int64_t row, int64_t output, int64_t begin,
                                     int64_t end) {
  constexpr int kOutputs = 4;
  const int8x16_t shift = vdupq_n_s8(-128);
  int32x4_t high[kOutputs] = {};
  int32x4_t low[kOutputs] = {};
  int32x4_t shifts[kOutputs] = {};
  for (int64_t k = begin; k < end; k += kByteLanes) {
    const int8x16x2_t bytes = vld2q_s8(reinterpret_cast<const int8_t*>(block.x + row * block.x_stride + k));
    const int8x16_t signed_low = veorq_s8(bytes.val[0], shift);
#pragma GCC unroll 4
    for (int i = 0; i < kOutputs; ++i) {
      const int64_t channel = std::min(output + i, block.outputs - 1);
      const int8x16_t weights = load_bytes(block.weights + channel * block.depth + k, end - k);
      high[i] = vdotq_s32(high[i], bytes.val[1], weights);
      low[i] = vdotq_s32(low[i], signed_low, weights);
      shifts[i] = vdotq_s32(shifts[i], shift, weights);
    }
  }
  for (int i = 0; i < kOutputs; ++i) {
    block.totals[row * IntegerBlock::kOutputsAtOnce + output + i] +=
        256.0 * vaddvq_s32(high[i]) + vaddvq_s32(low[i]) - vaddvq_s32(shifts[i]);
  }
}

}  // namespace

void add_products_by_dot(const IntegerBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t output = 0; output < block.outputs; output += 4) {
      for (int64_t k = 0; k < block.depth; k += kSafeByteDepth)
        add_outputs(block, row, output, k, std::min(k + kSafeByteDepth, block.depth));
    }
  }
}

}  // namespace hexcast::kernels

#endif
