#include "hexcast/tasks/detection/head_kind.h"

#include <array>

#include "hexcast/tasks/detection/matrix.h"

namespace hexcast::tasks {
namespace {

/// In the order of HeadKind.
constexpr std::array<std::string_view, 6> kNames = {"detr", "detr_sigmoid", "yolov8", "yolov5", "rows", "boxes"};

/// The cells of YOLO's grids, with the strides from 8 up to this one.
int64_t cell_count(int64_t height, int64_t width, int64_t largest_stride) {
  int64_t count = 0;
  for (int64_t stride = 8; stride <= largest_stride; stride *= 2)
    count += divide_up(height, stride) * divide_up(width, stride);
  return count;
}

/// Most of DETR's queries find nothing. Its last class says so, and a head with sigmoids says so by negative logits.
std::optional<HeadKind> kind_of_detr(const Matrix& logits) {
  int64_t without_object = 0;
  int64_t negative = 0;
  for (int64_t row = 0; row < logits.rows; ++row) {
    const auto best = std::ranges::max_element(logits[row]);
    without_object += best + 1 == logits[row].end() && *best > 0 ? 1 : 0;
    negative += *best < 0 ? 1 : 0;
  }
  if (4 * without_object > logits.rows) return HeadKind::Detr;
  if (4 * negative > 3 * logits.rows) return HeadKind::DetrSigmoid;
  return std::nullopt;
}

}  // namespace

std::string_view name_of(HeadKind kind) { return kNames.at(static_cast<size_t>(kind)); }

std::optional<HeadKind> head_named(std::string_view name) {
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<HeadKind>(found - kNames.begin());
}

std::optional<HeadKind> recognize_head(const Tensors& outputs, int64_t height, int64_t width) {
  const Matrix first(outputs.at(0));
  for (size_t i = 0; i < 2 && outputs.size() >= 2; ++i) {
    const Matrix scores(outputs[i]);
    const Matrix boxes(outputs[1 - i]);
    if (boxes.columns != 4 || boxes.rows != scores.rows) continue;
    if (boxes.has_probabilities(0, 4) && !scores.has_probabilities(0, scores.columns)) return kind_of_detr(scores);
    if (!boxes.has_probabilities(0, 4) && boxes.has_corners() && scores.has_probabilities(0, scores.columns))
      return HeadKind::Boxes;
  }
  const auto is_box = [](const Tensor& output) { return Matrix(output).columns == 4; };
  if (outputs.size() >= 3 && std::ranges::any_of(outputs, is_box)) return HeadKind::Boxes;
  if (const Matrix anchors = transposed(outputs[0]); anchors.columns > 4 && anchors.rows > anchors.columns)
    return HeadKind::YoloV8;
  // Only its three anchors for each cell tell YOLOv5 from a transposed YOLOv8, or from YOLOX.
  if (first.rows == 3 * cell_count(height, width, 32) || first.rows == 3 * cell_count(height, width, 64))
    return HeadKind::YoloV5;
  if (first.columns == 6 && first.has_whole_numbers(5)) return HeadKind::Rows;
  return std::nullopt;
}

}  // namespace hexcast::tasks
