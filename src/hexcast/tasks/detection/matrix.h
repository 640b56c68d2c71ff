#pragma once

#include <algorithm>
#include <cmath>

#include "hexcast/base/tensor.h"

namespace hexcast::tasks {

using Row = std::span<const double>;

/// An output without its batch axis. A vector is one column.
class Matrix {
 public:
  explicit Matrix(const Tensor& output) : values_(output.to_vector<double>()) {
    Shape shape = output.shape();
    if (shape.size() >= 2 && shape[0] == 1) shape.erase(shape.begin());
    if (shape.size() == 1) shape.push_back(1);
    if (shape.size() == 2 && !values_.empty()) std::tie(rows, columns) = std::pair(shape[0], shape[1]);
  }

  Row operator[](int64_t row) const { return Row(values_).subspan(row * columns, columns); }

  template <class Predicate>
  bool all_in(int64_t first_column, int64_t end_column, const Predicate& holds) const {
    for (int64_t row = 0; row < rows; ++row) {
      if (!std::ranges::all_of((*this)[row].subspan(first_column, end_column - first_column), holds)) return false;
    }
    return true;
  }

  bool has_probabilities(int64_t first_column, int64_t end_column) const {
    return all_in(first_column, end_column, [](double value) { return value >= 0 && value <= 1; });
  }

  bool is_zero() const { return std::ranges::count(values_, 0) == std::ssize(values_); }

  bool has_corners() const {
    for (int64_t row = 0; row < rows; ++row) {
      if ((*this)[row][2] < (*this)[row][0] || (*this)[row][3] < (*this)[row][1]) return false;
    }
    return true;
  }

  bool has_whole_numbers(int64_t column) const {
    return all_in(column, column + 1, [](double value) { return value == std::floor(value); });
  }

  /// Both are 0 if the output is no matrix.
  int64_t rows = 0;
  int64_t columns = 0;

 private:
  std::vector<double> values_;
};

/// YOLOv8 has a column for each anchor.
inline Matrix transposed(const Tensor& output) {
  const Matrix given(output);
  return given.rows == 0 ? given : Matrix(output.reshaped({given.rows, given.columns}).transposed({1, 0}));
}

}  // namespace hexcast::tasks
