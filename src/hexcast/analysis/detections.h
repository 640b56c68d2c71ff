#pragma once

#include <span>
#include <string>

#include "hexcast/base/file.h"
#include "hexcast/base/object.h"

namespace hexcast::analysis {

/// Without annotations, the float model's detections of at least this score are the truth. The report draws these too.
inline constexpr double kConfidentScore = 0.5;

/// What one form of a detector found in one image. Boxes are in the pixels of the photo as the user has it.
struct ImageDetections {
  std::string name;
  /// This is empty if the sample is a tensor.
  Path photo;
  /// The annotations' id of the image as JSON, or else the sample's number.
  std::string id;
  int64_t height = 0;
  int64_t width = 0;
  Objects truth = {};
  /// The highest score comes first.
  Objects found = {};
  /// The kind of head that the outputs were decoded as.
  std::string head = {};
  bool is_annotated = false;
};

struct FormDetections {
  std::string form;
  std::vector<ImageDetections> images;
};

/// Both go from 0 to 1, and are 0 if there is nothing to find.
struct AveragePrecision {
  /// COCO's mAP: the mean over the IoU thresholds from 0.5 to 0.95.
  double over_thresholds = 0;
  double at_half = 0;
};

/// The intersection over the union.
double iou(const Box& a, const Box& b);

/// Computes what pycocotools does for boxes of all sizes, with 100 detections.
AveragePrecision mean_average_precision(std::span<const ImageDetections> images);

inline double map_of(const ImageDetections& image) { return mean_average_precision({&image, 1}).over_thresholds; }

/// Says what the mAP is measured against, and how the outputs were decoded.
std::string describe_method(const std::vector<FormDetections>& forms);

/// An image for the report to draw, with what the first form and a later one found in it.
struct DrawnImage {
  ImageDetections reference;
  std::string tested_form;
  ImageDetections tested;
  /// A small copy of the photo, if there is one.
  std::string jpeg = {};
};

/// Returns the images whose mAP falls most from the first form to the last. If the last form ran on only a few images,
/// the one before it gives the rest.
std::vector<DrawnImage> worst_images(const std::vector<FormDetections>& forms);

}  // namespace hexcast::analysis
