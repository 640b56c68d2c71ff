// A complex tensor is held as real pairs along one more axis. Fourier transforms are products with their matrix.

#include "hexcast/aten/ops/common.h"

namespace hexcast::aten {
namespace {

bool is_complex(Call& call, std::string_view name) { return call.has_tensor(name) && !call.meta(name).dtype; }

Var pairs_of(Call& call, std::string_view name) {
  if (is_complex(call, name)) return call.tensor(name);
  const Var real = call.floats(name);
  return stack({real, full(call.builder(), DType::F32, real.shape(), 0)}, -1);
}

Var real_part(Var pairs) { return select(pairs, -1, 0); }
Var imaginary_part(Var pairs) { return select(pairs, -1, 1); }

/// [bins * 2, length]: the cosine and minus sine of each bin, or plus sine for an inverse transform.
Var fourier_matrix(Builder& builder, int64_t length, int64_t bins, double factor, bool inverse = false) {
  std::vector<float> values;
  for (int64_t row = 0; row < 2 * bins; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      const double angle =
          2 * std::numbers::pi * static_cast<double>(row / 2 * i % length) / static_cast<double>(length);
      values.push_back(
          static_cast<float>(factor * (row % 2 == 0 ? std::cos(angle) : std::sin(inverse ? angle : -angle))));
    }
  }
  return builder.constant(Tensor::of({2 * bins, length}, values));
}

Var multiply(Var a, Var b) {
  return stack({real_part(a) * real_part(b) - imaginary_part(a) * imaginary_part(b),
                real_part(a) * imaginary_part(b) + imaginary_part(a) * real_part(b)},
               -1);
}

/// Along one axis of real values, which gives the first `bins`.
Var transform_reals(Var x, int64_t axis, int64_t bins, double factor, bool inverse = false) {
  const Var rows = swap_axes(x, axis, -1);
  const Var flat = linear(rows, fourier_matrix(x.builder(), x.size(axis), bins, factor, inverse), std::nullopt);
  return swap_axes(reshape(flat, joined(sub_list(rows.shape(), 0, rows.rank() - 1), {bins, 2})), axis, -2);
}

Var transform_pairs(Var pairs, int64_t axis, double factor, bool inverse) {
  const Var of_real = transform_reals(real_part(pairs), axis, pairs.size(axis), factor, inverse);
  const Var of_imaginary = transform_reals(imaginary_part(pairs), axis, pairs.size(axis), factor, inverse);
  return stack({real_part(of_real) - imaginary_part(of_imaginary), imaginary_part(of_real) + real_part(of_imaginary)},
               -1);
}

/// From the first half of a spectrum back to `length` real values.
Var transform_to_reals(Var pairs, int64_t axis, int64_t length, double factor) {
  const int64_t bins = std::min(pairs.size(axis), length / 2 + 1);
  std::vector<float> counts;
  for (int64_t row = 0; row < 2 * bins; ++row) counts.push_back(row < 2 || row / 2 * 2 == length ? 1 : 2);
  const Var matrix = fourier_matrix(pairs.builder(), length, bins, factor) *
                     pairs.builder().constant(Tensor::of({2 * bins, 1}, counts));
  const Var rows = swap_axes(narrow(pairs, axis, 0, bins), axis, -2);
  return swap_axes(matmul(merge_axes(rows, rows.rank() - 2, rows.rank()), matrix), axis, -1);
}

/// What both spellings of a transform say: torch.fft's functions, and the three operators that they decompose into.
struct Transform {
  explicit Transform(Call& call) : x(call.self()), is_real(!is_complex(call, "self")) {
    const std::string& name = call.name();
    const int64_t rank = x.rank() - (is_real ? 0 : 1);
    to_reals = name == "_fft_c2r" || name.starts_with("fft_irfft");
    one_sided = call.flag("onesided", name.starts_with("fft_rfft"));
    inverse = to_reals || name.starts_with("fft_ifft") || !call.flag("forward", true);
    lengths = joined(call.integers("n"), call.integers("s"));
    axes = call.integers("dim");
    if (axes.empty()) {
      const int64_t all = lengths.empty() ? rank : std::ssize(lengths);
      axes = sequence(name.ends_with('n') ? -all : (name.ends_with('2') ? -2 : -1), 0);
    }
    for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
    lengths.resize(axes.size(), -1);
    if (to_reals && lengths.back() < 0) lengths.back() = call.integer("last_dim_size", 2 * (x.size(axes.back()) - 1));
    const std::string norm = call.text("norm", "backward");
    const bool divides = norm == (inverse ? "backward" : "forward");
    exponent = call.real("normalization", norm == "ortho" ? 1 : (divides ? 2 : 0)) / -2;
  }

  Var run() {
    for (size_t i = 0; i < axes.size(); ++i) {
      if (lengths[i] < 0) lengths[i] = x.size(axes[i]);
      if (to_reals && i + 1 == axes.size()) continue;
      x = pad_like_torch(x, joined(Ints(2 * (x.rank() - 1 - axes[i]), 0), {0, lengths[i] - x.size(axes[i])}),
                         "constant");
    }
    const auto factor = [&](size_t i) { return std::pow(static_cast<double>(lengths[i]), exponent); };
    const size_t last = axes.size() - 1;
    if (is_real)
      x = transform_reals(x, axes[last], one_sided ? lengths[last] / 2 + 1 : lengths[last], factor(last), inverse);
    for (size_t i = 0; i < (is_real || to_reals ? last : axes.size()); ++i)
      x = transform_pairs(x, axes[i], factor(i), inverse);
    return to_reals ? transform_to_reals(x, axes[last], lengths[last], factor(last)) : x;
  }

  Var x;
  bool is_real;
  bool to_reals;
  bool one_sided;
  bool inverse;
  Ints axes;
  Ints lengths;
  double exponent;
};

Results short_time_transform(Call& call) {
  call.ignore({"return_complex"});
  if (call.flag("align_to_window")) fail("hexcast does not support align_to_window; pad the signal instead");
  const int64_t length = call.integer("n_fft");
  const int64_t window_length = call.integer("win_length", length);
  Var window = call.has("window") ? call.tensor("window") : full(call.builder(), DType::F32, {window_length}, 1);
  const int64_t before = (length - window_length) / 2;
  window = pad_like_torch(window, {before, length - window_length - before}, "constant");

  Var signal = reshape(call.self(), {-1, 1, 1, call.self().size(-1)});
  const std::string mode = call.text("pad_mode", "reflect");
  if (call.flag("center", call.overload() == "center")) signal = pad_like_torch(signal, {length / 2, length / 2}, mode);
  const int64_t bins = call.flag("onesided", true) ? length / 2 + 1 : length;
  const double factor = call.flag("normalized") ? 1 / std::sqrt(static_cast<double>(length)) : 1;
  const Var filters = reshape(fourier_matrix(call.builder(), length, bins, factor) * window, {2 * bins, 1, 1, length});
  const Conv conv = {{1, call.integer("hop_length", length / 4)}, {0, 0}, {1, 1}};
  const Shape batch = sub_list(call.self().shape(), 0, call.self().rank() - 1);
  return swap_axes(reshape(call.builder().add(conv, {signal, filters}), joined(batch, {bins, 2, -1})), -1, -2);
}

Results from_parts(Call& call) {
  const bool is_polar = call.name() == "polar";
  const Var first = call.self();
  const Var second = call.tensor(is_polar ? "angle" : "imag");
  const Shape shape = broadcast(first.shape(), second.shape());
  if (is_polar) return stack({first * apply(kCos, second), first * apply(kSin, second)}, -1);
  return stack({broadcast_to(first, shape), broadcast_to(second, shape)}, -1);
}

/// An operator that only moves elements moves the two parts alike.
Results move_parts(Call& call) {
  Vars results;
  std::vector<Vars> parts;
  for (const int64_t part : {0, 1})
    parts.push_back(call.with_complex_part(part, find_operator(call.name())->convert).outputs);
  for (size_t i = 0; i < parts[0].size(); ++i) results.push_back(stack({parts[0][i], parts[1][i]}, -1));
  return results;
}

constexpr std::string_view kTransforms =
    "fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn fft_irfft fft_irfft2 "
    "fft_irfftn "
    "_fft_r2c _fft_c2c _fft_c2r";

Results transform(Call& call) { return Transform(call).run(); }

}  // namespace

Operators signal_operators() {
  return {
      {"stft", short_time_transform},
      {kTransforms, transform},
      {"view_as_complex", [](Call& call) { return call.self(); }},
      {"complex polar", from_parts},
  };
}

const Operator* find_complex_operator(std::string_view name) {
  static const Operators operators = {
      {kTransforms, transform},
      {"view_as_real", [](Call& call) { return call.self(); }},
      {"real", [](Call& call) { return real_part(call.self()); }},
      {"imag", [](Call& call) { return imaginary_part(call.self()); }},
      {"abs", [](Call& call) { return squeeze(vector_norm(call.self(), 2, {-1}), -1); }},
      {"conj _conj conj_physical",
       [](Call& call) { return stack({real_part(call.self()), -imaginary_part(call.self())}, -1); }},
      {"add", [](Call& call) { return pairs_of(call, "self") + pairs_of(call, "other"); }},
      {"sub", [](Call& call) { return pairs_of(call, "self") - pairs_of(call, "other"); }},
      {"mul", [](Call& call) { return multiply(pairs_of(call, "self"), pairs_of(call, "other")); }},
      {"alias clone contiguous view reshape flatten squeeze unsqueeze permute transpose expand slice select",
       move_parts},
  };
  const auto found = std::ranges::find_if(
      operators, [&](const Operator& each) { return std::ranges::count(split(each.names, ' '), name) > 0; });
  return found == operators.end() ? nullptr : &*found;
}

}  // namespace hexcast::aten
