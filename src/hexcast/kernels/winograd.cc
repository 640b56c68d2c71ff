// Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2015): a 6x6 patch gives a 4x4 tile through 36
// independent matmuls over the channels.

#include <array>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/convolution.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/instruction_set.h"
#include "hexcast/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "hexcast/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "hexcast/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hexcast::kernels::HWY_NAMESPACE {
namespace {

using Line = std::array<Vector, 6>;

HWY_INLINE Vector scaled_sum(float factor, Vector a, Vector b) { return hn::MulAdd(splat(factor), a, b); }

HWY_INLINE Line spread_input(const Line& d) {
  const Vector even = scaled_sum(-4, d[2], d[4]);
  const Vector odd = scaled_sum(-4, d[1], d[3]);
  const Vector outer = hn::Sub(d[4], d[2]);
  const Vector inner = hn::Sub(d[3], d[1]);
  return {scaled_sum(4, d[0], scaled_sum(-5, d[2], d[4])),
          hn::Add(even, odd),
          hn::Sub(even, odd),
          scaled_sum(2, inner, outer),
          scaled_sum(-2, inner, outer),
          scaled_sum(4, d[1], scaled_sum(-5, d[3], d[5]))};
}

HWY_INLINE Line spread_weights(Vector g0, Vector g1, Vector g2) {
  const Vector ends = hn::Add(g0, g2);
  const Vector tilted = scaled_sum(4, g2, g0);
  return {hn::Mul(g0, splat(0.25F)),
          hn::Mul(hn::Add(ends, g1), splat(-1.0F / 6)),
          hn::Mul(hn::Sub(ends, g1), splat(-1.0F / 6)),
          hn::Mul(scaled_sum(2, g1, tilted), splat(1.0F / 24)),
          hn::Mul(scaled_sum(-2, g1, tilted), splat(1.0F / 24)),
          g2};
}

HWY_INLINE std::array<Vector, 4> collect_output(const Line& m) {
  const Vector near_sum = hn::Add(m[1], m[2]);
  const Vector near_difference = hn::Sub(m[1], m[2]);
  const Vector far_sum = hn::Add(m[3], m[4]);
  const Vector far_difference = hn::Sub(m[3], m[4]);
  return {hn::Add(hn::Add(m[0], near_sum), far_sum), scaled_sum(2, far_difference, near_difference),
          scaled_sum(4, far_sum, near_sum), hn::Add(scaled_sum(8, far_difference, near_difference), m[5])};
}

HWY_INLINE Line load_line(const float* first, int64_t step, int64_t remaining) {
  Line line;
#pragma GCC unroll 6
  for (int i = 0; i < 6; ++i) line[i] = load(first + i * step, remaining);
  return line;
}

HWY_INLINE Line column_of(const std::array<Line, 6>& rows, int x) {
  return {rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]};
}

HWY_INLINE void store_column(const Line& column, int x, float* planes, int64_t plane_step, int64_t remaining) {
#pragma GCC unroll 6
  for (int y = 0; y < 6; ++y) store(column[y], planes + (y * 6 + x) * plane_step, remaining);
}

/// Transforms 9 planes of `count` weights, one for each tap, into the 36 planes of the Winograd domain.
void transform_weights(const float* taps, int64_t count, float* planes) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto at = [&](int tap) { return taps + tap * count + i; };
    std::array<Line, 3> rows;
    for (int y = 0; y < 3; ++y) {
      rows[y] =
          spread_weights(load(at(3 * y), count - i), load(at(3 * y + 1), count - i), load(at(3 * y + 2), count - i));
    }
    for (int x = 0; x < 6; ++x)
      store_column(spread_weights(rows[0][x], rows[1][x], rows[2][x]), x, planes + i, count, count - i);
  }
}

void transform_patch(const float* patch, int64_t row_step, int64_t channels, float* planes, int64_t plane_step) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t remaining = channels - channel;
    std::array<Line, 6> rows;
    for (int y = 0; y < 6; ++y) rows[y] = spread_input(load_line(patch + y * row_step + channel, channels, remaining));
    for (int x = 0; x < 6; ++x)
      store_column(spread_input(column_of(rows, x)), x, planes + channel, plane_step, remaining);
  }
}

/// Writes the `height` by `width` pixels of a tile that lie inside the image.
void transform_tile(const float* planes, int64_t plane_step, int64_t channels, Epilogue epilogue, float* y,
                    int64_t corner, int64_t row_step, int64_t height, int64_t width) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t remaining = channels - channel;
    std::array<Line, 4> rows;
    for (int x = 0; x < 6; ++x) {
      const auto column = collect_output(load_line(planes + x * plane_step + channel, 6 * plane_step, remaining));
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) rows[row][x] = column[row];
    }
    for (int64_t row = 0; row < height; ++row) {
      const std::array<Vector, 4> pixels = collect_output(rows[row]);
#pragma GCC unroll 4
      for (int x = 0; x < 4; ++x) {
        if (x < width)
          finish(pixels[x], epilogue, y, corner + row * row_step + x * channels + channel, channel, remaining);
      }
    }
  }
}

}  // namespace
}  // namespace hexcast::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hexcast::kernels {
namespace {

constexpr int64_t kPlanes = 36;

WindowShape patch_shape(WindowShape shape) {
  for (int64_t& size : shape.output_size) size = divide_up(size, 4);
  shape.kernel = {6, 6};
  shape.stride = {4, 4};
  return shape;
}

class Winograd {
 public:
  Winograd(const WindowShape& shape, const Tensor& weights)
      : patches_(patch_shape(shape)), size_(shape.output_size), inputs_(shape.channels), outputs_(weights.shape()[0]) {
    const int64_t count = inputs_ * outputs_;
    const Tensor taps = weights.transposed({2, 3, 1, 0});
    std::vector<float> planes(kPlanes * count);
    HEXCAST_DISPATCH(transform_weights)(taps.values<float>().data(), count, planes.data());
    for (int64_t plane = 0; plane < kPlanes; ++plane) {
      weights_.emplace_back(inputs_, outputs_).pack(&planes[plane * count], outputs_, 1);
    }
  }

  void operator()(const float* x, const Epilogue& epilogue, float* y) const {
    // The planes of a block stay in the L2 cache. With few tiles, there is one block, and the threads share it.
    constexpr int64_t kBlockTiles = 30;
    const float* padded = patches_.pad(x, 0);
    const int64_t tiles = std::ssize(patches_.starts());
    const int64_t block_tiles = tiles < 4 * kBlockTiles ? tiles : kBlockTiles;
    parallel_for(tiles, block_tiles,
                 [&](int64_t begin, int64_t end) { run_block(padded, epilogue, y, begin, end - begin); });
  }

 private:
  void run_block(const float* padded, const Epilogue& epilogue, float* y, int64_t first, int64_t count) const {
    // Planes that lie a power of two apart would compete for one set of the cache.
    constexpr int64_t kSkew = 16;
    const int64_t input_step = count * inputs_ + kSkew;
    const int64_t output_step = count * outputs_ + kSkew;
    thread_local Scratch scratch;
    float* const input_planes = scratch.floats(kPlanes * (input_step + output_step));
    float* const output_planes = input_planes + kPlanes * input_step;

    parallel_for(count, grain_for(kPlanes * inputs_), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const float* patch = padded + patches_.starts()[first + i];
        HEXCAST_DISPATCH(transform_patch)(patch, patches_.step(0), inputs_, input_planes + i * inputs_, input_step);
      }
    });
    parallel_for(kPlanes, 1, [&](int64_t plane, int64_t) {
      gemm({input_planes + plane * input_step, count}, weights_[plane], {}, output_planes + plane * output_step,
           outputs_);
    });
    parallel_for(count, grain_for(kPlanes * outputs_), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        write_tile(output_planes + i * outputs_, output_step, epilogue, y, first + i);
    });
  }

  void write_tile(const float* planes, int64_t plane_step, const Epilogue& epilogue, float* y, int64_t tile) const {
    const Shape& tiles = patches_.shape().output_size;
    const int64_t left = tile % tiles[1] * 4;
    const int64_t top = tile / tiles[1] % tiles[0] * 4;
    const int64_t image = tile / tiles[1] / tiles[0];
    const int64_t corner = ((image * size_[0] + top) * size_[1] + left) * outputs_;
    const int64_t height = std::min<int64_t>(4, size_[0] - top);
    const int64_t width = std::min<int64_t>(4, size_[1] - left);
    HEXCAST_DISPATCH(transform_tile)
    (planes, plane_step, outputs_, epilogue, y, corner, size_[1] * outputs_, height, width);
    epilogue.show(y + corner, width * outputs_, height, size_[1] * outputs_);
  }

  Windows patches_;
  Shape size_;
  int64_t inputs_;
  int64_t outputs_;
  std::vector<PackedMatrix> weights_;
};

}  // namespace

Product prepare_winograd(const WindowShape& shape, const Tensor& weights) { return Winograd(shape, weights); }

}  // namespace hexcast::kernels
#endif
