#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/pipeline/checker.h"

namespace hexcast::api {

/// An answer that was taken out of a batch lacks its batch axis. This adds the axis if the answer then has `shape`.
Tensor with_batch_axis(const Tensor& answer, const Shape& shape);

/// The folder of expected outputs, or else the caller's own model, or else nothing. The folder is for a list of
/// `sample_count` samples, whose first has the number `first`. Its tensors get the `shapes` that they fit, if known.
/// It may leave out the last `changed_count` of those, which are the new values of inputs that the model changes.
pipeline::Reference reference_for(const Scoring& scoring, size_t first, size_t sample_count,
                                  const std::vector<Shape>& shapes = {}, size_t changed_count = 0);

}  // namespace hexcast::api
