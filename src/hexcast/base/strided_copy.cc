#include "hexcast/base/strided_copy.h"

#include <algorithm>
#include <cstring>

#include "hexcast/base/parallel.h"

namespace hexcast {
namespace {

template <int64_t kWidth>
void copy_row(const std::byte* source, int64_t source_step, std::byte* target, int64_t target_step, int64_t count) {
  if (source_step == 1 && target_step == 1) {
    std::memcpy(target, source, count * kWidth);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_step * kWidth, source + i * source_step * kWidth, kWidth);
  }
}

/// Transposes four rows of 4-byte elements, which are neighbours in the source. Each row is dense in the target.
void transpose_four_rows(const std::byte* source, int64_t source_step, std::byte* target, int64_t target_row_step,
                         int64_t count) {
  using Four = uint32_t __attribute__((vector_size(16)));
  constexpr int64_t kWidth = 4;
  int64_t done = 0;
  for (; done + 4 <= count; done += 4) {
    Four columns[4];
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) std::memcpy(&columns[i], source + (done + i) * source_step * kWidth, sizeof(Four));
    const Four upper_left = __builtin_shufflevector(columns[0], columns[1], 0, 4, 1, 5);
    const Four upper_right = __builtin_shufflevector(columns[2], columns[3], 0, 4, 1, 5);
    const Four lower_left = __builtin_shufflevector(columns[0], columns[1], 2, 6, 3, 7);
    const Four lower_right = __builtin_shufflevector(columns[2], columns[3], 2, 6, 3, 7);
    const Four rows[4] = {__builtin_shufflevector(upper_left, upper_right, 0, 1, 4, 5),
                          __builtin_shufflevector(upper_left, upper_right, 2, 3, 6, 7),
                          __builtin_shufflevector(lower_left, lower_right, 0, 1, 4, 5),
                          __builtin_shufflevector(lower_left, lower_right, 2, 3, 6, 7)};
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) std::memcpy(target + (i * target_row_step + done) * kWidth, &rows[i], sizeof(Four));
  }
  for (int64_t i = 0; i < 4 && done < count; ++i) {
    copy_row<kWidth>(source + (i + done * source_step) * kWidth, source_step,
                     target + (i * target_row_step + done) * kWidth, 1, count - done);
  }
}

template <int64_t kWidth>
void copy_elements(StridedPair walk, const std::byte* source, std::byte* target) {
  const StridedPair columns = walk.take_axis(std::ssize(walk.shape) - 1);
  // In a transpose, rows run along the axis that is dense in the source, so that a tile uses whole cache lines.
  const auto dense = std::ranges::find(walk.first, 1);
  const bool transposes = dense != walk.first.end();
  const StridedPair rows = walk.take_axis(transposes ? dense - walk.first.begin() : std::ssize(walk.shape) - 1);

  const bool has_blocks = transposes && kWidth == 4 && columns.second[0] == 1;
  constexpr int64_t kTileRows = 16;
  const int64_t tile_columns = transposes ? 64 : columns.shape[0];
  const int64_t bands = divide_up(rows.shape[0], kTileRows);
  const int64_t band_cost = std::min(kTileRows, rows.shape[0]) * columns.shape[0];
  parallel_for(element_count(walk.shape) * bands, grain_for(band_cost), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const auto [from, to] = walk.offsets(item / bands);
      const int64_t first_row = item % bands * kTileRows;
      const int64_t end_row = std::min(first_row + kTileRows, rows.shape[0]);
      for (int64_t column = 0; column < columns.shape[0]; column += tile_columns) {
        const int64_t count = std::min(tile_columns, columns.shape[0] - column);
        for (int64_t row = first_row; row < end_row;) {
          const std::byte* read = source + (from + row * rows.first[0] + column * columns.first[0]) * kWidth;
          std::byte* written = target + (to + row * rows.second[0] + column * columns.second[0]) * kWidth;
          if (has_blocks && row + 4 <= end_row) {
            transpose_four_rows(read, columns.first[0], written, rows.second[0], count);
            row += 4;
          } else {
            copy_row<kWidth>(read, columns.first[0], written, columns.second[0], count);
            ++row;
          }
        }
      }
    }
  });
}

}  // namespace

StridedPair::StridedPair(const Shape& full_shape, const Ints& first_strides, const Ints& second_strides) {
  for (size_t axis = 0; axis < full_shape.size(); ++axis) {
    const int64_t size = full_shape[axis];
    if (size == 1) continue;
    if (!shape.empty() && first.back() == first_strides[axis] * size && second.back() == second_strides[axis] * size) {
      shape.back() *= size;
      first.back() = first_strides[axis];
      second.back() = second_strides[axis];
    } else {
      shape.push_back(size);
      first.push_back(first_strides[axis]);
      second.push_back(second_strides[axis]);
    }
  }
  if (shape.empty()) {
    shape = {1};
    first = second = {0};
  }
}

StridedPair StridedPair::take_axis(int64_t axis) {
  StridedPair taken({shape[axis]}, {first[axis]}, {second[axis]});
  *this = StridedPair(with_item(shape, axis, 1), first, second);
  return taken;
}

std::pair<int64_t, int64_t> StridedPair::offsets(int64_t flat) const {
  std::pair<int64_t, int64_t> result = {0, 0};
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const int64_t index = flat % shape[axis];
    flat /= shape[axis];
    result.first += index * first[axis];
    result.second += index * second[axis];
  }
  return result;
}

void copy_strided(const Shape& shape, size_t width, const std::byte* source, const Ints& source_strides,
                  std::byte* target, const Ints& target_strides) {
  if (element_count(shape) == 0) return;
  const StridedPair walk(shape, source_strides, target_strides);
  switch (width) {
    case 1: copy_elements<1>(walk, source, target); break;
    case 2: copy_elements<2>(walk, source, target); break;
    case 4: copy_elements<4>(walk, source, target); break;
    default: copy_elements<8>(walk, source, target);
  }
}

}  // namespace hexcast
