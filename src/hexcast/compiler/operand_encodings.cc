#include "hexcast/compiler/operand_encodings.h"

#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"
#include "hexcast/ir/reference.h"
#include "hexcast/passes/encoding_limits.h"

namespace hexcast::compiler {

using namespace ir;
using passes::Fault;

Var converted(Var x, const std::optional<Encoding>& encoding) {
  if (x.encoding() == encoding) return x;
  return x.is_constant() ? x.builder().constant(x.value().reals(), encoding, x.value().name) : requantize(x, encoding);
}

Range range_of(Var x) {
  if (!x.is_constant()) return {x.encoding()->lowest(), x.encoding()->highest()};
  return ir::range_of(x.value().reals().values<float>());
}

Var within_factor_limit(Var weights) {
  Encoding encoding = *weights.encoding();
  if (encoding.grid.storage != DType::I16 || encoding.grid.max <= kLargestSecondOperand16) return weights;
  for (float& scale : encoding.scales) scale *= static_cast<float>(encoding.grid.max) / kLargestSecondOperand16;
  encoding.grid = {DType::I16, -kLargestSecondOperand16, kLargestSecondOperand16};
  return converted(weights, encoding);
}

std::vector<float> scales_for_bias(Var bias, const Encoding& input) {
  constexpr float kLargestBias = 0x1.0001p30F;
  std::vector<float> scales = bias.value().reals().to_vector<float>();
  for (float& each : scales) each = std::isfinite(each) ? std::abs(each) / kLargestBias / input.scale() : 0;
  return scales;
}

Var with_least_scales(Var weights, const std::vector<float>& least) {
  Encoding encoding = *weights.encoding();
  for (size_t channel = 0; channel < std::max(least.size(), encoding.scales.size()); ++channel) {
    float& scale = encoding.scales[channel % encoding.scales.size()];
    scale = std::max(scale, least[channel % least.size()]);
  }
  if (encoding == weights.encoding()) return weights;
  return weights.builder().add_value({weights.value().name,
                                      {DType::F32, weights.shape(), encoding},
                                      round_to_scales(weights.value().reals(), *weights.encoding(), encoding)});
}

Var negated(Var constant) {
  Encoding mirrored = *constant.encoding();
  mirrored.zero_points = {mirrored.grid.max + mirrored.grid.min - mirrored.zero_point()};
  return constant.builder().constant(*try_evaluate(-constant), mirrored, constant.value().name);
}

Var with_4_bits_or_more(Var weights) {
  if (weights.encoding()->grid.bits() >= kSigned4.bits()) return weights;
  Value wider = weights.value();
  wider.type.encoding->grid = kSigned4;
  return weights.builder().add_value(wider);
}

bool is_uniform_constant(Var x) {
  if (!x.is_constant()) return false;
  const Tensor reals = x.value().reals();
  const std::span<const float> values = reals.values<float>();
  return std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end();
}

Var in_own_encoding(Var constant, const Encoding& other) {
  const double size = range_of(constant).magnitude();
  if (size == 0) return constant;
  const Encoding own = fit_symmetric(size, other.grid, 64);
  return converted(constant, own != other ? own : fit_symmetric(size, other.grid, 32));
}

bool is_token_axis_at_16_bits(const Type& type, int64_t axis) {
  return type.encoding && type.encoding->grid.bits() == 16 && axis >= 0 && axis == type.rank() - 2 &&
         element_count(type.shape, 0, axis) == 1;
}

Encoding encoding_of_zeros(Encoding other) {
  other.scales = {other.scale() / 2};
  return other;
}

Var as_bias_by_channel(Var bias, const Encoding& input, const Encoding& weights) {
  const std::vector<float> values = bias.value().reals().to_vector<float>();
  Encoding encoding = {kSigned32, {}, std::vector<int32_t>(values.size(), 0), 0};
  for (size_t i = 0; i < values.size(); ++i) {
    const float of_sums = input.scale() * weights.scales[i % weights.scales.size()];
    const float least = std::isfinite(values[i]) ? std::abs(values[i]) * 0x1p-30F : 0;
    encoding.scales.push_back(std::max({of_sums, least, std::numeric_limits<float>::min()}));
  }
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-4F * a; };
  return std::ranges::equal(encoding.scales, bias.encoding()->scales, is_close) ? bias : converted(bias, encoding);
}

Var as_second_operand(Var x, const qnn::Chip& chip, passes::Workarounds workarounds) {
  const Encoding& encoding = *x.encoding();
  const bool is_wide = size_of(encoding.grid.storage) == 2;
  const bool is_symmetric = encoding.zero_point() == fit_symmetric(1, encoding.grid, 1).zero_point();
  if (is_symmetric && (chip.has_16x16() || !is_wide))
    return x.is_constant() && workarounds.avoid(Fault::kLargeFactor) ? within_factor_limit(x) : x;
  if (!is_wide && !workarounds.avoid(Fault::kAsymmetricFactor)) return x;
  if (is_wide && !chip.has_16x16()) {
    warn(
        format("{} cannot multiply two 16-bit tensors, so one side of each such product gets 8 bits; quantize with {} "
               "to choose them well",
               chip.name, spelled("soc", chip.name)));
  }
  const double magnitude = range_of(x).magnitude();
  if (chip.has_16x16() && (is_wide || !x.is_constant()))
    return converted(x, fit_symmetric(magnitude, kUnsigned16, kLargestSecondOperand16));
  return converted(x, fit_symmetric(magnitude, kUnsigned8, kUnsigned8.max / 2));
}

Var as_threshold(Var x, const BinaryFunction& comparison, const Encoding& encoding) {
  if (!x.scalar()) return x;
  const double steps = *x.scalar() / encoding.scale();
  double level = std::rint(steps);
  if (std::abs(level - steps) > 1e-6 * std::abs(steps)) {
    if (&comparison == &kEqual || &comparison == &kNotEqual) return x;
    level = &comparison == &kLess || &comparison == &kGreaterEqual ? std::ceil(steps) : std::floor(steps);
  }
  if (level + encoding.zero_point() < encoding.grid.min || level + encoding.zero_point() > encoding.grid.max) return x;
  return x.builder().constant(Tensor::full(DType::F32, x.shape(), level * encoding.scale()), encoding, x.value().name);
}

Encoding no_finer_at_16_bits(Encoding encoding, float scale) {
  if (encoding.grid.bits() > 8) encoding.scales = {std::max(encoding.scale(), scale)};
  return encoding;
}

Var as_gelu_input(Var x) {
  const Encoding& encoding = *x.encoding();
  const bool is_safe = encoding.grid != kUnsigned16 || encoding.lowest() >= passes::kLowestGated - encoding.scale();
  return is_safe ? x : converted(x, fit_range({passes::kLowestGated, encoding.highest()}, encoding.grid));
}

}  // namespace hexcast::compiler
