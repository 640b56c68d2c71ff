#include "hexcast/aten/ops/complex.h"

#include <bit>

namespace hexcast::aten {
namespace {

Var zeros_of(Builder& builder, const Shape& shape) { return broadcast_to(full(builder, DType::F32, {}, 0), shape); }

Var plus(Var a, Var b) {
  if (!is_zero(a) && !is_zero(b)) return a + b;
  return broadcast_to(is_zero(a) ? b : a, broadcast(a.shape(), b.shape()));
}

Var negated(Var x) { return is_zero(x) ? x : -x; }

Var minus(Var a, Var b) { return is_zero(a) || is_zero(b) ? plus(a, negated(b)) : a - b; }

Complex add(const Complex& a, const Complex& b) { return {plus(a.real, b.real), plus(a.imaginary, b.imaginary)}; }

Complex subtract(const Complex& a, const Complex& b) {
  return {minus(a.real, b.real), minus(a.imaginary, b.imaginary)};
}

Complex scaled(const Complex& z, double factor) {
  return each_part(z, [&](Var x) { return x * factor; });
}

Complex shifted(const Complex& z, double amount) { return {z.real + amount, z.imaginary}; }
Complex times_i(const Complex& z) { return {negated(z.imaginary), z.real}; }
Complex over_i(const Complex& z) { return {z.imaginary, negated(z.real)}; }
Complex one_like(const Complex& z) { return as_complex(broadcast_to(scalar_like(z.real, 1), z.real.shape())); }
Complex first_argument(Call& call) { return complex_argument(call, call.first()); }

Var nonzero_or_one(Var x) { return fill_where(x, logical_not(x), 1); }

/// Avoids squaring the parts: that would overflow fp16 from 256 on, and halve the bits of a quantized magnitude.
Var magnitude(const Complex& z) {
  if (is_zero(z.imaginary)) return abs(z.real);
  const Var a = abs(z.real);
  const Var b = abs(z.imaginary);
  const Var larger = apply(kMax, a, b);
  const Var ratio = apply(kMin, a, b) / nonzero_or_one(larger);
  return larger * sqrt(ratio * ratio + 1);
}

Var phase(Call& call, const Complex& z) {
  return call.convert_as("atan2", {{std::string(call.first()), {z.imaginary}}, {"other", {z.real}}});
}

Complex over_real(const Complex& z, Var divisor) {
  return each_part(z, [&](Var x) { return x / divisor; });
}

Complex quotient(const Complex& a, const Complex& b) {
  if (is_zero(b.imaginary)) return over_real(a, b.real);
  const Var size = magnitude(b);
  const Complex phase = conjugate(over_real(b, size));
  if (!size.depends_on_input()) return a * over_real(phase, size);
  return over_real(a * phase, size);
}

Complex from_polar(Var size, Var angle) { return {size * apply(kCos, angle), size * apply(kSin, angle)}; }

Complex exponential(const Complex& z) {
  if (is_zero(z.real)) return {apply(kCos, z.imaginary), apply(kSin, z.imaginary)};
  return from_polar(exp(z.real), z.imaginary);
}

Complex logarithm(Call& call, const Complex& z) { return {log(magnitude(z)), phase(call, z)}; }

Complex real_power(Call& call, const Complex& z, double exponent) {
  constexpr double kMostFactors = 64;
  if (exponent != std::round(exponent) || std::abs(exponent) > kMostFactors)
    return from_polar(power(magnitude(z), exponent), phase(call, z) * exponent);
  if (exponent == 0) return one_like(z);
  if (exponent < 0) return real_power(call, reciprocal(z), -exponent);
  if (exponent == 1) return z;
  const Complex even = real_power(call, z * z, std::floor(exponent / 2));
  return std::fmod(exponent, 2) == 0 ? even : even * z;
}

Results complex_power(Call& call) {
  const Complex base = first_argument(call);
  if (!call.has_tensor("exponent") && !call.is_complex("exponent"))
    return real_power(call, base, call.real("exponent"));
  const Complex exponent = complex_argument(call, "exponent");
  const Var size = magnitude(base);
  const Complex result = exponential(exponent * Complex{log(nonzero_or_one(size)), phase(call, base)});
  const Var vanishes = apply(kAnd, logical_not(size), to_bool(magnitude(exponent)));
  return each_part(result, [&](Var x) { return fill_where(x, vanishes, 0); });
}

Complex hyperbolic_sine(const Complex& z) {
  const Var rising = exp(z.real) * 0.5;
  const Var falling = exp(-z.real) * 0.5;
  return {(rising - falling) * apply(kCos, z.imaginary), (rising + falling) * apply(kSin, z.imaginary)};
}

Complex hyperbolic_cosine(const Complex& z) {
  const Var rising = exp(z.real) * 0.5;
  const Var falling = exp(-z.real) * 0.5;
  return {(rising + falling) * apply(kCos, z.imaginary), (rising - falling) * apply(kSin, z.imaginary)};
}

/// Computes sinh / cosh, with both divided by the cosh of the real part so that neither overflows.
Complex hyperbolic_tangent(const Complex& z) {
  const Var slope = tanh(z.real);
  const Var cosine = apply(kCos, z.imaginary);
  const Var sine = apply(kSin, z.imaginary);
  return quotient({slope * cosine, sine}, {cosine, slope * sine});
}

Complex times_argument(Call& call, const Complex& z, std::string_view name) {
  return call.has(name) ? z * complex_argument(call, name) : z;
}

Complex scaled_other(Call& call) { return times_argument(call, complex_argument(call, "other"), "alpha"); }

Var are_equal(Call& call) {
  const Complex a = first_argument(call);
  const Complex b = complex_argument(call, "other");
  return apply(kAnd, apply(kEqual, a.real, b.real), apply(kEqual, a.imaginary, b.imaginary));
}

/// Applies a test such as isnan to each part. `kJoin` says whether it must hold for either part or for both.
template <const BinaryFunction& kJoin>
Results test_parts(Call& call) {
  const Complex z = first_argument(call);
  const auto test = [&](Var x) { return call.convert_as(call.name(), {{"self", {x}}}); };
  return apply(kJoin, test(z.real), test(z.imaginary));
}

/// Returns the real operator's result, with an imaginary part of zero.
Results purely_real(Call& call) {
  Call::Operands operands;
  if (call.has_tensor("self")) operands["self"] = {first_argument(call).real};
  return as_complex(to_float(call.convert_as(call.name(), operands)));
}

Results of_magnitudes(Call& call) {
  return call.convert_as(call.name(), {{"self", {magnitude(first_argument(call))}}});
}

Results complex_spread(Call& call) {
  const Complex z = first_argument(call);
  const auto spread = [&](Var x) { return call.convert_as(call.name(), {{"self", {x}}}); };
  const Complex parts = {spread(z.real), spread(z.imaginary)};
  return call.name() == "var" ? parts.real + parts.imaginary : magnitude(parts);
}

Results conjugate_transpose(Call& call) {
  return each_part(conjugate(first_argument(call)),
                   [&](Var x) { return call.convert_as(call.name(), {{"self", {x}}}); });
}

/// Converts prod and cumprod along an axis, in a logarithmic number of steps.
Results running_product(Call& call) {
  Complex z =
      each_part(first_argument(call), [&](Var x) { return call.has("dim") ? with_rank(x, 1) : reshape(x, {-1}); });
  const int64_t axis = resolve_axis(call.integer("dim", 0), z.real.rank());
  const int64_t size = z.real.size(axis);
  const auto section = [&](int64_t begin, int64_t count) {
    return each_part(z, [&](Var x) { return narrow(x, axis, begin, count); });
  };
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Complex head = section(0, reach);
    const Complex tail = section(reach, size - reach) * section(0, size - reach);
    z = {concat({head.real, tail.real}, axis), concat({head.imaginary, tail.imaginary}, axis)};
  }
  const Shape shape = first_argument(call).real.shape();
  if (call.name() == "cumprod") return each_part(z, [&](Var x) { return reshape(x, shape); });
  const bool keeps_axis = call.flag("keepdim") && !shape.empty();
  return each_part(section(size - 1, 1), [&](Var x) { return keeps_axis ? x : squeeze(x, axis); });
}

/// Sums the real `product` over every choice of one part from each factor. A term with k imaginary parts is multiplied
/// by i^k.
Complex expand_product(const std::vector<Complex>& factors, const std::function<Var(const Vars&)>& product) {
  constexpr size_t kMostFactors = 8;
  if (factors.size() > kMostFactors) fail("multiplies more than {} complex tensors; split it", kMostFactors);
  std::optional<Complex> sum;
  for (size_t choice = 0; choice < size_t{1} << factors.size(); ++choice) {
    Vars parts;
    for (size_t i = 0; i < factors.size(); ++i)
      parts.push_back((choice >> i & 1) == 0 ? factors[i].real : factors[i].imaginary);
    Var value = product(parts);
    if (std::ranges::any_of(parts, is_zero)) value = zeros_of(value.builder(), value.shape());
    const int imaginary_factors = std::popcount(choice);
    const Complex term = imaginary_factors % 2 == 0 ? as_complex(value) : times_i(as_complex(value));
    sum = !sum ? term : (imaginary_factors % 4 < 2 ? add(*sum, term) : subtract(*sum, term));
  }
  return sum.value();
}

/// Converts an operator that is linear in each of two operands, such as a matmul or a convolution. Most of these
/// operators differ only in the name of the second operand.
Results bilinear_operator(Call& call) {
  const std::string first(call.first());
  std::string second;
  for (const char* name : {"other", "mat2", "vec", "vec2", "tensor", "weight", "y"}) {
    if (call.has(name)) second = name;
  }
  const bool conjugates = call.name() == "vdot" || call.name() == "linalg_vecdot";
  const Complex a = conjugates ? conjugate(first_argument(call)) : first_argument(call);
  Call::Operands operands;
  std::optional<Complex> bias;
  if (call.has("bias")) {
    bias = complex_argument(call, "bias");
    operands["bias"] = {zeros_of(call.builder(), bias->real.shape())};
  }
  const Complex result = complex_product(a, complex_argument(call, second), [&](Var x, Var y) {
    operands[first] = {x};
    operands[second] = {y};
    return call.convert_as(call.name(), operands);
  });
  if (!bias) return result;
  const int64_t spatial_axes = call.name() == "linear" ? 0 : complex_argument(call, second).real.rank() - 2;
  return add(result, each_part(*bias, [&](Var x) { return reshape(x, joined(x.shape(), Ints(spatial_axes, 1))); }));
}

/// addmm, addmv and baddbmm.
Results added_product(Call& call) {
  const bool is_batched = call.has("batch1");
  const Complex a = complex_argument(call, is_batched ? "batch1" : (call.has("mat") ? "mat" : "mat1"));
  const Complex b = complex_argument(call, is_batched ? "batch2" : (call.has("vec") ? "vec" : "mat2"));
  return add(times_argument(call, first_argument(call), "beta"),
             times_argument(call, complex_product(a, b, matmul), "alpha"));
}

Results complex_einsum(Call& call) {
  std::vector<Complex> factors;
  for (const torch::Argument& item : call.get("tensors").items)
    factors.push_back({call.part(item, 0), call.part(item, 1)});
  return expand_product(factors, [&](const Vars& parts) { return call.convert_as("einsum", {{"tensors", parts}}); });
}

Results interpolate_linearly(Call& call) {
  const Complex start = first_argument(call);
  return add(start, subtract(complex_argument(call, "end"), start) * complex_argument(call, "weight"));
}

Results add_scaled(Call& call) {
  const Complex a = complex_argument(call, "tensor1");
  const Complex b = complex_argument(call, "tensor2");
  return add(first_argument(call), times_argument(call, call.name() == "addcmul" ? a * b : quotient(a, b), "value"));
}

/// Makes an operator from a lambda that maps a complex number to a complex or a real one.
template <class Function>
Operator pointwise(std::string_view names, Function) {
  return {names, +[](Call& call) -> Results { return Function{}(call, first_argument(call)); }};
}

Operators complex_operators() {
  using Z = const Complex&;
  using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;
  Operators operators = {
      pointwise("add", [](Call& call, Z z) { return add(z, scaled_other(call)); }),
      pointwise("sub subtract", [](Call& call, Z z) { return subtract(z, scaled_other(call)); }),
      pointwise(
          "rsub",
          [](Call& call, Z z) { return subtract(complex_argument(call, "other"), times_argument(call, z, "alpha")); }),
      pointwise("mul multiply", [](Call& call, Z z) { return z * complex_argument(call, "other"); }),
      pointwise("div divide true_divide", [](Call& call, Z z) { return quotient(z, complex_argument(call, "other")); }),
      {"pow float_power", complex_power},
      {"lerp", interpolate_linearly},
      {"addcmul addcdiv", add_scaled},
      pointwise("square", [](Call&, Z z) { return z * z; }),
      pointwise("reciprocal", [](Call& call, Z z) { return real_power(call, z, -1); }),
      pointwise("sqrt", [](Call& call, Z z) { return real_power(call, z, 0.5); }),
      pointwise("rsqrt", [](Call& call, Z z) { return real_power(call, z, -0.5); }),
      pointwise("exp", [](Call&, Z z) { return exponential(z); }),
      pointwise("exp2", [](Call&, Z z) { return exponential(scaled(z, ln2)); }),
      pointwise("expm1", [](Call&, Z z) { return shifted(exponential(z), -1); }),
      pointwise("log", [](Call& call, Z z) { return logarithm(call, z); }),
      pointwise("log2", [](Call& call, Z z) { return scaled(logarithm(call, z), log2e); }),
      pointwise("log10", [](Call& call, Z z) { return scaled(logarithm(call, z), log10e); }),
      pointwise("log1p", [](Call& call, Z z) { return logarithm(call, shifted(z, 1)); }),
      pointwise("sinh", [](Call&, Z z) { return hyperbolic_sine(z); }),
      pointwise("cosh", [](Call&, Z z) { return hyperbolic_cosine(z); }),
      pointwise("tanh", [](Call&, Z z) { return hyperbolic_tangent(z); }),
      pointwise("sin", [](Call&, Z z) { return over_i(hyperbolic_sine(times_i(z))); }),
      pointwise("cos", [](Call&, Z z) { return hyperbolic_cosine(times_i(z)); }),
      pointwise("tan", [](Call&, Z z) { return over_i(hyperbolic_tangent(times_i(z))); }),
      pointwise("sigmoid", [](Call&, Z z) { return shifted(scaled(hyperbolic_tangent(scaled(z, 0.5)), 0.5), 0.5); }),
      pointwise("abs absolute", [](Call&, Z z) { return magnitude(z); }),
      pointwise("angle", [](Call& call, Z z) { return phase(call, z); }),
      pointwise("sgn", [](Call&, Z z) { return over_real(z, nonzero_or_one(magnitude(z))); }),
      pointwise("conj_physical _conj_physical", [](Call&, Z z) { return conjugate(z); }),
      pointwise("complex", [](Call& call, Z z) { return Complex{z.real, call.floats("imag")}; }),
      pointwise("polar", [](Call& call, Z z) { return from_polar(z.real, call.floats("angle")); }),
      {"eq", [](Call& call) { return are_equal(call); }},
      {"ne not_equal", [](Call& call) { return logical_not(are_equal(call)); }},
      {"isnan isinf", test_parts<kOr>},
      {"isfinite", test_parts<kAnd>},
      {"ones ones_like new_ones eye", purely_real},
      {"norm linalg_vector_norm linalg_norm frobenius_norm any all count_nonzero logical_not", of_magnitudes},
      {"var std", complex_spread},
      {"prod cumprod", running_product},
      {"mH adjoint matrix_H", conjugate_transpose},
      {"matmul linalg_matmul mm bmm mv dot vdot linalg_vecdot inner outer ger tensordot kron cross linalg_cross linear "
       "convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
       bilinear_operator},
      {"addmm addmv baddbmm", added_product},
      {"einsum", complex_einsum},
  };
  std::ranges::move(signal_operators(), std::back_inserter(operators));
  return operators;
}

bool has_name(const Operator& op, std::string_view name) { return std::ranges::count(split(op.names, ' '), name) > 0; }

}  // namespace

Complex::operator Results() const {
  const Shape shape = broadcast(real.shape(), imaginary.shape());
  return Vars{broadcast_to(real, shape), broadcast_to(imaginary, shape)};
}

bool is_zero(Var x) {
  if (x.depends_on_input()) return false;
  while (x.producer() != nullptr && (flow_of(x.producer()->op) == Flow::Moves || x.made_by<Cast>() != nullptr))
    x = x.operand(0);
  return x.scalar() == 0.0;
}

Complex as_complex(Var real) { return {real, zeros_of(real.builder(), real.shape())}; }

Complex complex_argument(Call& call, std::string_view name) {
  return {call.part(call.get(name), 0), call.part(call.get(name), 1)};
}

Complex conjugate(const Complex& z) { return {z.real, negated(z.imaginary)}; }

Complex reciprocal(const Complex& z) { return quotient(as_complex(scalar_like(z.real, 1)), z); }

Complex operator*(const Complex& a, const Complex& b) {
  return complex_product(a, b, [](Var x, Var y) { return x * y; });
}

Complex each_part(const Complex& z, const std::function<Var(Var)>& function) {
  const auto one = [&](Var x) {
    const Var result = function(x);
    return is_zero(x) ? zeros_of(x.builder(), result.shape()) : result;
  };
  return {one(z.real), one(z.imaginary)};
}

Complex complex_product(const Complex& a, const Complex& b, const std::function<Var(Var, Var)>& product) {
  return expand_product({a, b}, [&](const Vars& parts) { return product(parts[0], parts[1]); });
}

const Operator* find_complex_operator(std::string_view name) {
  static const Operators operators = complex_operators();
  const auto found = std::ranges::find_if(operators, [&](const Operator& each) { return has_name(each, name); });
  return found == operators.end() ? nullptr : &*found;
}

bool works_by_parts(std::string_view name) {
  static const std::set<std::string, std::less<>> names = [] {
    std::vector<std::string> all = split(
        "neg negative sum mean cumsum trace where masked_fill masked_scatter index _unsafe_index index_put "
        "_unsafe_index_put _index_put_impl index_select index_copy index_add index_fill take gather take_along_dim "
        "scatter scatter_add embedding zeros zeros_like new_zeros zero empty empty_like empty_strided new_empty "
        "new_empty_strided full full_like new_full fill scalar_tensor im2col col2im",
        ' ');
    for (const Operators& family : {view_operators(), movement_operators()}) {
      for (const Operator& each : family) std::ranges::move(split(each.names, ' '), std::back_inserter(all));
    }
    return std::set<std::string, std::less<>>(all.begin(), all.end());
  }();
  return names.contains(name);
}

}  // namespace hexcast::aten
