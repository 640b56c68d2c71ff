#include "hexcast/kernels/gemm.h"

#include <algorithm>
#include <array>

#include "hexcast/base/parallel.h"
#include "hexcast/base/shape.h"
#include "hexcast/base/strided_copy.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/pointwise.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/gemm.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/gemm_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

// This much of a panel's depth stays in a cache near the core while all rows of a block pass over it. Up to twice this
// depth still runs as one pass, because a single pass stores no partial sums.
constexpr int64_t kPassDepth = 512;
// A pass of pairs sums in 32 bits.
constexpr int64_t kMostPairs = 252;
// These limits keep a block's rows of one pass, and its partial sums, in the L2 cache.
constexpr int64_t kMostBlockRows = 12 * kTileRows;
constexpr int64_t kMostBlockSums = (kMostBlockRows + kTileRows) * 1024;

/// The part of the result that one thread computes at a time.
struct Block {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

class BlockProduct {
 public:
  BlockProduct(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, const Dequantization& integers, float* c,
               int64_t c_stride, Block block)
      : a_(a), b_(b), epilogue_(epilogue), integers_(integers), c_(c), c_stride_(c_stride), block_(block) {
    const int64_t stride = a.stride != 0 ? a.stride : b.depth();
    for (int64_t i = 0; i < block.rows + kTileRows; ++i) {
      const int64_t row = block.first_row + std::min(i, block.rows - 1);
      rows_[i] = a.data + (a.starts.empty() ? row * stride : a.starts[row]);
    }
  }

  void run() {
    static constexpr std::array<int64_t, 1> kWholeRow = {0};
    const std::span<const int64_t> segments = a_.segments.empty() ? kWholeRow : a_.segments;
    const int64_t segment_length = b_.depth() / std::ssize(segments);
    const bool has_pairs = integers_.elements == Elements::Pairs;
    const int64_t pass_depth = has_pairs ? kMostPairs : kPassDepth;
    const int64_t pieces = b_.depth() <= (has_pairs ? 1 : 2) * pass_depth ? 1 : divide_up(segment_length, pass_depth);
    const int64_t piece_length = round_up(divide_up(segment_length, pieces), kRun);
    const size_t segments_per_pass = std::max<int64_t>(1, pass_depth / std::max<int64_t>(1, segment_length));

    int64_t done = 0;
    for (size_t segment = 0; segment < segments.size(); segment += segments_per_pass) {
      const auto some = segments.subspan(segment, std::min(segments_per_pass, segments.size() - segment));
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const int64_t skip = piece * piece_length;
        const int64_t length = std::min(piece_length, segment_length - skip);
        const int64_t end = done + length * std::ssize(some);
        Pass pass = {rows_.data(), block_.rows, some, skip, length, done == 0, end == b_.depth()};
        if (length % kRun == 0 && repays_packing()) pass.packed = pack_rows(pass);
        run_pass(pass, done, end);
        done = end;
      }
    }
    epilogue_.show(c_ + block_.first_row * c_stride_ + block_.first_column, block_.columns, block_.rows, c_stride_);
  }

 private:
  /// AVX-512's tiles do four times as much with each element of a row, so there packing costs more than it saves.
  bool repays_packing() const {
    return kPanelWidth <= 16 && block_.rows >= 4 * kTileRows && block_.columns >= 8 * kPanelWidth;
  }

  const float* weights_at(int64_t column, int64_t depth) const {
    return b_.panel(column) + depth * std::min(kPanelWidth, round_up(b_.columns() - column, kLanes));
  }

  /// Runs one pass, which covers the depth from `begin` up to `end`.
  void run_pass(const Pass& pass, int64_t begin, int64_t end) const {
    thread_local Scratch scratch;
    float* partial = scratch.floats(2 * kMostBlockSums);
    const int64_t ahead_step = divide_up(kPanelWidth * sizeof(float), divide_up(block_.rows, kTileRows));
    const int64_t end_column = block_.first_column + block_.columns;
    const auto multiply_strip = strip_kernel_for(integers_.elements);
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
                     .wrapped = reinterpret_cast<int32_t*>(partial + kMostBlockSums),
                     .epilogue = epilogue,
                     .integers = integers_.from(block_.first_row, column),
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
  const Dequantization& integers_;
  float* c_;
  int64_t c_stride_;
  Block block_;
  std::array<const float*, kMostBlockRows + kTileRows> rows_;
};

int64_t lane_count() { return kLanes; }
int64_t panel_width() { return kPanelWidth; }

/// Each element is summed in the same order, however the result is cut into blocks.
void multiply(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride,
              const Dequantization& integers) {
  const int64_t tiles = divide_up(a.count, kTileRows);
  const int64_t panels = divide_up(b.columns(), kPanelWidth);
  int64_t down = divide_up(a.count, kMostBlockRows);
  int64_t across = divide_up(panels, kMostBlockSums / ((divide_up(tiles, down) + 1) * kTileRows * kPanelWidth));
  // The threads split the weights or the rows, whichever is larger. Each gets a few blocks, to balance the load.
  const bool cuts_rows = a.count * (b.depth() + b.columns()) > 2 * b.depth() * b.columns();
  constexpr int64_t kLeastSharedProducts = 1 << 17;
  const int64_t threads = a.count * b.columns() * b.depth() < kLeastSharedProducts ? 1 : available_threads();
  if (threads > 1) {
    // Each block packs its rows anew, so blocks stay wide where the rows alone give enough of them.
    const bool adds_rows = cuts_rows || down >= 4 * threads;
    int64_t& cuts = adds_rows ? down : across;
    cuts = std::min(std::max<int64_t>(divide_up(cuts, threads), 2) * threads, adds_rows ? tiles : panels);
  }
  parallel_for(down * across, threads > 1 ? 1 : down * across, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t y = cuts_rows ? index / across : index % down;
      const int64_t x = cuts_rows ? index % across : index / down;
      const int64_t row = tiles * y / down * kTileRows;
      const int64_t column = panels * x / across * kPanelWidth;
      const int64_t end_row = std::min(tiles * (y + 1) / down * kTileRows, a.count);
      const int64_t end_column = std::min(panels * (x + 1) / across * kPanelWidth, b.columns());
      BlockProduct(a, b, epilogue, integers, c, c_stride, {row, end_row - row, column, end_column - column}).run();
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
      float* panel = reinterpret_cast<float*>(data_.mutable_data()) + first * depth_;
      copy_strided({depth_, used}, sizeof(float), reinterpret_cast<const std::byte*>(source + first * column_stride),
                   {depth_stride, column_stride}, reinterpret_cast<std::byte*>(panel), {width, 1});
      for (int64_t k = 0; k < depth_ && used < width; ++k) std::fill_n(panel + k * width + used, width - used, 0.0F);
      if (factor != 1) find_binary("mul")(panel, 1, &factor, 0, depth_ * width, panel);
    }
  });
}

bool has_integer_gemm() {
  return active_instruction_set() != InstructionSet::Baseline && active_instruction_set() != InstructionSet::NeonDot;
}

void gemm(const Rows& a, const PackedMatrix& b, const Epilogue& epilogue, float* c, int64_t c_stride,
          const Dequantization& integers) {
  if (a.count > 0 && b.columns() > 0) HEXCAST_DISPATCH(multiply)(a, b, epilogue, c, c_stride, integers);
}

}  // namespace hexcast::kernels
#endif
