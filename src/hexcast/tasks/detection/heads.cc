#include "hexcast/tasks/detection/heads.h"

#include <cmath>
#include <numeric>

#include "hexcast/analysis/detections.h"
#include "hexcast/base/context.h"
#include "hexcast/base/error.h"

namespace hexcast::tasks {
namespace {

using Row = std::span<const double>;

/// The limits are those with which Ultralytics measures mAP.
constexpr double kLeastScore = 0.001;
constexpr double kMostOverlap = 0.7;
constexpr size_t kMostObjects = 300;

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
Matrix transposed(const Tensor& output) {
  const Matrix given(output);
  return given.rows == 0 ? given : Matrix(output.reshaped({given.rows, given.columns}).transposed({1, 0}));
}

/// The cells of YOLO's grids, with the strides from 8 up to this one.
int64_t cell_count(int64_t height, int64_t width, int64_t largest_stride) {
  int64_t count = 0;
  for (int64_t stride = 8; stride <= largest_stride; stride *= 2)
    count += divide_up(height, stride) * divide_up(width, stride);
  return count;
}

/// Most of DETR's queries find nothing. Its last class says so, and a head with sigmoids says so by negative logits.
std::string kind_of_detr(const Matrix& logits) {
  int64_t without_object = 0;
  int64_t negative = 0;
  for (int64_t row = 0; row < logits.rows; ++row) {
    const auto best = std::ranges::max_element(logits[row]);
    without_object += best + 1 == logits[row].end() && *best > 0 ? 1 : 0;
    negative += *best < 0 ? 1 : 0;
  }
  if (4 * without_object > logits.rows) return "detr";
  return 4 * negative > 3 * logits.rows ? "detr_sigmoid" : "";
}

/// Returns nothing where two heads could have such outputs.
std::string recognize(const Tensors& outputs, int64_t height, int64_t width) {
  const Matrix first(outputs.at(0));
  for (size_t i = 0; i < 2 && outputs.size() >= 2; ++i) {
    const Matrix scores(outputs[i]);
    const Matrix boxes(outputs[1 - i]);
    if (boxes.columns != 4 || boxes.rows != scores.rows) continue;
    if (boxes.has_probabilities(0, 4) && !scores.has_probabilities(0, scores.columns)) return kind_of_detr(scores);
    if (!boxes.has_probabilities(0, 4) && boxes.has_corners() && scores.has_probabilities(0, scores.columns))
      return "boxes";
  }
  const auto is_box = [](const Tensor& output) { return Matrix(output).columns == 4; };
  if (outputs.size() >= 3 && std::ranges::any_of(outputs, is_box)) return "boxes";
  if (const Matrix anchors = transposed(outputs[0]); anchors.columns > 4 && anchors.rows > anchors.columns)
    return "yolov8";
  // Only its three anchors for each cell tell YOLOv5 from a transposed YOLOv8, or from YOLOX.
  if (first.rows == 3 * cell_count(height, width, 32) || first.rows == 3 * cell_count(height, width, 64))
    return "yolov5";
  return first.columns == 6 && first.has_whole_numbers(5) ? "rows" : "";
}

Box from_centre(Row row, double across = 1, double down = 1) {
  return Box::around(row[0] * across, row[1] * down, row[2] * across, row[3] * down);
}

Box from_corners(Row row) { return {row[0], row[1], row[2] - row[0], row[3] - row[1]}; }

Object of_best_class(const Box& box, Row scores, double factor = 1) {
  const auto best = std::ranges::max_element(scores);
  return {box, best - scores.begin(), *best * factor};
}

Object of_softmax(const Box& box, Row logits) {
  Object object = of_best_class(box, logits.first(logits.size() - 1));
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - object.score);
  object.score = 1 / total;
  return object;
}

int64_t class_of(double value) { return std::abs(value) < INT32_MAX ? std::llround(value) : -1; }

/// A ruined model may give NaN, which no sort takes.
Objects best_of(Objects objects, size_t most) {
  std::erase_if(objects, [](const Object& object) {
    const Box& box = object.box;
    return !(object.score >= kLeastScore) || !std::isfinite(object.score + box.left + box.top + box.width + box.height);
  });
  std::ranges::stable_sort(objects, std::greater{}, &Object::score);
  if (objects.size() > most) objects.erase(objects.begin() + static_cast<ptrdiff_t>(most), objects.end());
  return objects;
}

/// Non-maximum suppression (NMS), class by class.
Objects without_overlaps(Objects candidates) {
  Objects kept;
  for (const Object& object : best_of(std::move(candidates), SIZE_MAX)) {
    const auto hides = [&](const Object& other) {
      return other.category == object.category && analysis::iou(other.box, object.box) > kMostOverlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(object);
    if (kept.size() == kMostObjects) break;
  }
  return kept;
}

std::string describe_outputs(const Tensors& outputs) {
  std::vector<std::string> shapes;
  for (const Tensor& output : outputs) shapes.push_back(describe(output.dtype(), output.shape()));
  return join(shapes, ", ");
}

}  // namespace

Head::Head(const std::string& name, const Tensors& outputs, int64_t height, int64_t width)
    : name_(name == "auto" ? recognize(outputs, height, width) : name), height_(height), width_(width) {
  if (find_outputs(outputs)) return;
  if (name == "auto")
    throw Error(format("the outputs ({}) do not tell which head the detector has", describe_outputs(outputs)),
                format("name it with {}; docs/detection.md lists the heads", spelled("detector")));
  throw Error(format("the outputs ({}) lack the shapes or the ranges of the head {}", describe_outputs(outputs), name),
              "docs/detection.md lists the heads, with their shapes and ranges");
}

bool Head::find_outputs(const Tensors& outputs) {
  if (name_.empty()) return false;
  if (name_ == "rows") {
    const Matrix rows(outputs[0]);
    return rows.columns == 6 && rows.has_probabilities(4, 5) && rows.has_whole_numbers(5);
  }
  if (name_.starts_with("yolo")) {
    const Matrix rows = name_ == "yolov8" ? transposed(outputs[0]) : Matrix(outputs[0]);
    class_count_ = rows.columns - (name_ == "yolov8" ? 4 : 5);
    return class_count_ > 0 && rows.has_probabilities(4, rows.columns) && !rows.has_probabilities(0, 4);
  }

  const std::vector<Matrix> all(outputs.begin(), outputs.end());
  const bool is_detr = name_.starts_with("detr");
  const auto first_that = [&](const auto& holds) -> size_t { return std::ranges::find_if(all, holds) - all.begin(); };
  // DETR's boxes are shares of the image, and the others are in pixels.
  boxes_ = first_that([&](const Matrix& each) {
    return each.columns == 4 && (each.has_probabilities(0, 4) == is_detr || each.is_zero());
  });
  if (boxes_ == all.size()) return false;
  const auto is_beside_boxes = [&](const Matrix& each) {
    return &each != &all[boxes_] && each.rows == all[boxes_].rows;
  };
  // Where nothing is found, the scores are whole numbers too. Then an integer dtype tells, or else the usual order.
  classes_ = all.size();
  for (size_t i = 0; i < all.size(); ++i) {
    const bool may_be = is_beside_boxes(all[i]) && all[i].columns == 1 && all[i].has_whole_numbers(0);
    if (may_be && (classes_ == all.size() || is_float(outputs[classes_].dtype()))) classes_ = i;
  }
  scores_ = first_that([&](const Matrix& each) {
    return is_beside_boxes(each) && &each != all.data() + classes_ &&
           each.has_probabilities(0, each.columns) != is_detr;
  });
  if (scores_ == all.size()) return false;
  if (classes_ < all.size() && !is_detr) return all[scores_].columns == 1;
  class_count_ = all[scores_].columns - (name_ == "detr" ? 1 : 0);
  return class_count_ > 0;
}

Objects Head::decode(const Tensors& outputs) const {
  const Matrix boxes = name_ == "yolov8" ? transposed(outputs.at(boxes_)) : Matrix(outputs.at(boxes_));
  const Matrix scores(outputs.at(scores_));
  const Matrix classes(outputs.at(class_count_ ? scores_ : classes_));
  Objects objects;
  for (int64_t i = 0; i < boxes.rows; ++i) {
    const Row row = boxes[i];
    const Box in_shares = from_centre(row, static_cast<double>(width_), static_cast<double>(height_));
    if (name_ == "detr") {
      objects.push_back(of_softmax(in_shares, scores[i]));
    } else if (name_ == "detr_sigmoid") {
      for (int64_t each = 0; each < scores.columns; ++each)
        objects.push_back({in_shares, each, 1 / (1 + std::exp(-scores[i][each]))});
    } else if (name_ == "yolov8") {
      objects.push_back(of_best_class(from_centre(row), row.subspan(4)));
    } else if (name_ == "yolov5") {
      objects.push_back(of_best_class(from_centre(row), row.subspan(5), row[4]));
    } else if (name_ == "rows") {
      objects.push_back({from_corners(row), class_of(row[5]), row[4]});
    } else {
      objects.push_back(of_best_class(from_corners(row), scores[i]));
      if (!class_count_) objects.back().category = class_of(classes[i][0]);
    }
  }
  const bool needs_nms = name_.starts_with("yolo") || name_ == "boxes";
  return needs_nms ? without_overlaps(std::move(objects)) : best_of(std::move(objects), kMostObjects);
}

}  // namespace hexcast::tasks
