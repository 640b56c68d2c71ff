// Import spells a bicubic resize or an uneven adaptive pool as a gather of its taps, and a weighted sum of those. The
// NPU takes tens of times as long for that as for one matmul with all of the axis.

#include "hexcast/ir/rewrite.h"
#include "hexcast/passes/parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::passes {
namespace {

using namespace ir;

/// The weights [outputs, size of the axis] of `sum(gathered taps * factors)`, if it has that form.
std::optional<Tensor> matrix_of_taps(Var taps, Var product, int64_t summed_axis) {
  constexpr int64_t kMostWeights = 1 << 20;
  const Var factors = product.operand(1);
  const AxisView gathered(taps.shape(), taps.made_by<Gather>()->axis);
  const AxisView summed(product.shape(), summed_axis);
  const int64_t size = taps.operand(0).size(taps.made_by<Gather>()->axis);
  const int64_t outputs = gathered.size / summed.size;
  if (summed_axis == 0 || gathered.inner != summed.inner || outputs * summed.size != gathered.size ||
      outputs * size > kMostWeights || product.shape() != product.operand(0).shape())
    return std::nullopt;
  const int64_t rows = factors.size(summed_axis - 1);
  const int64_t columns = factors.size(summed_axis);
  if (rows * columns != element_count(factors.shape()) || (rows > 1 && rows != outputs)) return std::nullopt;

  const Ints positions = taps.operand(1).value().data->to_vector<int64_t>();
  const std::vector<float> values = factors.value().reals().to_vector<float>();
  std::vector<float> weights(outputs * size);
  for (int64_t tap = 0; tap < gathered.size; ++tap) {
    const int64_t output = tap / summed.size;
    if (positions[tap] < 0 || positions[tap] >= size) return std::nullopt;
    weights[output * size + positions[tap]] += values[output % rows * columns + tap % columns];
  }
  return Tensor::of({outputs, size}, weights);
}

}  // namespace

Graph resample_by_matmuls(const Graph& graph, int weight_bits) {
  bool has_changed = false;
  const Graph result = rewrite(graph, [&](const Node& node, const Vars& inputs) -> Replacement {
    const auto* sum = node.as<Reduce>();
    const Var product = inputs[0];
    if (sum == nullptr || sum->kind != Reduce::Kind::Sum || sum->axes.size() != 1 || !product.is_made_by(kMul) ||
        !product.operand(1).is_constant() || product.dtype() != DType::F32 || node.placement == Unit::Cpu)
      return {};
    const Var taps = before_reshapes(product.operand(0));
    if (taps.made_by<Gather>() == nullptr || !taps.operand(1).is_constant() || taps.operand(1).rank() != 1 ||
        product.producer()->placement != node.placement)
      return {};
    const Var x = taps.operand(0);
    const Type& type = graph.type(node.outputs[0]);
    const auto bits_of = [](const std::optional<Encoding>& encoding) { return encoding ? encoding->grid.bits() : 0; };
    const int bits = bits_of(type.encoding);
    if (bits_of(x.encoding()) != bits || bits_of(product.encoding()) != bits || bits > weight_bits) return {};
    const std::optional<Tensor> matrix = matrix_of_taps(taps, product, sum->axes[0]);
    if (!matrix) return {};
    has_changed = true;

    std::optional<Encoding> encoding;
    if (bits > 0) {
      const double largest = range_of(matrix->values<float>()).magnitude();
      const Grid grid = bits > 8 ? Grid{DType::I16, -kLargestSecondOperand16, kLargestSecondOperand16} : kSigned8;
      encoding = fit_symmetric(largest, grid, grid.max);
    }
    const int64_t axis = taps.made_by<Gather>()->axis;
    const Var resampled = linear(swap_axes(x, axis, -1), x.builder().constant(*matrix, encoding, "taps"), {});
    x.builder().set_encoding(resampled, type.encoding);
    return reshape(swap_axes(resampled, axis, -1), type.shape);
  });
  // The reshapes around the taps would keep the transposes from cancelling.
  return has_changed ? remove_no_ops(result) : result;
}

}  // namespace hexcast::passes
