// A model that is quantized dynamically computes each activation's scale from that activation. The NPU's scales are
// fixed, and in fp16 the reciprocal of a small scale, or a sum of integer products, overflows.

#include <map>

#include "hexcast/base/progress.h"
#include "hexcast/ir/reference.h"
#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

bool is_from_bytes(Var x) { return x.made_by<Cast>() != nullptr && size_of(x.operand(0).dtype()) == 1; }

/// Returns the matmul behind `x`, if it multiplies bytes by constant bytes and is cast to int32 and
/// then back to floats.
std::optional<Var> byte_product_behind(Var x) {
  for (const DType dtype : {DType::F32, DType::I32}) {
    x = before_reshapes(x);
    if (x.made_by<Cast>() == nullptr || x.dtype() != dtype) return std::nullopt;
    x = x.operand(0);
  }
  if (x.made_by<MatMul>() == nullptr || x.operands().size() != 2 || !x.operand(1).is_constant()) return std::nullopt;
  if (!is_from_bytes(x.operand(0))) return std::nullopt;
  const Tensor weights = x.operand(1).value().reals();
  const bool is_whole =
      std::ranges::all_of(weights.values<float>(), [](float each) { return each == std::round(each); });
  return is_whole ? std::optional(x) : std::nullopt;
}

/// Matches `x` as shift * (the column sums of `weights`), the term that a zero point adds to a matmul.
/// Returns the shift.
std::optional<Var> shift_behind(Var x, Var weights) {
  if (!x.is_made_by(kMul) || x.operand(0).size(-1) != 1 || x.operand(1).size(-1) != weights.size(-1))
    return std::nullopt;
  const std::optional<Tensor> factors = try_evaluate(x.operand(1));
  if (!factors) return std::nullopt;
  const Tensor sums = try_evaluate(reduce(Reduce::Kind::Sum, weights, {0})).value();
  return std::ranges::equal(factors->values<float>(), sums.values<float>()) ? std::optional(x.operand(0))
                                                                            : std::nullopt;
}

/// Rewrites (levels * scales) @ weights - the zero point's term as ((levels - zero points) * scales) @ weights.
Replacement shift_before_product(Var product, Var correction) {
  if (product.producer() == nullptr || product.producer()->op != Op(MatMul{}) || product.operands().size() != 2)
    return {};
  const Var scaled = product.operand(0);
  const Var weights = product.operand(1);
  if (!scaled.is_made_by(kMul) || !is_from_bytes(scaled.operand(0)) || !weights.is_constant() || weights.rank() != 2 ||
      correction.shape() != product.shape()) {
    return {};
  }
  const std::optional<Var> shift = shift_behind(correction, weights);
  if (!shift || !shift->is_made_by(kMul) || shift->operand(1) != scaled.operand(1)) return {};
  product.builder().inherit_from(*product.producer());
  return matmul((scaled.operand(0) - shift->operand(0)) * scaled.operand(1), weights);
}

/// For a processor with VNNI, torchao shifts int8 levels to uint8, and subtracts the shift's term from the matmul's
/// result. This function removes both steps.
Replacement without_shift_to_unsigned(Var integers, Var correction) {
  constexpr double kShift = 128;
  if (integers.made_by<Cast>() == nullptr || !correction.is_constant()) return {};
  const Var product = integers.operand(0);
  if (product.producer() == nullptr || product.producer()->op != Op(MatMul{}) || product.operands().size() != 2)
    return {};
  const Var weights = product.operand(1);
  if (!is_from_bytes(product.operand(0)) || !weights.is_constant() || weights.rank() != 2) return {};
  const Var bytes = product.operand(0).operand(0);
  if (bytes.dtype() != DType::U8 || bytes.made_by<Cast>() == nullptr) return {};
  const Var shifted = bytes.operand(0);
  if (!shifted.is_made_by(kAdd) || shifted.operand(1).scalar() != kShift || !is_from_bytes(shifted.operand(0)))
    return {};
  const Var levels = shifted.operand(0).operand(0);
  if (levels.dtype() != DType::I8 || correction.rank() == 0 || correction.size(-1) != weights.size(-1)) return {};
  const Tensor shares = try_evaluate(reduce(Reduce::Kind::Sum, weights, {0}) * kShift).value();
  if (correction.value().reals().to_vector<double>() != shares.to_vector<double>()) return {};
  product.builder().inherit_from(*product.producer());
  return cast(matmul(cast(levels, DType::F32), weights), DType::I32);
}

/// Matches `levels` as round(x * factor), with any zero point, clamps and casts, and returns x.
std::optional<Var> rounded_source(Var levels) {
  constexpr int kMostSteps = 16;
  bool is_rounded = false;
  for (int step = 0; step < kMostSteps && levels.producer() != nullptr; ++step, levels = levels.operand(0)) {
    if (levels.is_made_by(kMul) || levels.is_made_by(kDiv)) {
      if (!is_rounded || !levels.operand(1).depends_on_input()) break;
      return before_reshapes(levels.operand(0));
    }
    is_rounded = is_rounded || levels.is_made_by(kRound);
    if (!levels.is_made_by(kRound) && !levels.is_made_by(kAdd) && !levels.is_made_by(kSub) &&
        levels.made_by<Reshape>() == nullptr && levels.made_by<Cast>() == nullptr && levels.made_by<Clamp>() == nullptr)
      break;
  }
  return std::nullopt;
}

/// Computes `y` from the `known` values. Returns nothing if `y` also depends on a graph input by another path.
std::optional<Tensor> evaluate_from(Var y, std::map<ValueId, Tensor>& known, ValueId first) {
  if (known.contains(y.id())) return known.at(y.id());
  if (y.is_constant()) return y.value().reals();
  if (y.id() < first || y.producer() == nullptr || y.producer()->outputs.size() != 1 || y.encoding())
    return std::nullopt;
  // An index that comes from made-up values may be out of range.
  const Flow flow = flow_of(y.producer()->op);
  if (flow != Flow::Computes && y.operands().size() > 1 && y.made_by<Where>() == nullptr) return std::nullopt;
  Tensors operands;
  for (const Var operand : y.operands()) {
    const std::optional<Tensor> value = evaluate_from(operand, known, first);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  Tensors results = {Tensor(y.dtype(), y.shape())};
  evaluate(y.producer()->op, operands, results);
  return known[y.id()] = results[0];
}

/// Whether `y` equals `x` quantized to 8 bits or more over its own range. A scale that clips, or that depends on
/// anything but `x`, fails on these trial values.
bool only_rounds(Var y, Var x) {
  constexpr float kLargestError = 1.0 / 120;
  for (const float magnitude : {0.1F, -1000.0F}) {
    Tensor trial(DType::F32, x.shape());
    const std::span<float> values = trial.mutable_values<float>();
    // Multiples of the golden ratio spread evenly, and their cubes leave a long tail.
    for (size_t i = 0; i < values.size(); ++i) {
      const double share = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
      values[i] = magnitude * static_cast<float>(std::pow(1 - 1.5 * share, 3));
    }
    std::map<ValueId, Tensor> known = {{x.id(), trial}};
    const std::optional<Tensor> result = evaluate_from(y, known, x.id());
    const auto is_near = [&](float a, float b) { return std::abs(a - b) <= kLargestError * std::abs(magnitude); };
    if (!result || !std::ranges::equal(result->values<float>(), values, is_near)) return false;
  }
  return true;
}

}  // namespace

Graph scale_before_byte_products(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (node.applies(kSub) && inputs[0].dtype() == DType::I32) return without_shift_to_unsigned(inputs[0], inputs[1]);
    if (node.applies(kSub)) return shift_before_product(inputs[0], inputs[1]);
    const std::optional<Var> product = node.applies(kMul) ? byte_product_behind(inputs[0]) : std::nullopt;
    if (!product || product->shape() != inputs[0].shape()) return {};
    const Var scales = inputs[1];
    if (broadcast(scales.shape(), product->shape()) != product->shape()) return {};
    if (scales.size(-1) != 1) return *product * scales;
    scales.builder().inherit_from(*product->producer());
    return scales.builder().add(product->producer()->op, {product->operand(0) * scales, product->operand(1)});
  });
}

Graph drop_dynamic_rounding(const Graph& graph) {
  return rewrite(graph, [](const Node& node, const Vars& inputs) -> Replacement {
    if (!node.applies(kMul) || inputs[0].dtype() != DType::F32 || !inputs[1].depends_on_input()) return {};
    const std::optional<Var> source = rounded_source(inputs[0]);
    if (!source || source->dtype() != DType::F32 || !source->depends_on_input()) return {};
    const Var result = inputs[0] * inputs[1];
    if (element_count(result.shape()) != element_count(source->shape()) || !only_rounds(result, *source)) return {};
    warn(
        "the model quantizes activations dynamically, which the NPU cannot; they stay in fp16, or get the scheme that "
        "you quantize with");
    return reshape(*source, result.shape());
  });
}

}  // namespace hexcast::passes
