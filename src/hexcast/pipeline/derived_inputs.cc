#include "hexcast/pipeline/derived_inputs.h"

#include <random>

#include "hexcast/base/error.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"
#include "hexcast/pipeline/survey.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

/// The values that an input may take, by what first reads it. It is empty if nothing tells.
std::optional<Range> allowed_range(const Graph& graph, const Uses& uses, ValueId id) {
  if (const std::optional<Encoding>& encoding = graph.type(id).encoding)
    return Range{encoding->lowest(), encoding->highest()};
  for (const Node* reader : uses.readers(id)) {
    const auto* gather = reader->as<Gather>();
    if (gather != nullptr && reader->inputs[1] == id)
      return Range{0, static_cast<double>(graph.type(reader->inputs[0]).shape[gather->axis] - 1)};
    const bool keeps_kind = is_float(graph.type(id).dtype) == is_float(graph.type(reader->outputs[0]).dtype);
    const bool passes_on =
        flow_of(reader->op) == Flow::Moves || reader->as<Requantize>() != nullptr || reader->as<Cast>() != nullptr;
    if (!passes_on || !keeps_kind) continue;
    if (const std::optional<Range> range = allowed_range(graph, uses, reader->outputs[0])) return range;
  }
  return std::nullopt;
}

/// A later one suits more models, such as those that take a logarithm.
enum class Style : uint8_t { Varied, Positive };

double draw(DType dtype, const std::optional<Range>& range, Style style, std::minstd_rand& random) {
  if (!is_float(dtype)) {
    // An integer that indexes nothing is most often a mask or a length.
    if (!range && dtype != DType::U8) return style == Style::Varied && random() % 8 == 0 ? 0 : 1;
    return std::floor(std::uniform_real_distribution(0.0, (range ? range->max : UINT8_MAX) + 1)(random));
  }
  const double normal = std::normal_distribution()(random);
  if (!range) return style == Style::Varied ? normal : 0.1 + std::abs(normal) / 4;
  // A mask of minus infinity has an encoding that reaches further than any real value.
  if (range->magnitude() > 1e30) return 0;
  // Values that were cut off at the ends would tie in a top-k.
  const double value = (range->min + range->max) / 2 + std::fmod(normal, 3) * (range->max - range->min) / 6;
  return std::clamp(style == Style::Varied ? value : std::abs(value), range->min, range->max);
}

Tensor random_pixels(const Type& type, const pte::PictureInput& picture, std::minstd_rand& random) {
  const AxisView view(type.shape, 1);
  std::vector<float> values(element_count(type.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / view.inner % view.size;
    values[i] = (static_cast<float>(random() % 256) / 255 - picture.mean.at(channel)) / picture.deviation.at(channel);
  }
  return Tensor::of(type.shape, values).to(type.dtype);
}

Tensors random_inputs(const Graph& graph, const std::vector<pte::PictureInput>& pictures, Style style) {
  const Uses uses(graph);
  std::minstd_rand random;
  Tensors sample;
  for (size_t position = 0; position < graph.user_input_count(); ++position) {
    const Type& type = graph.type(graph.inputs[position]);
    const auto picture = std::ranges::find(pictures, position, &pte::PictureInput::position);
    if (picture != pictures.end() && !picture->mean.empty()) {
      sample.push_back(random_pixels(type, *picture, random));
      continue;
    }
    const std::optional<Range> range = allowed_range(graph, uses, graph.inputs[position]);
    std::vector<double> values(element_count(type.shape));
    for (double& value : values) value = draw(type.dtype, range, style, random);
    sample.push_back(Tensor::of(type.shape, values).to(type.dtype));
  }
  return sample;
}

bool is_usable_example(const Graph& graph, const Tensors& example, const std::vector<pte::PictureInput>& pictures) {
  const auto takes_pixels = [](const pte::PictureInput& picture) { return !picture.mean.empty(); };
  if (example.size() != graph.user_input_count() || std::ranges::any_of(pictures, takes_pixels)) return false;
  for (size_t i = 0; i < example.size(); ++i) {
    const Type& type = graph.type(graph.inputs[i]);
    if (example[i].shape() != type.shape || example[i].dtype() != type.dtype) return false;
  }
  const auto is_zero = [](const Tensor& tensor) { return range_of(tensor.to_vector<float>()).magnitude() == 0; };
  return Survey(graph).add(example) && !std::ranges::all_of(example, is_zero);
}

bool gives_numbers(engine::Engine& engine, const Tensors& sample) {
  const auto has_nan = [](const Tensor& output) {
    return std::ranges::any_of(output.to_vector<double>(), [](double value) { return std::isnan(value); });
  };
  try {
    return std::ranges::none_of(engine.run(sample), has_nan);
  } catch (const Error&) {
    // An index is out of range.
    return false;
  }
}

}  // namespace

std::optional<DerivedInputs> derive_inputs(const Graph& graph, const Tensors& example,
                                           const std::vector<pte::PictureInput>& pictures) {
  engine::Engine engine(passes::lay_out(graph));
  if (is_usable_example(graph, example, pictures) && gives_numbers(engine, example))
    return DerivedInputs{example, true};
  for (const Style style : {Style::Varied, Style::Positive}) {
    if (Tensors sample = random_inputs(graph, pictures, style); gives_numbers(engine, sample))
      return DerivedInputs{sample};
  }
  return std::nullopt;
}

}  // namespace hexcast::pipeline
