#include "hexcast/api/reference.h"

#include "hexcast/formats/samples/npy.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::api {
namespace {

std::optional<Path> expected_file(const Path& folder, size_t sample, size_t output) {
  const Path stem = folder / format("output_{}_{}", sample, output);
  Path pt = Path(stem) += ".pt";
  const Path npy = Path(stem) += ".npy";
  if (exists(pt) && exists(npy)) fail("{}: is there both as .pt and as .npy; remove one", stem.string());
  if (exists(pt)) return pt;
  return exists(npy) ? std::optional(npy) : std::nullopt;
}

Tensor read_expected(const Path& path, const std::optional<Shape>& shape) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] {
    Tensor tensor = formats::is_npy(file) ? formats::read_npy(file) : formats::read_torch_tensor(file);
    if (shape) tensor = with_batch_axis(tensor, *shape);
    if (!shape || tensor.shape() == *shape) return tensor;
    fail("has the shape {}, but the model's output has {}", to_string(tensor.shape()), to_string(*shape));
  });
}

}  // namespace

Tensor with_batch_axis(const Tensor& answer, const Shape& shape) {
  return joined({1}, answer.shape()) == shape ? answer.reshaped(shape) : answer;
}

pipeline::Reference reference_for(const Scoring& scoring, size_t first, size_t sample_count,
                                  const std::vector<Shape>& shapes, size_t changed_count) {
  if (scoring.expected.empty()) {
    if (!scoring.reference) return {};
    return {"your own module", [run = scoring.reference](size_t, const Tensors& inputs) { return run(inputs); }};
  }
  const Path folder = scoring.expected;
  size_t output_count = 0;
  while (expected_file(folder, 0, output_count)) ++output_count;
  for (size_t sample = 0; sample < sample_count; ++sample) {
    for (size_t output = 0; output < std::max<size_t>(output_count, 1); ++output) {
      if (expected_file(folder, sample, output)) continue;
      fail(
          "{}: lacks output_{}_{}.pt or .npy; {} needs the outputs of all {} of the measured list, numbered "
          "from 0",
          folder.string(), sample, output, spelled("expected"), count_of(sample_count, "sample"));
    }
  }
  if (!shapes.empty() && (output_count > shapes.size() || output_count + changed_count < shapes.size()))
    fail("{}: has {} for each sample, but the model has {}", folder.string(), count_of(output_count, "output"),
         shapes.size());

  const auto read = [=](size_t sample, const Tensors&) -> std::optional<Tensors> {
    if (sample < first) return std::nullopt;
    Tensors outputs;
    for (size_t i = 0; i < output_count; ++i) {
      outputs.push_back(read_expected(expected_file(folder, sample - first, i).value(),
                                      shapes.empty() ? std::nullopt : std::optional(shapes[i])));
    }
    return outputs;
  };
  const char* others = first > 0 ? ", and the graph as imported for the samples of calibration" : "";
  return {format("the outputs in {}{}", folder.string(), others), read};
}

}  // namespace hexcast::api
