#include "hexcast/pipeline/derived_inputs.h"

#include <cmath>
#include <random>

#include "hexcast/base/energy.h"
#include "hexcast/base/error.h"
#include "hexcast/engine/engine.h"
#include "hexcast/passes/passes.h"
#include "hexcast/pipeline/model.h"
#include "hexcast/pipeline/survey.h"

namespace hexcast::pipeline {
namespace {

using namespace ir;

/// Returns the range that an input may take, judging by its first readers; empty if they do not tell.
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

/// The styles of random inputs. A later style suits more models, such as those that take a logarithm.
enum class Style : uint8_t { Varied, Positive };

/// `spread` is the share of a float's range that the values use.
double draw(DType dtype, const std::optional<Range>& range, Style style, double spread, std::minstd_rand& random) {
  if (!is_float(dtype)) {
    // An integer that indexes nothing is most often a mask or a length.
    if (!range && dtype != DType::U8) return style == Style::Varied && random() % 8 == 0 ? 0 : 1;
    return std::floor(std::uniform_real_distribution(0.0, (range ? range->max : UINT8_MAX) + 1)(random));
  }
  const double normal = std::normal_distribution()(random);
  if (!range) return style == Style::Varied ? normal : 0.1 + std::abs(normal) / 4;
  // A mask of minus infinity has an encoding that reaches further than any real value.
  if (range->magnitude() > 1e30) return 0;
  // Values that were clipped at the ends would tie in a top-k.
  const double value = (range->min + range->max) / 2 + std::fmod(normal, 3) * (range->max - range->min) / 6;
  return std::clamp(spread * (style == Style::Varied ? value : std::abs(value)), range->min, range->max);
}

Tensor random_pixels(const Type& type, const ImageInput& image, std::minstd_rand& random) {
  const AxisView view(type.shape, 1);
  std::vector<float> values(element_count(type.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / view.inner % view.size;
    values[i] = (static_cast<float>(random() % 256) / 255 - image.mean.at(channel)) / image.deviation.at(channel);
  }
  return Tensor::of(type.shape, values).to(type.dtype);
}

Tensors random_inputs(const Graph& graph, const std::vector<ImageInput>& images, Style style, double spread) {
  const Uses uses(graph);
  std::minstd_rand random;
  Tensors sample;
  for (size_t position = 0; position < graph.user_input_count(); ++position) {
    const Type& type = graph.type(graph.inputs[position]);
    const auto image = std::ranges::find(images, position, &ImageInput::position);
    if (image != images.end() && !image->mean.empty()) {
      sample.push_back(random_pixels(type, *image, random));
      continue;
    }
    const std::optional<Range> range = allowed_range(graph, uses, graph.inputs[position]);
    std::vector<double> values(element_count(type.shape));
    for (double& value : values) value = draw(type.dtype, range, style, spread, random);
    sample.push_back(Tensor::of(type.shape, values).to(type.dtype));
  }
  return sample;
}

bool is_usable_example(const Graph& graph, const Tensors& example, const std::vector<ImageInput>& images) {
  const auto takes_pixels = [](const ImageInput& image) { return !image.mean.empty(); };
  if (example.size() != graph.user_input_count() || std::ranges::any_of(images, takes_pixels)) return false;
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

/// How far the outputs differ between two forms of a graph, as a share of their energy.
double noise_between(const engine::Engine& reference, const engine::Engine& tested, const Tensors& sample) {
  try {
    // Copies run, so that each sample starts from the first state.
    const Tensors wanted = reference.with_own_arena().run(sample);
    const Tensors found = tested.with_own_arena().run(sample);
    double worst = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      Energy energy;
      energy.add(wanted[i].to_vector<float>(), found[i].to_vector<float>());
      worst = std::max(worst, energy.noise_share());
    }
    return worst;
  } catch (const Error&) {
    // An index is out of range, as only saturation kept it within its table.
    return kInfinity;
  }
}

/// The NPU need not clip a tensor as the host engine does, so inputs that saturate less give a sharper check.
std::optional<Tensors> least_saturating(const Graph& graph, const Graph& laid_out, engine::Engine& engine,
                                        const std::vector<ImageInput>& images) {
  constexpr double kHarmlessNoise = 1e-3;
  std::optional<Tensors> best;
  double least_noise = kInfinity;
  for (const double spread : {1.0, 0.5, 0.25}) {
    for (const Style style : {Style::Varied, Style::Positive}) {
      Tensors sample = random_inputs(graph, images, style, spread);
      if (!gives_numbers(engine, sample)) continue;
      if (!graph.is_quantized()) return sample;
      const engine::Engine saturating(without_rounding(laid_out, Saturation::Kept));
      const engine::Engine unlimited(without_rounding(laid_out, Saturation::OnlyOfOutputs));
      const double noise = noise_between(saturating, unlimited, sample);
      if (noise <= kHarmlessNoise) return sample;
      if (!best || noise < least_noise) best = sample;
      least_noise = std::min(least_noise, noise);
      break;
    }
  }
  return best;
}

bool is_image(const Tensor& input) { return input.shape().size() >= 3 && is_float(input.dtype()); }

/// Gives each channel of an image a mean of its own, as it moves all values towards the one at `position`. The pixels
/// still differ, so an op that mixes them up still shows.
Tensor tinted(const Tensor& image, int64_t position) {
  constexpr float kTint = 0.75;
  const int64_t pixel_count = AxisView(image.shape(), 1).inner;
  const std::vector<float> noise = image.to_vector<float>();
  std::vector<float> values = noise;
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = std::lerp(noise[i], noise[i - i % pixel_count + position % pixel_count], kTint);
  return Tensor::of(image.shape(), values).to(image.dtype());
}

/// White noise averages out in a pool, which can leave outputs so small that the quantization noise swamps them. The
/// check would then fail a sound model, so tinted forms of the sample are tried too.
Tensors with_clear_outputs(const Graph& laid_out, const Tensors& sample) {
  constexpr double kClearNoise = 3e-3;
  constexpr int64_t kMostTints = 3;
  const engine::Engine exact(without_rounding(laid_out, Saturation::OnlyOfOutputs));
  const engine::Engine rounding(laid_out);
  Tensors best = sample;
  double least_noise = noise_between(exact, rounding, sample);
  for (int64_t tint = 0; tint < kMostTints && least_noise > kClearNoise; ++tint) {
    Tensors other;
    for (const Tensor& input : sample) other.push_back(is_image(input) ? tinted(input, tint) : input);
    const double noise = noise_between(exact, rounding, other);
    if (noise < least_noise) best = other;
    least_noise = std::min(least_noise, noise);
  }
  return best;
}

}  // namespace

std::optional<DerivedInputs> derive_inputs(const Graph& graph, const Tensors& example,
                                           const std::vector<ImageInput>& images) {
  const Graph laid_out = passes::lay_out(graph);
  engine::Engine engine(laid_out);
  if (is_usable_example(graph, example, images) && gives_numbers(engine, example)) return DerivedInputs{example, true};
  const std::optional<Tensors> sample = least_saturating(graph, laid_out, engine, images);
  if (!sample) return std::nullopt;
  if (!graph.is_quantized() || std::ranges::none_of(*sample, is_image)) return DerivedInputs{*sample};
  const Tensors clearer = with_clear_outputs(laid_out, *sample);
  return DerivedInputs{gives_numbers(engine, clearer) ? clearer : *sample};
}

}  // namespace hexcast::pipeline
