#include "hexcast/kernels/convolution.h"

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/depthwise.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/scratch.h"
#include "hexcast/kernels/stencil.h"

namespace hexcast::kernels {
namespace {

bool suits_winograd(const WindowShape& shape, int64_t outputs, int64_t groups) {
  // Winograd's weights are four times as large, so with few tiles the kernel only waits for memory.
  constexpr int64_t kFewestTiles = 12;
  constexpr int64_t kFewestChannels = 16;
  if (shape.kernel != Ints{3, 3} || shape.stride != Ints{1, 1} || shape.dilation != Ints{1, 1}) return false;
  const int64_t tiles = shape.batch * divide_up(shape.output_size[0], 4) * divide_up(shape.output_size[1], 4);
  return groups == 1 && tiles >= kFewestTiles && std::min(shape.channels, outputs) >= kFewestChannels;
}

Product prepare_depthwise(const WindowShape& shape, const Tensor& weights) {
  const Tensor by_tap = weights.reshaped({shape.channels, element_count(shape.kernel)}).transposed({1, 0});
  return [shape, by_tap](const float* x, const Epilogue& epilogue, float* y) {
    convolve_depthwise(shape, x, by_tap.values<float>().data(), epilogue, y);
  };
}

/// Runs the convolution as a matmul in which each window is a row, read in place (implicit im2col).
Product prepare_product(const WindowShape& shape, const Tensor& weights, int64_t groups) {
  const int64_t outputs = weights.shape()[0];
  const int64_t group_inputs = shape.channels / groups;
  const int64_t group_outputs = outputs / groups;
  const int64_t taps = element_count(shape.kernel);
  const int64_t depth = taps * group_inputs;
  const Tensor by_tap = weights.reshaped({outputs, group_inputs, taps}).transposed({0, 2, 1});
  std::vector<PackedMatrix> packed;
  for (int64_t group = 0; group < groups; ++group) {
    packed.emplace_back(depth, group_outputs).pack(&by_tap.values<float>()[group * group_outputs * depth], 1, depth);
  }

  Windows windows(shape);
  const Ints segments = windows.segments(groups);
  return [=, windows = std::move(windows)](const float* x, const Epilogue& epilogue, float* y) {
    const float* padded = windows.pad(x, 0);
    parallel_for(groups, 1, [&](int64_t group, int64_t) {
      const Rows rows = {padded + group * group_inputs, std::ssize(windows.starts()), windows.starts(), segments};
      gemm(rows, packed[group], epilogue.from_column(group * group_outputs), y + group * group_outputs, outputs);
    });
  };
}

/// Lists, for each output pixel of one image, the (input pixel, tap) pairs that add to it.
std::vector<Ints> transposed_sources(const WindowShape& shape) {
  std::vector<Ints> sources(element_count(shape.output_size));
  const auto axes = std::ssize(shape.kernel);
  const Shape pairs = joined(shape.input_size, shape.kernel);
  Ints index(pairs.size(), 0);
  for (int64_t pair = 0; pair < element_count(pairs); ++pair, next_index(index, pairs)) {
    int64_t pixel = 0;
    for (int64_t axis = 0; axis < axes && pixel >= 0; ++axis) {
      const int64_t at =
          index[axis] * shape.stride[axis] + index[axes + axis] * shape.dilation[axis] - shape.padding[axis];
      pixel = at >= 0 && at < shape.output_size[axis] ? pixel * shape.output_size[axis] + at : -1;
    }
    if (pixel >= 0) sources[pixel].push_back(pair);
  }
  return sources;
}

}  // namespace

Product prepare_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups) {
  const int64_t outputs = weights.shape()[0];
  if (groups == shape.channels && groups == outputs) return prepare_depthwise(shape, weights);
  if (suits_winograd(shape, outputs, groups)) return prepare_winograd(shape, weights);
  return prepare_product(shape, weights, groups);
}

Product prepare_transposed_convolution(const WindowShape& shape, const Tensor& weights, int64_t groups) {
  // A matmul computes what each input pixel adds through each tap. Each output pixel then sums its contributions.
  const int64_t group_inputs = shape.channels / groups;
  const int64_t group_outputs = weights.shape()[1];
  const int64_t outputs = group_outputs * groups;
  const int64_t taps = element_count(shape.kernel);
  const int64_t columns = taps * group_outputs;
  const Tensor by_tap = weights.reshaped({shape.channels, group_outputs, taps}).transposed({0, 2, 1});
  std::vector<PackedMatrix> packed;
  for (int64_t group = 0; group < groups; ++group) {
    packed.emplace_back(group_inputs, columns)
        .pack(&by_tap.values<float>()[group * group_inputs * columns], columns, 1);
  }
  const int64_t pixels = element_count(shape.input_size);
  Ints starts = sequence(0, pixels);
  for (int64_t& start : starts) start *= shape.channels;

  return [=, sources = transposed_sources(shape)](const float* x, const Epilogue& epilogue, float* y) {
    thread_local Scratch scratch;
    float* const parts = scratch.floats(pixels * columns);
    for (int64_t image = 0; image < shape.batch; ++image) {
      for (int64_t group = 0; group < groups; ++group) {
        const Rows rows = {x + image * pixels * shape.channels + group * group_inputs, pixels, starts};
        gemm(rows, packed[group], {}, parts, columns);
        const Epilogue for_group = epilogue.from_column(group * group_outputs);
        parallel_for(std::ssize(sources), grain_for(columns), [&](int64_t begin, int64_t end) {
          for (int64_t pixel = begin; pixel < end; ++pixel) {
            const int64_t offset = (image * std::ssize(sources) + pixel) * outputs;
            sum_rows(parts, sources[pixel], group_outputs, for_group, y + group * group_outputs, offset);
          }
          const int64_t first = (image * std::ssize(sources) + begin) * outputs + group * group_outputs;
          epilogue.show(y + first, group_outputs, end - begin, outputs);
        });
      }
    }
  };
}

}  // namespace hexcast::kernels
