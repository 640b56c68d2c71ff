#pragma once

#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::llm {

/// The sizes that the image processor and the vision encoder must agree on. The defaults are those of transformers.
struct VisionSizes {
  explicit VisionSizes(const Json& config)
      : image_size(config.at("vision_config").value("image_size", 224)),
        patch_size(config.at("vision_config").value("patch_size", 32)),
        scale_factor(config.value("scale_factor", 2)) {}

  int64_t image_size;
  int64_t patch_size;
  int64_t scale_factor;
};

}  // namespace hexcast::llm
