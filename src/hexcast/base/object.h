#pragma once

#include <cstdint>
#include <vector>

namespace hexcast {

/// A bounding box in pixels, as COCO writes it.
struct Box {
  double left;
  double top;
  double width;
  double height;

  static Box around(double x, double y, double width, double height) {
    return {x - width / 2, y - height / 2, width, height};
  }
  double area() const { return width * height; }
};

/// What a detector found in an image, or what an annotation says is there.
struct Object {
  Box box;
  int64_t category;
  double score = 1;
  /// COCO marks a region of many objects so. A detection there counts as neither right nor wrong.
  bool is_crowd = false;
};

using Objects = std::vector<Object>;

}  // namespace hexcast
