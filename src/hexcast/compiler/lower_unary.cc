// Lowers unary functions, in forms that the NPU computes correctly for every input.

#include <array>
#include <ranges>

#include "hexcast/compiler/operand.h"
#include "hexcast/passes/encoding_limits.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;

const std::map<const UnaryFunction*, std::string_view> kUnaryTypes = {
    {&kAbs, "ElementWiseAbs"},
    {&kAtan, "ElementWiseAtan"},
    {&kCeil, "ElementWiseCeil"},
    {&kCos, "ElementWiseCos"},
    {&kElu, "Elu"},
    {&kExp, "ElementWiseExp"},
    {&kFloor, "ElementWiseFloor"},
    // The two GELUs differ by less than the NPU's own error.
    {&kGelu, "Gelu"},
    {&kGeluTanh, "Gelu"},
    {&kHardSwish, "HardSwish"},
    {&kLog, "ElementWiseLog"},
    {&kNeg, "ElementWiseNeg"},
    {&kNot, "ElementWiseNot"},
    {&kRound, "ElementWiseRound"},
    {&kRsqrt, "ElementWiseRsqrt"},
    {&kSigmoid, "Sigmoid"},
    {&kSign, "ElementWiseSign"},
    {&kSin, "ElementWiseSin"},
    {&kSqrt, "ElementWiseSquareRoot"},
    {&kTanh, "Tanh"},
};

/// The inputs that exp is clamped to: exp of the lower end rounds to 0, and exp of the upper end is just below 65504.
constexpr Range kExponents = {-32, 11.0859375};

class UnaryLowerer {
 public:
  UnaryLowerer(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        node_(node),
        function_(node.as<Unary>()->function),
        result_(lowering.graph().type(node.outputs[0])) {}

  Operand lower() const {
    const Operand x = operand_of(lowering_, node_.inputs[0]);
    if (function_ == &kHardSigmoid) return hard_sigmoid(x);
    if (!kUnaryTypes.contains(function_)) qnn::refuse("the NPU has no {}", function_->name);
    if (x.type.encoding) require_good_encoding(*x.type.encoding);
    Operand y = x.type.encoding || !is_float(x.type.dtype) ? native(x) : in_fp16(x);
    if (meets(Fault::kSiluRows, {&kSigmoid}) && x.type.encoding && x.type.encoding->grid.bits() > 8 &&
        is_silu_of_uncut_rows())
      return emit("ElementWiseMaximum", {y, number_like(y, 0)});
    if (!meets(Fault::kPoleAtZero, {&kLog, &kRsqrt})) return y;
    return choose(compare("ElementWiseLessEqual", x, 0), number_like(y, value_at_pole()), y);
  }

 private:
  bool meets(Fault fault, std::initializer_list<const UnaryFunction*> functions) const {
    return lowering_.avoids(fault) && std::ranges::count(functions, function_) > 0;
  }

  double value_at_pole() const {
    const double largest = result_.encoding ? kInfinity : kLargestHalf;
    return function_ == &kLog ? -largest : largest;
  }

  Operand native(const Operand& x) const { return emit(kUnaryTypes.at(function_), {x}, result_); }

  Operand hard_sigmoid(const Operand& x) const {
    constexpr int64_t kHardSigmoidCode = 2;
    return emit("ElementWiseNeuron", {x}, result_,
                {number_parameter("operation", kHardSigmoidCode), real_parameter("alpha", 1.0 / 6),
                 real_parameter("beta", 0.5)});
  }

  /// A node that is refused here is then tried in floats.
  void require_good_encoding(const Encoding& encoding) const {
    if (encoding.grid.bits() <= 8) return;
    const double reach = passes::reach_of(encoding);
    if (meets(Fault::kQuantizedLog, {&kLog})) qnn::refuse("the NPU's 16-bit logarithm is wrong near zero");
    if (reach > 16384 && meets(Fault::kWideFunctionInput, {&kAtan, &kElu, &kExp, &kGelu, &kGeluTanh}))
      qnn::refuse("the NPU's 16-bit {} is wrong on so wide a range", function_->name);
    if (reach < passes::kNarrowRange &&
        meets(Fault::kNarrowFunctionInput, {&kAtan, &kCeil, &kElu, &kFloor, &kRound, &kSin, &kTanh}))
      qnn::refuse("the NPU's 16-bit {} is coarse on so narrow a range", function_->name);
  }

  Operand in_fp16(const Operand& x) const {
    Operand y = meets(Fault::kLargeAngle, {&kCos, &kSin}) ? of_any_angle(x) : native(within_good_range(x));
    if (!meets(Fault::kNearZero, {&kAtan, &kElu, &kSin})) return y;

    // Up to this magnitude, the rest of the Taylor series is about one unit in the last place.
    constexpr double kSmall = 1.0 / 16;
    if (function_ != &kElu) return choose(compare("ElementWiseLess", magnitude_of(x), kSmall), x, y);
    const Operand series = x * (clamped(x, -kSmall, 0) * number_like(x, 0.5) + number_like(x, 1));
    return choose(compare("ElementWiseGreater", x, -kSmall), series, y);
  }

  Operand within_good_range(const Operand& x) const {
    if (meets(Fault::kExpRange, {&kExp})) return clamped(x, kExponents.min, kExponents.max);
    if (meets(Fault::kAtanRange, {&kAtan})) return clamped(x, -16384, 16384);
    const bool may_exceed_fp16 =
        meets(Fault::kInputBeyondFp16, {&kLog, &kSign}) ||
        (meets(Fault::kInputBeyondFp16, {&kHardSwish}) && lowering_.comes_from_input(node_.inputs[0]));
    // Qualcomm's compiler fuses one op into a matmul or convolution. This clamp gets fused, instead of the activation.
    const bool may_be_fused = meets(Fault::kFusedActivation, {&kGelu, &kGeluTanh, &kSigmoid, &kTanh});
    if (!may_exceed_fp16 && !may_be_fused) return x;
    Operand finite = clamped(x, -kLargestHalf, kLargestHalf);
    // If SiLU's multiplication reads the clamp too, the compiler makes one op of SiLU, and that one is exact.
    if (is_silu()) lowering_.redirect(node_.inputs[0], finite.id);
    return finite;
  }

  /// The NPU's 16-bit sine and cosine are exact on any range. Each encoding holds every fp16 number that the previous,
  /// finer encoding cannot reach.
  Operand of_any_angle(const Operand& x) const {
    constexpr std::array kReaches = {16.0, 512.0, 16384.0, 65536.0};
    const auto as_16_bits = [&](double reach) {
      return Type{DType::F32, x.type.shape, fit_symmetric(reach, kUnsigned16, 32768)};
    };
    const auto within = [&](double reach) {
      return emit(kUnaryTypes.at(function_), {emit("Quantize", {x}, as_16_bits(reach))}, as_16_bits(1));
    };
    const Operand size = magnitude_of(x);
    Operand y = within(kReaches.back());
    for (const double reach : kReaches | std::views::reverse | std::views::drop(1)) {
      const Operand finer = within(reach);
      y = choose(compare("ElementWiseLess", size, reach), finer, y);
    }
    return emit("Dequantize", {y}, result_);
  }

  /// Whether the node is the sigmoid of x * sigmoid(x), and nothing else reads x.
  bool is_silu() const {
    const Uses& uses = lowering_.uses();
    const Node* product = uses.sole_reader(node_.outputs[0]);
    const ValueId x = node_.inputs[0];
    return function_ == &kSigmoid && product != nullptr && product->applies(kMul) &&
           std::ranges::count(product->inputs, x) > 0 && uses.readers(x).size() == 2 && !uses.is_output(x);
  }

  /// The compiler's fused 16-bit SiLU is right on at most 8 rows. The compiler cuts a taller image into such parts,
  /// unless it has at most 12 rows, or is no wider and no deeper than one tile.
  bool is_silu_of_uncut_rows() const {
    constexpr int64_t kTileSide = 8;
    constexpr int64_t kTileDepth = 32;
    constexpr int64_t kMostUncutRows = 12;
    const ValueId x = node_.inputs[0];
    const auto multiplies_by_x = [&](const Node* reader) {
      return reader->applies(kMul) && std::ranges::count(reader->inputs, x) > 0;
    };
    const Shape& shape = result_.shape;
    const int64_t rank = result_.rank();
    if (rank < 3 || std::ranges::none_of(lowering_.uses().readers(node_.outputs[0]), multiplies_by_x)) return false;
    const int64_t rows = shape[rank - 3];
    const bool is_shallow = shape.back() <= kTileDepth;
    // After a layer norm, the compiler sees all rows as one column.
    const Node* producer = lowering_.uses().producer(x);
    if (is_shallow && producer != nullptr && producer->traits().is_rowwise) return true;
    return rows > kTileSide && (rows <= kMostUncutRows || (is_shallow && shape[rank - 2] <= kTileSide));
  }

  Lowering& lowering_;
  const Node& node_;
  const UnaryFunction* function_;
  const Type& result_;
};

}  // namespace

void lower_unary(Lowering& lowering, const Node& node) { store(UnaryLowerer(lowering, node).lower(), node.outputs[0]); }

}  // namespace hexcast::compiler
