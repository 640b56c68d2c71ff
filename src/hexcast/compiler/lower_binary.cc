// Lowers binary functions, in forms that the NPU computes correctly for every input.

#include "hexcast/compiler/operand.h"
#include "hexcast/passes/masks.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::compiler {
namespace {

using namespace ir;
using passes::Fault;

const std::map<const BinaryFunction*, std::string_view> kBinaryTypes = {
    {&kAdd, "ElementWiseAdd"},
    {&kSub, "ElementWiseSubtract"},
    {&kMul, "ElementWiseMultiply"},
    {&kDiv, "ElementWiseDivide"},
    {&kPow, "ElementWisePower"},
    {&kMax, "ElementWiseMaximum"},
    {&kMin, "ElementWiseMinimum"},
    {&kPrelu, "Prelu"},
    {&kAnd, "ElementWiseAnd"},
    {&kOr, "ElementWiseOr"},
    {&kXor, "ElementWiseXor"},
    {&kEqual, "ElementWiseEqual"},
    {&kNotEqual, "ElementWiseNotEqual"},
    {&kLess, "ElementWiseLess"},
    {&kLessEqual, "ElementWiseLessEqual"},
    {&kGreater, "ElementWiseGreater"},
    {&kGreaterEqual, "ElementWiseGreaterEqual"},
};

/// The range of divisor magnitudes for which the NPU's fp16 division is correct.
constexpr Range kGoodDivisors = {0x1p-14, 16384};

Operand within_fp16(const Operand& x) { return clamped(x, -kLargestHalf, kLargestHalf); }

class BinaryLowerer {
 public:
  BinaryLowerer(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        node_(node),
        function_(node.as<Binary>()->function),
        a_(operand_of(lowering, node.inputs[0])),
        b_(operand_of(lowering, node.inputs[1])),
        result_(lowering.graph().type(node.outputs[0])) {}

  Operand lower() const {
    const DType dtype = a_.type.dtype;
    if (function_->on_reals == nullptr && dtype != DType::Bool)
      qnn::refuse("the NPU has no bitwise operations on integers");
    if (function_ == &kFloorDiv && !is_float(dtype)) return floor_divide();
    if (!kBinaryTypes.contains(function_)) qnn::refuse("the NPU has no {}", function_->name);
    if (!is_float(dtype)) return is_risky_comparison() ? compare_difference() : native();
    return a_.type.encoding ? quantized() : in_fp16();
  }

 private:
  Operand native() const { return emit(kBinaryTypes.at(function_), {a_, b_}, result_); }

  bool meets(Fault fault, const BinaryFunction& function) const {
    return function_ == &function && lowering_.avoids(fault);
  }

  bool is_constant_with(size_t input, const auto& holds_for_magnitude) const {
    const Value& value = lowering_.graph().values[node_.inputs[input]];
    if (!value.data) return false;
    const Tensor reals = value.reals();
    return std::ranges::all_of(reals.values<float>(), [&](float each) { return holds_for_magnitude(std::abs(each)); });
  }

  bool is_risky_comparison() const {
    const auto is_constant = [&](ValueId id) { return lowering_.graph().is_constant(id); };
    return function_->gives_bool && size_of(a_.type.dtype) >= 4 && std::ranges::none_of(node_.inputs, is_constant) &&
           lowering_.avoids(Fault::kIntegerComparison);
  }

  /// Compares integers through a difference. Only whether the difference is 0 counts, so it may overflow.
  Operand compare_difference() const {
    const auto is_any = [&](std::initializer_list<const BinaryFunction*> functions) {
      return std::ranges::count(functions, function_) > 0;
    };
    const Operand minuend = is_any({&kEqual, &kNotEqual}) ? a_ : emit("ElementWiseMaximum", {a_, b_});
    const Operand difference = minuend - (is_any({&kLess, &kGreaterEqual}) ? a_ : b_);
    return compare(is_any({&kEqual, &kLessEqual, &kGreaterEqual}) ? "ElementWiseEqual" : "ElementWiseNotEqual",
                   difference, 0);
  }

  Operand quantized() const {
    if (meets(Fault::kQuantizedPowOfNumber, kPow) && a_.type.shape != result_.shape)
      qnn::refuse("the NPU's quantized power is wrong if its base broadcasts");
    if (meets(Fault::kQuantizedPrelu, kPrelu) && a_.type.encoding->grid.bits() == 16) require_slope_by_channel();
    if (function_ == &kPrelu && a_.type.shape != result_.shape) qnn::refuse("QNN's PReLU broadcasts only the slope");
    if (function_->gives_bool && a_.type.encoding != b_.type.encoding && lowering_.avoids(Fault::kUnlikeComparison))
      qnn::refuse("the NPU compares two encodings only as exactly as the coarser");
    Operand y = native();
    const auto is_not_zero = [](float size) { return size > 0; };
    if (!meets(Fault::kQuantizedZeroOverZero, kDiv) || is_constant_with(0, is_not_zero) ||
        is_constant_with(1, is_not_zero)) {
      return y;
    }
    return choose(compare("ElementWiseNotEqual", a_, 0), y, 0);
  }

  void require_slope_by_channel() const {
    const Shape& slope = b_.type.shape;
    if (!lowering_.graph().is_constant(node_.inputs[1]) || (!slope.empty() && element_count(slope) != slope.back())) {
      qnn::refuse("the NPU's 16-bit PReLU needs a constant slope for each channel");
    }
  }

  /// Tests for minus infinity with a Quantize op, which reads float32. At this scale, minus infinity is at level 0, and
  /// the lowest float just rounds to level 1.
  Operand is_minus_infinity() const {
    const Encoding coarsest = {kUnsigned16, {0x1.555554p127F}, {2}};
    const Operand levels = emit("Quantize", {a_}, {DType::F32, a_.type.shape, coarsest});
    return compare("ElementWiseEqual", levels, -kInfinity);
  }

  Operand in_fp16() const {
    if (passes::tests_input_for_mask(lowering_.graph(), node_)) return is_minus_infinity();
    // QNN's PReLU broadcasts only the slope.
    if (function_ == &kPrelu && a_.type.shape != result_.shape)
      return choose(compare("ElementWiseGreater", a_, 0), a_, a_ * b_);
    if ((function_->gives_bool || function_ == &kPrelu) && lowering_.avoids(Fault::kInputBeyondFp16))
      return on_clamped_inputs();
    const auto is_good_divisor = [](float size) { return size >= kGoodDivisors.min && size <= kGoodDivisors.max; };
    if (meets(Fault::kDivisorRange, kDiv) && !is_constant_with(1, is_good_divisor)) return divide_by_any();
    // A factor that broadcasts is cheaper as the second operand.
    if (function_ == &kMul && a_.type.shape != result_.shape && b_.type.shape == result_.shape) return b_ * a_;
    return meets(Fault::kPowRange, kPow) ? power_of_any() : native();
  }

  /// The NPU maps every float32 input beyond fp16's range to one code,
  /// which acts as huge in sums and as NaN in comparisons.
  Operand on_clamped_inputs() const {
    Operands operands = {a_, b_};
    for (size_t i = 0; i < operands.size(); ++i) {
      if (lowering_.comes_from_input(node_.inputs[i])) operands[i] = within_fp16(operands[i]);
    }
    return emit(kBinaryTypes.at(function_), operands, result_);
  }

  /// Scales the divisor into the good range.
  /// Each factor applies twice, so that dividing by zero saturates for any dividend.
  Operand divide_by_any() const {
    const Operand size = magnitude_of(b_);
    // An overflowed divisor fails every comparison.
    Operand factor = choose(compare("ElementWiseLessEqual", size, kGoodDivisors.max), number_like(b_, 1), 0.25);
    factor = choose(compare("ElementWiseLess", size, kGoodDivisors.min), number_like(b_, 32), factor);
    factor = choose(compare("ElementWiseLessEqual", size, 0), number_like(b_, 8192), factor);
    return a_ / (b_ * factor * factor) * factor * factor;
  }

  /// The logarithm of the result tells where it leaves fp16's range.
  Operand power_of_any() const {
    constexpr Range kLogarithms = {-17.5, 11.09375};
    const Operand size = within_fp16(magnitude_of(a_));
    const Operand exponent = within_fp16(b_);
    const Operand of_zero = emit("ElementWiseSign", {exponent}) * number_like(b_, -kLargestHalf);
    const Operand logarithm =
        choose(compare("ElementWiseGreater", size, 0), within_fp16(exponent * emit("ElementWiseLog", {size})), of_zero);
    const Operand half = exponent * number_like(b_, 0.5);
    const Operand is_odd = compare("ElementWiseNotEqual", emit("ElementWiseFloor", {half}), half);
    const Operand is_negative = compare("ElementWiseAnd", compare("ElementWiseLess", within_fp16(a_), 0), is_odd);
    const Operand sign = choose(is_negative, number_like(a_, -1), 1);
    const Operand largest = sign * number_like(a_, kLargestHalf);
    const Operand in_range =
        choose(compare("ElementWiseEqual", logarithm, 0), sign, emit("ElementWisePower", {a_, exponent}, result_));
    const Operand unless_tiny = choose(compare("ElementWiseGreater", logarithm, kLogarithms.max), largest, in_range);
    return choose(compare("ElementWiseGreater", logarithm, kLogarithms.min), unless_tiny, 0);
  }

  /// However the NPU's division rounds, the quotient is one too high exactly when the remainder and
  /// the divisor have opposite signs.
  Operand floor_divide() const {
    const Operand quotient = a_ / b_;
    const Operand rest = a_ - quotient * b_;
    const auto has_signs = [&](std::string_view of_rest, std::string_view of_divisor) {
      return emit("ElementWiseAnd", {compare(of_rest, rest, 0), compare(of_divisor, b_, 0)});
    };
    const Operand too_high = emit("ElementWiseOr", {has_signs("ElementWiseLess", "ElementWiseGreater"),
                                                    has_signs("ElementWiseGreater", "ElementWiseLess")});
    return quotient - emit("Cast", {too_high}, result_);
  }

  Lowering& lowering_;
  const Node& node_;
  const BinaryFunction* function_;
  Operand a_;
  Operand b_;
  const Type& result_;
};

}  // namespace

void lower_binary(Lowering& lowering, const Node& node) {
  store(BinaryLowerer(lowering, node).lower(), node.outputs[0]);
}

}  // namespace hexcast::compiler
