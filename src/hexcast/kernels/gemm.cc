#include "hexcast/kernels/gemm.h"

#include <algorithm>
#include <array>

#include "hexcast/base/parallel.h"
#include "hexcast/base/shape.h"
#include "hexcast/kernels/instruction_set.h"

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
// So much of a panel stays in the first-level cache while all rows of a block pass over it.
constexpr int64_t kPassDepth = 24 * 1024 / sizeof(float) / kPanelWidth;
constexpr int64_t kBlockRows = 16 * kTileRows;
// Floats in a line of the cache.
constexpr int64_t kLine = 16;

/// A stretch of the depth: `length` elements from `skip` on, of each of some segments.
struct Pass {
  std::span<const int64_t> segments;
  int64_t skip;
  int64_t length;
  const float* weights;
  bool is_first;
  bool is_last;
};

struct Block {
  const Rows& a;
  int64_t depth;
  const Epilogue& epilogue;
  float* c;
  int64_t c_stride;
  int64_t first_row;
  int64_t end_row;
  int64_t column;
  int64_t columns;
};

/// Sums that are not yet complete wait in `partial`.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const Block& block, const Pass& pass, int64_t first_row, float* partial) {
  std::array<const float*, kRows> rows;
  Vector sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    const int64_t row = std::min(first_row + r, block.end_row - 1);
    rows[r] = block.a.data + pass.skip + (block.a.starts.empty() ? row * block.depth : block.a.starts[row]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = pass.is_first ? splat(0) : hn::Load(kFloats, partial + r * kPanelWidth + v * kLanes);
    }
  }

  const float* weights = pass.weights;
  for (const int64_t segment : pass.segments) {
    for (int64_t k = segment; k < segment + pass.length; ++k, weights += kVectors * kLanes) {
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
  }

#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[r][v], kFloats, partial + r * kPanelWidth + v * kLanes);
  }
}

void store_rows(const Block& block, int64_t first_row, int64_t end_row, const float* sums) {
  const Epilogue epilogue = block.epilogue;
  for (int64_t row = first_row; row < end_row; ++row, sums += kPanelWidth) {
    for (int64_t i = 0; i < block.columns; i += kLanes) {
      const int64_t column = block.column + i;
      finish(hn::Load(kFloats, sums + i), epilogue, block.c, row * block.c_stride + column, column, block.columns - i);
    }
  }
}

/// Each row of a tile's results lies in another page, where the processor does not look ahead by itself.
HWY_INLINE void prefetch_results(const Block& block, int64_t first_row) {
  const float* results = block.epilogue.residual != nullptr ? block.epilogue.residual : block.c;
  for (int64_t row = first_row; row < std::min(first_row + kTileRows, block.end_row); ++row) {
    const float* start = results + row * block.c_stride + block.column;
    for (int64_t i = 0; i < block.columns; i += kLine) __builtin_prefetch(start + i);
    __builtin_prefetch(start + block.columns - 1);
  }
}

template <int kVectors>
void multiply_pass(const Block& block, const Pass& pass, float* partial) {
  // The weights of the next pass come from main memory. Each tile asks for its share of them ahead of time.

  const int64_t weight_count = std::ssize(pass.segments) * pass.length * kVectors * kLanes;
  const int64_t lines_per_tile = divide_up(weight_count / kLine, divide_up(block.end_row - block.first_row, kTileRows));
  const float* ahead = pass.weights + weight_count;

  for (int64_t row = block.first_row; row < block.end_row;) {
    const bool is_short = block.end_row - row < kTileRows - 1;
    float* sums = partial + (row - block.first_row) * kPanelWidth;
    if (pass.is_last) prefetch_results(block, row);
    if (is_short) {
      multiply_tile<2, kVectors>(block, pass, row, sums);
    } else {
      for (int64_t line = 0; line < lines_per_tile; ++line, ahead += kLine) __builtin_prefetch(ahead, 0, 2);
      multiply_tile<kTileRows, kVectors>(block, pass, row, sums);
    }
    const int64_t next_row = std::min(row + (is_short ? 2 : kTileRows), block.end_row);
    if (pass.is_last) store_rows(block, row, next_row, sums);
    row = next_row;
  }
}

template <int kVectors = kTileVectors>
void multiply_block(const Block& block, const float* panel) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * kLanes) return multiply_block<kVectors - 1>(block, panel);
  }
  static constexpr std::array<int64_t, 1> kWholeRow = {0};
  const std::span<const int64_t> segments = block.a.segments.empty() ? kWholeRow : block.a.segments;
  const int64_t segment_length = block.depth / std::ssize(segments);
  const int64_t pieces = std::max<int64_t>(1, divide_up(segment_length, kPassDepth));
  const int64_t piece_length = divide_up(segment_length, pieces);
  const size_t segments_per_pass = pieces > 1 ? 1 : kPassDepth / std::max<int64_t>(1, segment_length);

  HWY_ALIGN std::array<float, (kBlockRows + kTileRows) * kPanelWidth> partial;
  int64_t done = 0;
  for (size_t segment = 0; segment < segments.size(); segment += segments_per_pass) {
    const auto some = segments.subspan(segment, std::min(segments_per_pass, segments.size() - segment));
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const int64_t skip = piece * piece_length;
      const int64_t length = std::min(piece_length, segment_length - skip);
      const int64_t end = done + length * std::ssize(some);
      const Pass pass = {some, skip, length, panel + done * kVectors * kLanes, done == 0, end == block.depth};
      multiply_pass<kVectors>(block, pass, partial.data());
      done = end;
    }
  }
}

int64_t lane_count() { return kLanes; }
int64_t panel_width() { return kPanelWidth; }

void multiply(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride) {
  const int64_t blocks = divide_up(a.count, kBlockRows);
  const int64_t block_rows = divide_up(divide_up(a.count, blocks), kTileRows) * kTileRows;
  const int64_t panels = divide_up(b.columns(), kPanelWidth);
  // The larger operand should pass through the cache only once.
  const bool rows_outermost = a.count > b.columns();
  parallel_for(blocks * panels, grain_for(block_rows * b.depth()), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = (rows_outermost ? task / panels : task % blocks) * block_rows;
      const int64_t column = (rows_outermost ? task % panels : task / blocks) * kPanelWidth;
      const int64_t end_row = std::min(row + block_rows, a.count);
      const int64_t columns = std::min(kPanelWidth, b.columns() - column);
      if (row >= end_row) continue;
      multiply_block({a, b.depth(), epilogue, c, c_stride, row, end_row, column, columns}, b.panel(column));
    }
  });
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

int64_t in_whole_vectors(int64_t columns) {
  const int64_t lanes = HEXCAST_DISPATCH(lane_count)();
  return divide_up(columns, lanes) * lanes;
}

}  // namespace

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns)
    : depth_(depth), columns_(columns), data_(Bytes::allocate(depth * in_whole_vectors(columns) * sizeof(float))) {}

void PackedMatrix::pack(const float* source, int64_t depth_stride, int64_t column_stride) {
  const int64_t full_width = HEXCAST_DISPATCH(panel_width)();
  parallel_for(divide_up(columns_, full_width), grain_for(depth_ * full_width), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * full_width; first < end * full_width; first += full_width) {
      const int64_t used = std::min(full_width, columns_ - first);
      const int64_t width = in_whole_vectors(used);
      float* row = reinterpret_cast<float*>(data_.mutable_data()) + first * depth_;
      for (int64_t k = 0; k < depth_; ++k, row += width) {
        const float* from = source + k * depth_stride + first * column_stride;
        if (column_stride == 1) {
          std::copy_n(from, used, row);
        } else {
          for (int64_t column = 0; column < used; ++column) row[column] = from[column * column_stride];
        }
        std::fill(row + used, row + width, 0.0F);
      }
    }
  });
}

void gemm(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride) {
  if (a.count > 0) HEXCAST_DISPATCH(multiply)(a, b, epilogue, c, c_stride);
}

}  // namespace hexcast::kernels
#endif
