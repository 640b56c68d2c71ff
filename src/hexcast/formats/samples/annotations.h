#pragma once

#include <map>
#include <optional>

#include "hexcast/base/file.h"
#include "hexcast/base/object.h"

namespace hexcast::formats {

/// The objects in some photos, from a COCO file or from a folder of YOLO's text files.
class Annotations {
 public:
  /// Fails unless the annotations are for these photos.
  Annotations(const Path& source, const std::vector<Path>& photos);

  /// Returns a photo's objects, in its pixels. Fails if they were made for another size.
  Objects objects_in(size_t photo, int64_t height, int64_t width) const;
  /// Returns COCO's id of the image as JSON, or else the photo's number.
  const std::string& id_of(size_t photo) const { return images_.at(photo).id; }

  /// Returns the category that each of a model's classes stands for, or nothing if each class is its own.
  /// `class_numbers` is "ids", "positions" or empty. Fails where that is empty and the model's number of classes does
  /// not tell.
  std::vector<int64_t> categories_for(std::optional<int64_t> class_count, const std::string& class_numbers) const;

 private:
  struct Image {
    std::string id;
    /// YOLO's boxes are shares of the image, and their size here is 1 by 1.
    int64_t height = 1;
    int64_t width = 1;
    Objects objects = {};
  };

  void read_coco(const std::vector<Path>& photos);
  void read_yolo(const std::vector<Path>& photos);

  Path source_;
  bool is_coco_;
  std::vector<Image> images_;
  /// The ids that COCO's file lists, in ascending order.
  std::vector<int64_t> categories_;
  /// Roboflow lists the parent of all categories first, though no object has it.
  bool begins_with_parent_ = false;
};

}  // namespace hexcast::formats
