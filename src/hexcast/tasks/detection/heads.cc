#include "hexcast/tasks/detection/heads.h"

#include <cmath>
#include <numeric>

#include "hexcast/analysis/detections.h"
#include "hexcast/base/context.h"
#include "hexcast/base/error.h"
#include "hexcast/tasks/detection/matrix.h"

namespace hexcast::tasks {
namespace {

/// The limits are those with which Ultralytics measures mAP.
constexpr double kLeastScore = 0.001;
constexpr double kMostOverlap = 0.7;
constexpr size_t kMostObjects = 300;

bool is_yolo(HeadKind kind) { return kind == HeadKind::YoloV8 || kind == HeadKind::YoloV5; }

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
    : height_(height), width_(width) {
  if (const std::optional<HeadKind> kind = name == "auto" ? recognize_head(outputs, height, width) : head_named(name)) {
    kind_ = *kind;
    if (find_outputs(outputs)) return;
  }
  if (name == "auto")
    throw Error(format("the outputs ({}) do not tell which head the detector has", describe_outputs(outputs)),
                format("name it with {}; docs/detection.md lists the heads", spelled("detector")));
  throw Error(format("the outputs ({}) lack the shapes or the ranges of the head {}", describe_outputs(outputs), name),
              "docs/detection.md lists the heads, with their shapes and ranges");
}

bool Head::find_outputs(const Tensors& outputs) {
  if (kind_ == HeadKind::Rows) {
    const Matrix rows(outputs[0]);
    return rows.columns == 6 && rows.has_probabilities(4, 5) && rows.has_whole_numbers(5);
  }
  if (is_yolo(kind_)) {
    const Matrix rows = kind_ == HeadKind::YoloV8 ? transposed(outputs[0]) : Matrix(outputs[0]);
    class_count_ = rows.columns - (kind_ == HeadKind::YoloV8 ? 4 : 5);
    return class_count_ > 0 && rows.has_probabilities(4, rows.columns) && !rows.has_probabilities(0, 4);
  }

  const std::vector<Matrix> all(outputs.begin(), outputs.end());
  const bool is_detr = kind_ == HeadKind::Detr || kind_ == HeadKind::DetrSigmoid;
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
  class_count_ = all[scores_].columns - (kind_ == HeadKind::Detr ? 1 : 0);
  return class_count_ > 0;
}

Objects Head::decode(const Tensors& outputs) const {
  const Matrix boxes = kind_ == HeadKind::YoloV8 ? transposed(outputs.at(boxes_)) : Matrix(outputs.at(boxes_));
  const Matrix scores(outputs.at(scores_));
  const Matrix classes(outputs.at(class_count_ ? scores_ : classes_));
  Objects objects;
  for (int64_t i = 0; i < boxes.rows; ++i) {
    const Row row = boxes[i];
    const Box in_shares = from_centre(row, static_cast<double>(width_), static_cast<double>(height_));
    switch (kind_) {
      case HeadKind::Detr: objects.push_back(of_softmax(in_shares, scores[i])); break;
      case HeadKind::DetrSigmoid:
        for (int64_t each = 0; each < scores.columns; ++each)
          objects.push_back({in_shares, each, 1 / (1 + std::exp(-scores[i][each]))});
        break;
      case HeadKind::YoloV8: objects.push_back(of_best_class(from_centre(row), row.subspan(4))); break;
      case HeadKind::YoloV5: objects.push_back(of_best_class(from_centre(row), row.subspan(5), row[4])); break;
      case HeadKind::Rows: objects.push_back({from_corners(row), class_of(row[5]), row[4]}); break;
      case HeadKind::Boxes:
        objects.push_back(of_best_class(from_corners(row), scores[i]));
        if (!class_count_) objects.back().category = class_of(classes[i][0]);
        break;
    }
  }
  const bool needs_nms = is_yolo(kind_) || kind_ == HeadKind::Boxes;
  return needs_nms ? without_overlaps(std::move(objects)) : best_of(std::move(objects), kMostObjects);
}

}  // namespace hexcast::tasks
