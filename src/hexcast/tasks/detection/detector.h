#pragma once

#include "hexcast/analysis/detections.h"
#include "hexcast/formats/samples/annotations.h"
#include "hexcast/formats/samples/input_list.h"
#include "hexcast/formats/samples/photos.h"
#include "hexcast/tasks/detection/heads.h"

namespace hexcast::tasks {

/// Turns a detector's outputs for the samples of a list into objects in the user's photos.
class Detector {
 public:
  /// `head` may be "auto", and the last two may be empty.
  Detector(formats::InputList samples, std::string head, const Path& annotations, std::string class_numbers);

  /// `reference` has the float model's outputs for the sample.
  analysis::ImageDetections detect(size_t sample, const Tensors& reference, const Tensors& outputs);

  /// Fails if the float model finds nothing, or nothing that the annotations have. Any model would match it.
  void require_meaningful_reference() const;

 private:
  struct Image {
    /// What the float model found.
    analysis::ImageDetections detections;
    /// Where the photo lies in the model's input.
    Box place;
  };

  const Image& image_of(size_t sample, const Tensors& reference);
  Objects in_photo(const Tensors& outputs, const Image& image) const;

  formats::InputList samples_;
  formats::ImageLayout layout_;
  std::string head_name_;
  std::string class_numbers_;
  std::optional<Head> head_;
  std::optional<formats::Annotations> annotations_;
  /// The category of each class. If this is empty, each class is its own.
  std::vector<int64_t> categories_;
  std::map<size_t, Image> images_;
};

}  // namespace hexcast::tasks
