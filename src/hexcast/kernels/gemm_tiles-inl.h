// The inner loops of a matmul: some rows times one panel, one tile of registers at a time.

#if defined(HEXCAST_KERNELS_GEMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEXCAST_KERNELS_GEMM_TILES_INL_H
#undef HEXCAST_KERNELS_GEMM_TILES_INL_H
#else
#define HEXCAST_KERNELS_GEMM_TILES_INL_H
#endif

#include <algorithm>
#include <span>

#include "hexcast/base/shape.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/scratch.h"
#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {

// A tile of sums fills 24 of 32 vector registers, or 12 of 16.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;
// The number of floats in a cache line.
inline constexpr int64_t kLine = 16;
// A run is the steps of depth that one iteration of a tile's loop covers. The loop is unrolled because a core that two
// threads share is short of instruction slots.
inline constexpr int kRun = 4;

/// The instructions that multiply the elements and add them to a sum.
enum class Instructions : uint8_t { Floats, Pairs, VnniPairs, VnniQuads };

/// A part of the depth: `length` elements from offset `skip`, in each of the listed segments.
struct Pass {
  /// The start of each row. The last row is repeated to fill a whole tile.
  const float* const* rows;
  int64_t row_count;
  std::span<const int64_t> segments;
  int64_t skip;
  int64_t length;
  bool is_first;
  bool is_last;
  /// A packed copy of the rows, or null. Each tile's part interleaves `kTileRows` rows, one run of each at a time.
  const float* packed = nullptr;

  int64_t depth() const { return length * std::ssize(segments); }
};

/// One panel's part of a pass. The pointers for the result all start at the panel's first element in the block.
struct Strip {
  const float* weights;
  int64_t columns;
  /// Sums that are not yet complete wait here, in rows as wide as a panel.
  float* partial;
  /// Sums of integers wait here too, modulo 2³².
  int32_t* wrapped;
  Epilogue epilogue;
  Dequantization integers;
  float* c;
  int64_t c_stride;
  /// The next strip's weights may come from main memory, so the tiles prefetch them, `ahead_step` bytes at a time.
  const char* ahead;
  int64_t ahead_step;
};

/// AVX2 has no register to spare. Without the asm, g++ reorders the multiply-adds of an unrolled loop, and spills.
/// Integers travel in the bits of the float vectors, so that all instructions share the loops.
template <Instructions kUses>
HWY_INLINE void accumulate(Vector a, Vector b, Vector& sum) {
  if constexpr (kUses == Instructions::Floats) {
#if HWY_TARGET == HWY_AVX2
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
    sum = hn::MulAdd(a, b, sum);
#endif
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (kUses == Instructions::Pairs) {
    Vector products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw));
  }
  if constexpr (kUses == Instructions::VnniPairs) asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (kUses == Instructions::VnniQuads) asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
}

template <Instructions kUses, int kRows, int kVectors>
HWY_INLINE void add_products(const float* const (&rows)[kRows], int64_t k, const float* weights,
                             Vector (&sums)[kRows][kVectors]) {
  Vector b[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) b[v] = hn::Load(kFloats, weights + v * kLanes);
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const Vector a = splat(rows[r][k]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) accumulate<kUses>(a, b[v], sums[r][v]);
  }
}

template <Instructions kUses, int kRows, int kVectors>
HWY_INLINE void add_run(const float* const (&rows)[kRows], int64_t k, const float* weights,
                        Vector (&sums)[kRows][kVectors]) {
  // Only with AVX2 does `accumulate` keep an unrolled loop from spilling.
#if HWY_TARGET == HWY_AVX2
#pragma GCC unroll 4
#else
#pragma GCC unroll 1
#endif
  for (int i = 0; i < kRun; ++i) add_products<kUses>(rows, k + i, weights + i * kVectors * kLanes, sums);
}

template <Instructions kUses, int kRows, int kVectors>
HWY_INLINE void add_packed_rows(const Pass& pass, Strip& strip, int64_t first_row, Vector (&sums)[kRows][kVectors]) {
  const float* weights = strip.weights;
  const char* ahead = strip.ahead;
  const int64_t ahead_step = kRun * strip.ahead_step;
  // A tile with fewer rows still takes a whole tile's room in the packed copy, and at most one tile follows it.
  const float* run = pass.packed + round_up(first_row, kTileRows) * pass.depth();
  for (const float* const end = run + kTileRows * pass.depth(); run != end; run += kTileRows * kRun) {
    const float* rows[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) rows[r] = run + r * kRun;
    __builtin_prefetch(ahead, 0, 2);
    add_run<kUses>(rows, 0, weights, sums);
    weights += kRun * kVectors * kLanes;
    ahead += ahead_step;
  }
  strip.ahead = ahead;
}

template <Instructions kUses, int kRows, int kVectors>
HWY_INLINE void add_rows(const Pass& pass, Strip& strip, int64_t first_row, Vector (&sums)[kRows][kVectors]) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* rows[kRows];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) rows[r] = pass.rows[first_row + r];
  const float* weights = strip.weights;
  const char* ahead = strip.ahead;
  const int64_t ahead_step = strip.ahead_step;
  // With few tiles, one prefetch for each run would skip cache lines of the next weights.
  const int64_t in_runs = kRun * ahead_step <= kLine * int64_t{sizeof(float)} ? pass.length / kRun * kRun : 0;
  for (const int64_t segment : pass.segments) {
    const int64_t begin = segment + pass.skip;
    int64_t k = begin;
    for (; k < begin + in_runs; k += kRun, weights += kRun * kWidth, ahead += kRun * ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      add_run<kUses>(rows, k, weights, sums);
    }
    for (; k < begin + pass.length; ++k, weights += kWidth, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      add_products<kUses>(rows, k, weights, sums);
    }
  }
  strip.ahead = ahead;
}

/// Finishes a tile that reaches beyond the edge of the result. The bias is in the sums already.
inline HWY_NOINLINE void finish_ragged_tile(const Strip& strip, int64_t first_row, int64_t end_row) {
  Epilogue rest = strip.epilogue;
  rest.bias = nullptr;
  for (int64_t row = first_row; row < end_row; ++row) {
    for (int64_t i = 0; i < strip.columns; i += kLanes) {
      const Vector sum = hn::Load(kFloats, strip.partial + row * kPanelWidth + i);
      finish(sum, rest, strip.c, row * strip.c_stride + i, i, strip.columns - i);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void finish_tile(const Strip& strip, int64_t first_row, Vector (&sums)[kRows][kVectors]) {
  const int64_t stride = strip.c_stride;
  if (const float* residual = strip.epilogue.residual) {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      Vector& sum = sums[i / kVectors][i % kVectors];
      sum = hn::Add(sum, hn::LoadU(kFloats, residual + (first_row + i / kVectors) * stride + i % kVectors * kLanes));
    }
  }
  const Vector min = splat(strip.epilogue.min);
  const Vector max = splat(strip.epilogue.max);
  float* const c = strip.c + first_row * stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(clamp(sums[i / kVectors][i % kVectors], min, max), kFloats,
               c + i / kVectors * stride + i % kVectors * kLanes);
  }
}

/// Each row of a tile's results lies in a different page, where the hardware prefetcher does not look.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_results(const float* results, int64_t stride) {
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors * kLanes; i += kLine) __builtin_prefetch(results + r * stride + i);
  }
}

/// Loads one of a strip's vectors from an array with an entry for each column. Null stands for zeros.
HWY_INLINE Vector load_columns(const float* values, const Strip& strip, int vector) {
  return values != nullptr ? load(values + vector * kLanes, strip.columns - vector * kLanes) : splat(0);
}

/// Adds a pass's integer sums to those before it. The total is kept both in floats, and in integers that may wrap
/// around. The zero point cancels most of it, so the integers count wherever the floats show that they fit.
template <int kRows, int kVectors>
HWY_INLINE void add_to_totals(const Pass& pass, const Strip& strip, int64_t first_row,
                              Vector (&sums)[kRows][kVectors]) {
  const hn::RebindToSigned<Floats> integers;
  const Dequantization& given = strip.integers;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const auto column_sums = given.zero_point != 0
                                 ? hn::LoadN(integers, given.column_sums + v * kLanes, strip.columns - v * kLanes)
                                 : hn::Zero(integers);
    const auto wrapped_start = hn::Mul(column_sums, hn::Set(integers, -given.zero_point));
    const Vector rounded_start =
        hn::Mul(hn::ConvertTo(kFloats, column_sums), splat(static_cast<float>(-given.zero_point)));
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const int64_t at = (first_row + r) * kPanelWidth + v * kLanes;
      const auto own = hn::BitCast(integers, sums[r][v]);
      const auto wrapped = hn::Add(own, pass.is_first ? wrapped_start : hn::Load(integers, strip.wrapped + at));
      sums[r][v] =
          hn::Add(hn::ConvertTo(kFloats, own), pass.is_first ? rounded_start : hn::Load(kFloats, strip.partial + at));
      if (pass.is_last) {
        const auto fits = hn::Lt(hn::Abs(sums[r][v]), splat(0x1p30F));
        sums[r][v] = hn::IfThenElse(fits, hn::ConvertTo(kFloats, wrapped), sums[r][v]);
      } else {
        hn::Store(wrapped, integers, strip.wrapped + at);
      }
    }
  }
}

/// Turns complete totals into reals, with the bias.
template <int kRows, int kVectors>
HWY_INLINE void dequantize(const Pass& pass, const Strip& strip, int64_t first_row, Vector (&sums)[kRows][kVectors]) {
  if (strip.integers.row_scales != nullptr) {
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Vector scale = splat(strip.integers.row_scales[std::min(first_row + r, pass.row_count - 1)]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Mul(sums[r][v], scale);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vector scales = load_columns(strip.integers.scales, strip, v);
    const Vector bias = load_columns(strip.epilogue.bias, strip, v);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(sums[r][v], scales, bias);
  }
}

template <Instructions kUses, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Pass& pass, Strip& strip, int64_t first_row) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr bool kHasFloats = kUses == Instructions::Floats;
  float* const partial = strip.partial + first_row * kPanelWidth;
  Vector sums[kRows][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const Vector start = load_columns(kHasFloats && pass.is_first ? strip.epilogue.bias : nullptr, strip, v);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r)
      sums[r][v] = !kHasFloats || pass.is_first ? start : hn::Load(kFloats, partial + r * kPanelWidth + v * kLanes);
  }
  if (pass.is_last) {
    const int64_t offset = first_row * strip.c_stride;
    prefetch_results<kRows, kVectors>(strip.c + offset, strip.c_stride);
    if (strip.epilogue.residual != nullptr)
      prefetch_results<kRows, kVectors>(strip.epilogue.residual + offset, strip.c_stride);
  }

  if (pass.packed != nullptr) {
    add_packed_rows<kUses>(pass, strip, first_row, sums);
  } else {
    add_rows<kUses>(pass, strip, first_row, sums);
  }
  if constexpr (!kHasFloats) {
    add_to_totals(pass, strip, first_row, sums);
    if (pass.is_last) dequantize(pass, strip, first_row, sums);
  }

  if (pass.is_last && strip.columns == kWidth && first_row + kRows <= pass.row_count)
    return finish_tile(strip, first_row, sums);
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::Store(sums[i / kVectors][i % kVectors], kFloats, partial + i / kVectors * kPanelWidth + i % kVectors * kLanes);
  if (pass.is_last) finish_ragged_tile(strip, first_row, std::min(first_row + kRows, pass.row_count));
}

/// Returns the next tile's height when `left` rows remain. Two tiles of 4 rows are faster than one of 6 and one of 2.
inline int tile_height(int64_t left) {
  if (left == 1) return 1;
  return left <= 4 || left == 7 || left == 8 ? 4 : kTileRows;
}

/// Packs the rows so that a tile reads one stream instead of one for each row. The segments must be whole runs.
inline const float* pack_rows(const Pass& pass) {
  thread_local Scratch scratch;
  float* const packed = scratch.floats(round_up(pass.row_count, kTileRows) * pass.depth());
  float* to = packed;
  for (int64_t row = 0; row < pass.row_count; row += tile_height(pass.row_count - row)) {
    const float* rows[kTileRows];
    std::copy_n(pass.rows + row, kTileRows, rows);
    for (const int64_t segment : pass.segments) {
      const int64_t end = segment + pass.skip + pass.length;
      for (int64_t k = segment + pass.skip; k < end; k += kRun, to += kTileRows * kRun) {
#pragma GCC unroll 6
        for (int r = 0; r < kTileRows; ++r) hwy::CopyBytes<kRun * sizeof(float)>(rows[r] + k, to + r * kRun);
      }
    }
  }
  return packed;
}

template <Instructions kUses, int kVectors = kTileVectors>
void multiply_strip(const Pass& pass, Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) return multiply_strip<kUses, kVectors - 1>(pass, strip);
  }
  for (int64_t row = 0; row < pass.row_count;) {
    const int height = tile_height(pass.row_count - row);
    if (height == kTileRows) {
      multiply_tile<kUses, kTileRows, kVectors>(pass, strip, row);
    } else if (height == 4) {
      multiply_tile<kUses, 4, kVectors>(pass, strip, row);
    } else {
      multiply_tile<kUses, 1, kVectors>(pass, strip, row);
    }
    row += height;
  }
}

inline auto strip_kernel_for([[maybe_unused]] Elements elements) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (elements == Elements::Quads) return multiply_strip<Instructions::VnniQuads>;
  if (elements == Elements::Pairs && active_instruction_set() == InstructionSet::Avx512Vnni)
    return multiply_strip<Instructions::VnniPairs>;
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (elements == Elements::Pairs) return multiply_strip<Instructions::Pairs>;
#endif
  return multiply_strip<Instructions::Floats>;
}

}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
