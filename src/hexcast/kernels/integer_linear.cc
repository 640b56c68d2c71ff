#include "hexcast/kernels/integer_linear.h"

#include <algorithm>
#include <array>

#include "hexcast/base/parallel.h"
#include "hexcast/base/tensor.h"

#define HEXCAST_WITH_VNNI
#include "hexcast/kernels/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/integer_linear.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::ScalableTag<int32_t> kSums;
constexpr hn::Rebind<int8_t, hn::ScalableTag<int16_t>> kBytes;
constexpr int64_t kShortLanes = hn::MaxLanes(kShorts);
/// A product reaches 2²², so a sum of 480 products fits 32 bits. Each 128-bit block of a vector is summed separately,
/// so each block may take 480 products.
constexpr int64_t kSafeDepth = 480 * kShortLanes / 8;

using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
using Sums = hn::Vec<hn::ScalableTag<int32_t>>;

/// Pins a vector in a register. On x86, g++ would otherwise load it again for each instruction that reads it.
HWY_INLINE Shorts in_register(Shorts vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

/// Adds up the lanes of each of four vectors. The first two results go to `first`, and the others to `second`.
HWY_INLINE void add_to_totals(const Sums* sums, double* first, double* second) {
  const auto add_pairs = [](auto tag, Sums a, Sums b) HWY_ATTR {
    const auto low = hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b));
    const auto high = hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b));
    return hn::Add(hn::BitCast(kSums, low), hn::BitCast(kSums, high));
  };
  const Sums in_blocks =
      add_pairs(hn::ScalableTag<int64_t>(), add_pairs(kSums, sums[0], sums[1]), add_pairs(kSums, sums[2], sums[3]));
  HWY_ALIGN int32_t lanes[kLanes];
  hn::Store(in_blocks, kSums, lanes);
  const hn::Full128<double> doubles;
  const auto add_to = [&](double* totals, const int32_t* pair) HWY_ATTR {
    auto sum = hn::LoadU(doubles, totals);
#pragma GCC unroll 4
    for (int i = 0; i < kLanes; i += 4)
      sum = hn::Add(sum, hn::PromoteTo(doubles, hn::LoadU(hn::Full64<int32_t>(), pair + i)));
    hn::StoreU(sum, doubles, totals);
  };
  add_to(first, lanes);
  add_to(second, lanes + 2);
}

template <int kRows, int kOutputs>
HWY_INLINE void add_tile(const IntegerBlock& block, int64_t row, int64_t output, int64_t begin, int64_t end) {
  constexpr int kCount = kRows * kOutputs;
  const int16_t* x = block.x + row * block.x_stride;
  std::array<const int8_t*, kOutputs> weights;
#pragma GCC unroll 4
  for (int i = 0; i < kOutputs; ++i) weights[i] = block.weights + std::min(output + i, block.outputs - 1) * block.depth;
  Sums sums[kCount];
  // Only NEON uses this second accumulator for each sum.
  Sums parts[kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) sums[i] = parts[i] = hn::Zero(kSums);

  const auto add_vector = [&](int64_t k, auto load_bytes) HWY_ATTR {
    Shorts wide[kOutputs];
#pragma GCC unroll 4
    for (int i = 0; i < kOutputs; ++i) wide[i] = hn::PromoteTo(kShorts, load_bytes(weights[i] + k));
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const Shorts levels = in_register(hn::Load(kShorts, x + r * block.x_stride + k));
#pragma GCC unroll 4
      for (int i = r * kOutputs; i < (r + 1) * kOutputs; ++i)
        sums[i] = hn::ReorderWidenMulAccumulate(kSums, levels, wide[i % kOutputs], sums[i], parts[i]);
    }
  };
  int64_t k = begin;
  for (; k + kShortLanes <= end; k += kShortLanes)
    add_vector(k, [](const int8_t* from) HWY_ATTR { return hn::LoadU(kBytes, from); });
  if (k < end) add_vector(k, [&](const int8_t* from) HWY_ATTR { return hn::LoadN(kBytes, from, end - k); });

#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) sums[i] = hn::RearrangeToOddPlusEven(sums[i], parts[i]);
  const auto total = [&](int i) {
    return block.totals + (row + i / kOutputs) * IntegerBlock::kOutputsAtOnce + output + i % kOutputs;
  };
#pragma GCC unroll 2
  for (int i = 0; i < kCount; i += 4) add_to_totals(sums + i, total(i), total(i + 2));
}

template <int kRows, int kOutputs>
void add_tiles(const IntegerBlock block) {
  const int64_t pieces = divide_up(block.depth, kSafeDepth);
  const int64_t piece_depth = divide_up(block.depth, pieces * kShortLanes) * kShortLanes;
  // The next block's weights come from main memory. Each tile prefetches its share of them.
  constexpr int64_t kLine = 64;
  const int64_t tiles = block.rows / kRows * divide_up(block.outputs, kOutputs) * pieces;
  const int64_t lines_per_tile = kRows > 1 ? divide_up(block.outputs * block.depth, tiles * kLine) : 0;
  const int8_t* ahead = block.weights + block.outputs * block.depth;
  for (int64_t row = 0; row < block.rows; row += kRows) {
    for (int64_t output = 0; output < block.outputs; output += kOutputs) {
      for (int64_t k = 0; k < block.depth; k += piece_depth) {
        for (int64_t line = 0; line < lines_per_tile; ++line, ahead += kLine) __builtin_prefetch(ahead, 0, 2);
        add_tile<kRows, kOutputs>(block, row, output, k, std::min(k + piece_depth, block.depth));
      }
    }
  }
}

void add_products(const IntegerBlock& block) {
  block.rows == 1 ? add_tiles<1, 4>(block) : add_tiles<IntegerBlock::kRowsAtOnce, 2>(block);
}

void to_levels(const float* x, int64_t count, float scale, int32_t middle, int16_t* levels) {
  const hn::Rebind<int16_t, Floats> narrow;
  const Vector reciprocal = splat(static_cast<float>(1.0 / scale));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Sums level = hn::NearestInt(hn::Mul(load(x + i, count - i), reciprocal));
    hn::StoreN(hn::DemoteTo(narrow, hn::Sub(level, hn::Set(kSums, middle))), narrow, levels + i, count - i);
  }
}

/// Dequantizes the totals and adds the bias. `totals` and `scales` must be padded to whole vectors.
void to_reals(const double* totals, const double* scales, const float* bias, int64_t count, float* y) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, hn::ScalableTag<double>> floats;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(doubles)) {
    auto real = hn::DemoteTo(floats, hn::Mul(hn::LoadU(doubles, totals + i), hn::LoadU(doubles, scales + i)));
    if (bias != nullptr) real = hn::Add(real, hn::LoadN(floats, bias + i, count - i));
    if (i + static_cast<int64_t>(hn::MaxLanes(floats)) <= count) {
      hn::StoreU(real, floats, y + i);
    } else {
      hn::StoreN(real, floats, y + i, count - i);
    }
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

constexpr int64_t kOutputsAtOnce = IntegerBlock::kOutputsAtOnce;

int64_t padded_depth(int64_t depth) {
  constexpr int64_t kMostLanes = 32;
  return round_up(depth, kMostLanes);
}

void add_block(const IntegerBlock& block) {
#ifdef __x86_64__
  if (active_instruction_set() == InstructionSet::Avx512Vnni) return N_AVX3_DL::add_products(block);
#else
  if (active_instruction_set() == InstructionSet::NeonDot) return add_products_by_dot(block);
#endif
  HEXCAST_DISPATCH(add_products)(block);
}

/// Calls `work(first, count)` for each block of outputs, on all threads.
template <class Work>
void for_blocks(const LinearWeights& weights, int64_t rows, const Work& work) {
  const int64_t blocks_per_range = grain_for(weights.depth * std::min<int64_t>(rows, 2) / 2 * kOutputsAtOnce);
  parallel_for(weights.outputs, 2 * blocks_per_range * kOutputsAtOnce, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kOutputsAtOnce)
      work(first, std::min(kOutputsAtOnce, end - first));
  });
}

}  // namespace

IntegerLinear::IntegerLinear(const LinearWeights& weights, float input_scale, int32_t lowest_level)
    : weights_(weights),
      input_scale_(input_scale),
      middle_(lowest_level - INT16_MIN),
      middle_sums_(round_up(weights.outputs, kOutputsAtOnce)),
      scales_(middle_sums_.size()) {
  const Tensor ones = Tensor::full(DType::I16, {padded_depth(weights.depth)}, 1);
  for_blocks(weights, 1, [&](int64_t first, int64_t count) {
    add_block({ones.values<int16_t>().data(), 0, 1, weights.integers + first * weights.depth, weights.depth, count,
               &middle_sums_[first]});
  });
  for (int64_t output = 0; output < weights.outputs; ++output) {
    middle_sums_[output] *= middle_;
    scales_[output] = static_cast<double>(input_scale) * weights.scales[output];
  }
}

void IntegerLinear::operator()(const float* x, int64_t rows, float* y) const {
  const int64_t depth = weights_.depth;
  const int64_t stride = padded_depth(depth);
  const int64_t padded_rows = rows == 1 ? 1 : round_up(rows, IntegerBlock::kRowsAtOnce);
  Tensor storage(DType::I16, {padded_rows, stride});
  const std::span<int16_t> levels = storage.mutable_values<int16_t>();
  parallel_for(padded_rows, grain_for(2 * depth), [&](int64_t begin, int64_t end) {
    std::ranges::fill(levels.subspan(begin * stride, (end - begin) * stride), 0);
    for (int64_t row = begin; row < std::min(end, rows); ++row)
      HEXCAST_DISPATCH(to_levels)(x + row * depth, depth, input_scale_, middle_, &levels[row * stride]);
  });

  for_blocks(weights_, rows, [&](int64_t first, int64_t count) {
    thread_local std::vector<double> totals;
    totals.resize(padded_rows * kOutputsAtOnce);
    for (int64_t row = 0; row < padded_rows; ++row)
      std::copy_n(&middle_sums_[first], kOutputsAtOnce, &totals[row * kOutputsAtOnce]);
    add_block({levels.data(), stride, padded_rows, weights_.integers + first * depth, depth, count, totals.data()});
    const float* bias = weights_.bias != nullptr ? weights_.bias + first : nullptr;
    const auto finish_row = HEXCAST_DISPATCH(to_reals);
    for (int64_t row = 0; row < rows; ++row)
      finish_row(&totals[row * kOutputsAtOnce], &scales_[first], bias, count, y + row * weights_.outputs + first);
  });
}

}  // namespace hexcast::kernels
#endif
