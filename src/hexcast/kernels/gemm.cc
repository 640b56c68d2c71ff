#include "hexcast/kernels/gemm.h"

#include <algorithm>
#include <array>

#include "hexcast/base/parallel.h"
#include "hexcast/base/shape.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/gemm.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

// A tile of sums fills 24 of 32 vector registers, or 12 of 16.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;
// So much of a panel stays near the core while all rows of a block pass over it. Up to twice as much is still one pass,
// as that needs no unfinished sums.
constexpr int64_t kPassDepth = kPanelWidth > 16 ? 96 : 512;
// A block's rows of one pass, and its unfinished sums, stay in the second-level cache.
constexpr int64_t kMostBlockRows = 12 * kTileRows;
constexpr int64_t kMostBlockSums = (kMostBlockRows + kTileRows) * 1024;
// Floats in a line of the cache.
constexpr int64_t kLine = 16;

/// The part of the result that one thread computes at a time.
struct Block {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// A stretch of the depth: `length` elements from `skip` on, of each of some segments.
struct Pass {
  /// The last one repeats up to a whole tile.
  const float* const* rows;
  int64_t row_count;
  std::span<const int64_t> segments;
  int64_t skip;
  int64_t length;
  bool is_first;
  bool is_last;
};

/// One panel's part of a pass. All that belongs to the result starts at the panel's first element in the block.
struct Strip {
  const float* weights;
  int64_t columns;
  /// Sums that are not yet complete wait here, in rows as wide as a panel.
  float* partial;
  Epilogue epilogue;
  float* c;
  int64_t c_stride;
  /// The next strip's weights may come from main memory. They are asked for bit by bit, in steps of so many bytes.
  const char* ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors>
HWY_INLINE void add_products(const float* const (&rows)[kRows], int64_t k, const float* weights,
                             Vector (&sums)[kRows][kVectors]) {
  Vector b[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) b[v] = hn::Load(kFloats, weights + v * kLanes);
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const Vector a = splat(rows[r][k]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a, b[v], sums[r][v]);
  }
}

/// For a tile that reaches beyond the result. The bias is in the sums already.
void finish_ragged_tile(const Strip& strip, int64_t first_row, int64_t end_row) {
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

/// Each row of a tile's results lies in another page, where the processor does not look ahead by itself.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_results(const float* results, int64_t stride) {
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors * kLanes; i += kLine) __builtin_prefetch(results + r * stride + i);
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Pass& pass, Strip& strip, int64_t first_row) {
  constexpr int64_t kWidth = kVectors * kLanes;
  float* const partial = strip.partial + first_row * kPanelWidth;
  const float* rows[kRows];
  Vector sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) rows[r] = pass.rows[first_row + r];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const bool has_bias = pass.is_first && strip.epilogue.bias != nullptr;
    const Vector start = has_bias ? load(strip.epilogue.bias + v * kLanes, strip.columns - v * kLanes) : splat(0);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r)
      sums[r][v] = pass.is_first ? start : hn::Load(kFloats, partial + r * kPanelWidth + v * kLanes);
  }
  if (pass.is_last) {
    const int64_t offset = first_row * strip.c_stride;
    prefetch_results<kRows, kVectors>(strip.c + offset, strip.c_stride);
    if (strip.epilogue.residual != nullptr)
      prefetch_results<kRows, kVectors>(strip.epilogue.residual + offset, strip.c_stride);
  }

  const float* weights = strip.weights;
  const char* ahead = strip.ahead;
  const int64_t ahead_step = strip.ahead_step;
  for (const int64_t segment : pass.segments) {
    const int64_t begin = segment + pass.skip;
    // Unrolled, this is slower.
    for (int64_t k = begin; k < begin + pass.length; ++k, weights += kWidth, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      add_products(rows, k, weights, sums);
    }
  }
  strip.ahead = ahead;

  if (pass.is_last && strip.columns == kWidth && first_row + kRows <= pass.row_count)
    return finish_tile(strip, first_row, sums);
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    hn::Store(sums[i / kVectors][i % kVectors], kFloats, partial + i / kVectors * kPanelWidth + i % kVectors * kLanes);
  if (pass.is_last) finish_ragged_tile(strip, first_row, std::min(first_row + kRows, pass.row_count));
}

template <int kVectors = kTileVectors>
void multiply_strip(const Pass& pass, Strip& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * kLanes) return multiply_strip<kVectors - 1>(pass, strip);
  }
  int64_t row = 0;
  // Two tiles of 4 rows are faster than one of 6 and one of 2.
  const auto left = [&] { return pass.row_count - row; };
  for (; left() > 4 && left() != 7 && left() != 8; row += kTileRows)
    multiply_tile<kTileRows, kVectors>(pass, strip, row);
  for (; left() > 1; row += 4) multiply_tile<4, kVectors>(pass, strip, row);
  if (left() == 1) multiply_tile<1, kVectors>(pass, strip, row);
}

class BlockProduct {
 public:
  BlockProduct(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride, Block block)
      : a_(a), b_(b), epilogue_(epilogue), c_(c), c_stride_(c_stride), block_(block) {
    const int64_t stride = a.stride != 0 ? a.stride : b.depth();
    for (int64_t i = 0; i < block.rows + kTileRows; ++i) {
      const int64_t row = block.first_row + std::min(i, block.rows - 1);
      rows_[i] = a.data + (a.starts.empty() ? row * stride : a.starts[row]);
    }
    // Rows that lie a multiple of 8 kB apart would compete for a few sets of the cache.
    constexpr int64_t kClashingStride = 2048;
    copies_rows_ = a.segments.size() <= 1 && (rows_[1] - rows_[0]) % kClashingStride == 0 &&
                   block.rows > 8 * kTileRows && block.columns > 4 * kPanelWidth;
  }

  void run() {
    static constexpr std::array<int64_t, 1> kWholeRow = {0};
    const std::span<const int64_t> segments = a_.segments.empty() ? kWholeRow : a_.segments;
    const int64_t segment_length = b_.depth() / std::ssize(segments);
    const int64_t pieces = b_.depth() <= 2 * kPassDepth ? 1 : divide_up(segment_length, kPassDepth);
    const int64_t piece_length = divide_up(segment_length, pieces);
    const size_t segments_per_pass = std::max<int64_t>(1, kPassDepth / std::max<int64_t>(1, segment_length));

    int64_t done = 0;
    for (size_t segment = 0; segment < segments.size(); segment += segments_per_pass) {
      const auto some = segments.subspan(segment, std::min(segments_per_pass, segments.size() - segment));
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int64_t skip = piece * piece_length;
        const int64_t length = std::min(piece_length, segment_length - skip);
        const int64_t end = done + length * std::ssize(some);
        const Pass pass = {rows_.data(), block_.rows, some, skip, length, done == 0, end == b_.depth()};
        run_pass(copies_rows_ ? with_copied_rows(pass) : pass, done, end);
        done = end;
      }
    }
    epilogue_.show(c_ + block_.first_row * c_stride_ + block_.first_column, block_.columns, block_.rows, c_stride_);
  }

 private:
  Pass with_copied_rows(Pass pass) {
    thread_local Scratch scratch;
    float* const copy = scratch.floats(kMostBlockRows * pass.length);
    for (int64_t i = 0; i < block_.rows; ++i) {
      const float* const row = rows_[i] + pass.segments[0] + pass.skip;
      std::copy_n(row, pass.length, copy + i * pass.length);
    }
    for (int64_t i = 0; i < block_.rows + kTileRows; ++i)
      copied_rows_[i] = copy + std::min(i, block_.rows - 1) * pass.length;
    pass.rows = copied_rows_.data();
    pass.skip = -pass.segments[0];
    return pass;
  }

  const float* weights_at(int64_t column, int64_t depth) const {
    return b_.panel(column) + depth * std::min(kPanelWidth, round_up(b_.columns() - column, kLanes));
  }

  /// It covers the depth from `begin` up to `end`.
  void run_pass(const Pass& pass, int64_t begin, int64_t end) const {
    thread_local Scratch scratch;
    float* partial = scratch.floats(kMostBlockSums);
    const int64_t ahead_step = divide_up(kPanelWidth * sizeof(float), divide_up(block_.rows, kTileRows));
    const int64_t end_column = block_.first_column + block_.columns;
    for (int64_t column = block_.first_column; column < end_column; column += kPanelWidth) {
      const int64_t next_column = column + kPanelWidth;
      const float* next = weights_at(block_.first_column, end);
      if (next_column < (pass.is_last ? b_.columns() : end_column))
        next = weights_at(next_column, next_column < end_column ? begin : 0);
      Epilogue epilogue = epilogue_.from_column(column);
      if (epilogue.residual != nullptr) epilogue.residual += block_.first_row * c_stride_;
      Strip strip = {.weights = weights_at(column, begin),
                     .columns = std::min(kPanelWidth, end_column - column),
                     .partial = partial,
                     .epilogue = epilogue,
                     .c = c_ + block_.first_row * c_stride_ + column,
                     .c_stride = c_stride_,
                     .ahead = reinterpret_cast<const char*>(next),
                     .ahead_step = ahead_step};
      multiply_strip(pass, strip);
      partial += (block_.rows + kTileRows) * kPanelWidth;
    }
  }

  const Rows& a_;
  const PackedMatrix& b_;
  const Epilogue& epilogue_;
  float* c_;
  int64_t c_stride_;
  Block block_;
  bool copies_rows_;
  std::array<const float*, kMostBlockRows + kTileRows> rows_;
  std::array<const float*, kMostBlockRows + kTileRows> copied_rows_;
};

int64_t lane_count() { return kLanes; }
int64_t panel_width() { return kPanelWidth; }

/// Each element is summed in one order, however the result is cut into blocks.
void multiply(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride) {
  const int64_t tiles = divide_up(a.count, kTileRows);
  const int64_t panels = divide_up(b.columns(), kPanelWidth);
  int64_t down = divide_up(a.count, kMostBlockRows);
  int64_t across = divide_up(panels, kMostBlockSums / ((divide_up(tiles, down) + 1) * kTileRows * kPanelWidth));
  // The threads share out the weights or the rows, whichever is more, and each has a few blocks to give away.
  const bool cuts_rows = a.count * (b.depth() + b.columns()) > 2 * b.depth() * b.columns();
  constexpr int64_t kLeastSharedProducts = 1 << 17;
  const int64_t threads = a.count * b.columns() * b.depth() < kLeastSharedProducts ? 1 : threads_at_hand();
  if (threads > 1) {
    int64_t& cuts = cuts_rows ? down : across;
    cuts = std::min(std::max<int64_t>(divide_up(cuts, threads), 2) * threads, cuts_rows ? tiles : panels);
  }
  parallel_for(down * across, threads > 1 ? 1 : down * across, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t y = cuts_rows ? index / across : index % down;
      const int64_t x = cuts_rows ? index % across : index / down;
      const int64_t row = tiles * y / down * kTileRows;
      const int64_t column = panels * x / across * kPanelWidth;
      const int64_t end_row = std::min(tiles * (y + 1) / down * kTileRows, a.count);
      const int64_t end_column = std::min(panels * (x + 1) / across * kPanelWidth, b.columns());
      BlockProduct(a, b, epilogue, c, c_stride, {row, end_row - row, column, end_column - column}).run();
    }
  });
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

int64_t in_whole_vectors(int64_t columns) { return round_up(columns, HEXCAST_DISPATCH(lane_count)()); }

}  // namespace

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns)
    : depth_(depth), columns_(columns), data_(Bytes::allocate(depth * in_whole_vectors(columns) * sizeof(float))) {}

void PackedMatrix::pack(const float* source, int64_t depth_stride, int64_t column_stride, float factor) {
  const int64_t full_width = HEXCAST_DISPATCH(panel_width)();
  parallel_for(divide_up(columns_, full_width), grain_for(depth_ * full_width), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * full_width; first < end * full_width; first += full_width) {
      const int64_t used = std::min(full_width, columns_ - first);
      const int64_t width = in_whole_vectors(used);
      float* row = reinterpret_cast<float*>(data_.mutable_data()) + first * depth_;
      for (int64_t k = 0; k < depth_; ++k, row += width) {
        const float* from = source + k * depth_stride + first * column_stride;
        if (column_stride == 1 && factor == 1) {
          std::copy_n(from, used, row);
        } else {
          for (int64_t column = 0; column < used; ++column) row[column] = from[column * column_stride] * factor;
        }
        std::fill(row + used, row + width, 0.0F);
      }
    }
  });
}

void gemm(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride) {
  if (a.count > 0 && b.columns() > 0) HEXCAST_DISPATCH(multiply)(a, b, epilogue, c, c_stride);
}

}  // namespace hexcast::kernels
#endif
