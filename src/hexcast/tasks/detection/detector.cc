#include "hexcast/tasks/detection/detector.h"

#include "hexcast/base/context.h"
#include "hexcast/base/error.h"
#include "hexcast/formats/samples/decode.h"
#include "hexcast/formats/samples/folder.h"

namespace hexcast::tasks {
namespace {

Box clipped(const Box& box, double width, double height) {
  const double left = std::clamp(box.left, 0.0, width);
  const double top = std::clamp(box.top, 0.0, height);
  return {left, top, std::clamp(box.left + box.width, left, width) - left,
          std::clamp(box.top + box.height, top, height) - top};
}

}  // namespace

Detector::Detector(formats::InputList samples, std::string head, const Path& annotations, std::string class_numbers)
    : samples_(std::move(samples)),
      layout_(with_context("a detector's first input",
                           [&] { return formats::image_layout_of(samples_.read(0).at(0).shape()); })),
      head_name_(std::move(head)),
      class_numbers_(std::move(class_numbers)) {
  if (annotations.empty()) return;
  std::vector<Path> photos;
  for (size_t i = 0; i < samples_.size(); ++i) {
    if (!formats::names_photo(photos.emplace_back(samples_.first_file(i))))
      throw UsageError(
          format("{} needs photos as samples, but {} has tensors", spelled("annotations"), samples_.describe(i)));
  }
  annotations_.emplace(annotations, photos);
}

Objects Detector::in_photo(const Tensors& outputs, const Image& image) const {
  const auto width = static_cast<double>(image.detections.width);
  const auto height = static_cast<double>(image.detections.height);
  const Box& place = image.place;
  Objects objects = head_->decode(outputs);
  for (Object& object : objects) {
    Box& box = object.box;
    box = {(box.left - place.left) * width / place.width, (box.top - place.top) * height / place.height,
           box.width * width / place.width, box.height * height / place.height};
    box = clipped(box, width, height);
    if (object.category >= 0 && object.category < std::ssize(categories_))
      object.category = categories_[object.category];
  }
  // A box that lies wholly on the letterbox's padding is nothing.
  std::erase_if(objects, [](const Object& object) { return !(object.box.width > 0 && object.box.height > 0); });
  return objects;
}

const Detector::Image& Detector::image_of(size_t sample, const Tensors& reference) {
  if (images_.contains(sample)) return images_.at(sample);
  if (!head_) {
    head_.emplace(head_name_, reference, layout_.height, layout_.width);
    if (annotations_) categories_ = annotations_->categories_for(head_->class_count(), class_numbers_);
  }
  Image image = {{.name = samples_.describe(sample),
                  .id = std::to_string(sample),
                  .height = layout_.height,
                  .width = layout_.width,
                  .head = head_->name(),
                  .is_annotated = annotations_.has_value()},
                 {0, 0, static_cast<double>(layout_.width), static_cast<double>(layout_.height)}};
  analysis::ImageDetections& own = image.detections;
  if (const Path file = samples_.first_file(sample); formats::names_photo(file)) {
    const Shape size = formats::decode_photo(map_file(file)).shape();
    own.photo = file;
    own.height = size[0];
    own.width = size[1];
    image.place = formats::place_of_photo(own.height, own.width, samples_.preprocessing(), layout_);
  }
  for (const Object& object : categories_.empty() ? Objects() : head_->decode(reference)) {
    if (object.category >= std::ssize(categories_))
      fail("the model finds the class {}, but the annotations list only {}; list one for each of its classes",
           object.category, count_of(categories_.size(), "category id"));
  }
  own.found = in_photo(reference, image);
  if (annotations_) {
    own.id = annotations_->id_of(sample);
    own.truth = annotations_->objects_in(sample, own.height, own.width);
  } else {
    std::ranges::copy_if(own.found, std::back_inserter(own.truth),
                         [](const Object& object) { return object.score >= analysis::kConfidentScore; });
  }
  return images_.emplace(sample, std::move(image)).first->second;
}

analysis::ImageDetections Detector::detect(size_t sample, const Tensors& reference, const Tensors& outputs) {
  const Image& image = image_of(sample, reference);
  analysis::ImageDetections detections = image.detections;
  detections.found = in_photo(outputs, image);
  return detections;
}

void Detector::require_meaningful_reference() const {
  std::vector<analysis::ImageDetections> all;
  for (const auto& [sample, image] : images_) all.push_back(image.detections);
  const double precision = mean_average_precision(all).at_half;
  constexpr double kLeastPrecision = 0.02;
  if (precision >= kLeastPrecision) return;
  const std::string images = count_of(all.size(), "measured image");
  const std::string remedy =
      format("that the samples have the model's preprocessing, and that its head is {}", head_->name());
  if (!annotations_)
    fail("the float model finds no object with a score of {} in {}; check {}", analysis::kConfidentScore, images,
         remedy);
  fail(
      "the float model's mAP@0.5 is {:.3f} on {}; check that the annotations number their classes as the model does, "
      "{}",
      precision, images, remedy);
}

}  // namespace hexcast::tasks
