// A Fourier transform becomes a matmul with its DFT matrix.

#include "hexcast/aten/ops/signals.h"

namespace hexcast::aten {
namespace {

/// Returns the DFT matrix [bins, length]: factor * exp(∓2πi * bin * position / length), with plus for the inverse.
Complex fourier_matrix(Builder& builder, int64_t length, int64_t bins, double factor, bool inverse = false) {
  std::vector<float> cosines;
  std::vector<float> sines;
  for (int64_t i = 0; i < length; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    cosines.push_back(static_cast<float>(factor * std::cos(angle)));
    // A real bin must have no imaginary part at all, or its angle would be π or -π by chance.
    sines.push_back(2 * i % length == 0 ? 0 : static_cast<float>(factor * std::sin(inverse ? angle : -angle)));
  }
  const auto matrix_of = [&](const std::vector<float>& wave) {
    Tensor matrix(DType::F32, {bins, length});
    const std::span<float> values = matrix.mutable_values<float>();
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = wave[i / length * (i % length) % length];
    return builder.constant(matrix);
  };
  return {matrix_of(cosines), matrix_of(sines)};
}

/// Returns a matrix [2 * bins, length] that maps half a spectrum to real values. The rows for the real parts come
/// first, and then the rows for the imaginary parts.
Var synthesis_matrix(Builder& builder, int64_t length, int64_t bins, double factor) {
  std::vector<float> counts;
  for (int64_t bin = 0; bin < bins; ++bin) counts.push_back(bin == 0 || 2 * bin == length ? 1 : 2);
  const Var weights = builder.constant(Tensor::of({bins, 1}, counts));
  const Complex matrix = fourier_matrix(builder, length, bins, factor);
  return concat({matrix.real * weights, matrix.imaginary * weights}, 0);
}

/// Applies a complex matrix, whose first two axes are its outputs and inputs, with one call of `product`. That is a
/// real matmul or convolution, which has its inputs and outputs along `axis`.
Complex apply_matrix(const Complex& z, const Complex& matrix, int64_t axis,
                     const std::function<Var(Var, Var)>& product) {
  Var x = z.real;
  Var weights = concat({matrix.real, matrix.imaginary}, 0);
  if (!is_zero(z.imaginary)) {
    x = concat({z.real, z.imaginary}, axis);
    weights = concat({weights, concat({-matrix.imaginary, matrix.real}, 0)}, 1);
  }
  const Var both = product(x, weights);
  const int64_t size = matrix.real.size(0);
  return {narrow(both, axis, 0, size), narrow(both, axis, size, size)};
}

Complex with_last_axis(const Complex& z, int64_t axis) {
  return each_part(z, [&](Var x) { return swap_axes(x, axis, -1); });
}

}  // namespace

Complex transform_axis(const Complex& z, int64_t axis, int64_t bins, double factor, bool inverse) {
  const Complex matrix = fourier_matrix(z.real.builder(), z.real.size(axis), bins, factor, inverse);
  const auto product = [](Var x, Var weights) { return linear(x, weights, std::nullopt); };
  return with_last_axis(apply_matrix(with_last_axis(z, axis), matrix, -1, product), axis);
}

Var transform_to_reals(const Complex& z, int64_t axis, int64_t length, double factor) {
  const int64_t bins = std::min(z.real.size(axis), length / 2 + 1);
  const Complex rows = with_last_axis(each_part(z, [&](Var x) { return narrow(x, axis, 0, bins); }), axis);
  const Var matrix = synthesis_matrix(z.real.builder(), length, bins, factor);
  if (is_zero(z.imaginary)) return swap_axes(matmul(rows.real, narrow(matrix, 0, 0, bins)), axis, -1);
  return swap_axes(matmul(concat({rows.real, rows.imaginary}, -1), matrix), axis, -1);
}

Var with_length(Var x, int64_t axis, int64_t length) {
  const int64_t later_axes = x.rank() - 1 - resolve_axis(axis, x.rank());
  return pad_like_torch(x, joined(Ints(2 * later_axes, 0), {0, length - x.size(axis)}), "constant");
}

Complex frame_spectra(const Complex& signal, const Complex& window, int64_t hop, int64_t bins, double factor) {
  Builder& builder = signal.real.builder();
  const int64_t length = window.real.size(-1);
  const Complex filters = each_part(fourier_matrix(builder, length, bins, factor) * window,
                                    [&](Var x) { return reshape(x, {bins, 1, 1, length}); });
  return apply_matrix(signal, filters, 1,
                      [&](Var x, Var weights) { return builder.add(Conv{{1, hop}, {0, 0}, {1, 1}}, {x, weights}); });
}

namespace {

/// The arguments of a transform, read from a torch.fft function or from one of the three operators that those functions
/// decompose into.
struct Transform {
  explicit Transform(Call& call) : z(complex_argument(call, "self")) {
    const std::string& name = call.name();
    const int64_t rank = z.real.rank();
    to_reals = name == "_fft_c2r" || name.starts_with("fft_irfft") || name.starts_with("fft_hfft");
    one_sided = call.flag("onesided", name.starts_with("fft_rfft") || name.starts_with("fft_ihfft"));
    inverse = name == "_fft_c2r" || name.starts_with("fft_i") || !call.flag("forward", true);
    lengths = joined(call.integers("n"), call.integers("s"));
    axes = call.integers("dim");
    if (axes.empty()) {
      const int64_t all = lengths.empty() ? rank : std::ssize(lengths);
      axes = sequence(name.ends_with('n') ? -all : (name.ends_with('2') ? -2 : -1), 0);
    }
    if (axes.empty()) fail("has no axis to transform");
    for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
    lengths.resize(axes.size(), -1);
    if (to_reals && lengths.back() < 0)
      lengths.back() = call.integer("last_dim_size", 2 * (z.real.size(axes.back()) - 1));
    const std::string norm = call.text("norm", "backward");
    const bool divides = norm == (inverse ? "backward" : "forward");
    exponent = call.real("normalization", norm == "ortho" ? 1 : (divides ? 2 : 0)) / -2;
  }

  Results run() {
    const size_t last = axes.size() - 1;
    for (size_t i = 0; i <= last; ++i) {
      if (lengths[i] < 0) lengths[i] = z.real.size(axes[i]);
      if (lengths[i] == 0) fail("has nothing to transform");
      if (!to_reals || i < last) z = each_part(z, [&](Var x) { return with_length(x, axes[i], lengths[i]); });
    }
    const auto factor = [&](size_t i) { return std::pow(static_cast<double>(lengths[i]), exponent); };
    if (!to_reals)
      z = transform_axis(z, axes[last], one_sided ? lengths[last] / 2 + 1 : lengths[last], factor(last), inverse);
    for (size_t i = 0; i < last; ++i) z = transform_axis(z, axes[i], lengths[i], factor(i), inverse);
    if (!to_reals) return z;
    return transform_to_reals(inverse ? z : conjugate(z), axes[last], lengths[last], factor(last));
  }

  Complex z;
  bool to_reals;
  bool one_sided;
  bool inverse;
  Ints axes;
  Ints lengths;
  double exponent;
};

/// The arguments that stft and istft share.
struct Framing {
  explicit Framing(Call& call)
      : length(call.integer("n_fft")),
        hop(call.integer("hop_length", length / 4)),
        window_length(call.integer("win_length", length)),
        before((length - window_length) / 2),
        window(call.has("window") ? complex_argument(call, "window")
                                  : as_complex(full(call.builder(), DType::F32, {window_length}, 1))) {
    if (length <= 0 || hop <= 0) fail("needs a positive n_fft and hop_length");
    window = each_part(window,
                       [&](Var x) { return pad_like_torch(x, {before, length - window_length - before}, "constant"); });
  }

  int64_t length;
  int64_t hop;
  int64_t window_length;
  /// The number of zeros that pad the front of a window shorter than `length`.
  int64_t before;
  Complex window;
};

Results short_time_transform(Call& call) {
  const Framing framing(call);
  const int64_t length = framing.length;
  const bool is_complex = call.is_complex("self") || call.is_complex("window");
  const bool centers = call.flag("center", call.overload() == "center");
  const int64_t margin = call.flag("align_to_window") ? framing.before : 0;
  const std::string mode = call.text("pad_mode", "reflect");
  const Complex given = complex_argument(call, "self");
  const Complex signal = each_part(given, [&](Var x) {
    x = reshape(x, {-1, 1, 1, x.size(-1)});
    return centers ? pad_like_torch(x, {length / 2, length / 2}, mode)
                   : pad_like_torch(x, {margin, margin}, "constant");
  });

  const int64_t bins = call.flag("onesided", !is_complex) ? length / 2 + 1 : length;
  const double factor = call.flag("normalized") ? 1 / std::sqrt(static_cast<double>(length)) : 1;
  const Complex frames = frame_spectra(signal, framing.window, framing.hop, bins, factor);
  const Shape shape = joined(sub_list(given.real.shape(), 0, given.real.rank() - 1), {bins, -1});
  const Complex result = each_part(frames, [&](Var x) { return reshape(x, shape); });
  if (call.flag("return_complex", is_complex)) return result;
  return stack({result.real, result.imaginary}, -1);
}

/// Overlap-add: each frame of x [batch, channels, frames] adds its channels' waves [channels, length] to the signal,
/// `hop` samples after the frame before. So each stretch of `hop` samples is a convolution over the few frames that
/// reach it.
Var overlap_and_add(Var x, Var waves, int64_t hop) {
  const int64_t taps = divide_up(waves.size(1), hop);
  const Var pieces = flip(reshape(with_length(waves, 1, taps * hop), {-1, 1, taps, hop}), 2);
  const Var padded = pad_like_torch(unsqueeze(x, 2), {taps - 1, taps - 1}, "constant");
  const Var stretches = x.builder().add(Conv{{1, 1}, {0, 0}, {1, 1}}, {padded, move_axis(pieces, 3, 0)});
  return reshape(move_axis(stretches, 1, 3), {x.size(0), -1});
}

Results inverse_short_time_transform(Call& call) {
  Builder& builder = call.builder();
  const Framing framing(call);
  const int64_t length = framing.length;
  const Complex given = complex_argument(call, "self");
  const int64_t bins = given.real.size(-2);
  const int64_t frames = given.real.size(-1);
  const Var x = reshape(concat({given.real, given.imaginary}, -2), {-1, 2 * bins, frames});
  const double factor = std::pow(static_cast<double>(length), call.flag("normalized") ? -0.5 : -1);

  const int64_t begin = call.flag("center", true) ? length / 2 : 0;
  const int64_t covered = length + framing.hop * (frames - 1) - begin;
  const int64_t wanted = call.integer("length", covered - begin);
  const auto synthesize = [&](Var input, const Complex& waves) {
    return each_part(waves, [&](Var part) {
      return narrow(overlap_and_add(input, part, framing.hop), 1, begin, std::min(wanted, covered));
    });
  };
  const bool gives_complex = call.flag("return_complex");
  call.ignore({"onesided"});
  const auto waves = [&]() -> Complex {
    if (gives_complex) {
      const Complex matrix = fourier_matrix(builder, length, bins, factor, true);
      return {concat({matrix.real, -matrix.imaginary}, 0), concat({matrix.imaginary, matrix.real}, 0)};
    }
    // PyTorch reads only the first half of a two-sided spectrum.
    const int64_t half = length / 2 + 1;
    const Var matrix = reshape(synthesis_matrix(builder, length, half, factor), {2, half, length});
    return as_complex(reshape(with_length(matrix, 1, bins), {2 * bins, length}));
  };
  const Complex sums = synthesize(x, waves() * framing.window);
  const Complex squares = each_part(framing.window * framing.window, [](Var part) { return unsqueeze(part, 0); });
  const Complex envelope = synthesize(full(builder, DType::F32, {1, 1, frames}, 1), squares);
  const Shape shape = joined(sub_list(given.real.shape(), 0, given.real.rank() - 2), {wanted});
  const Complex result =
      each_part(sums * reciprocal(envelope), [&](Var part) { return reshape(with_length(part, 1, wanted), shape); });
  if (gives_complex) return result;
  return result.real;
}

Results shift_spectrum(Call& call) {
  Ints axes = call.integers("dim");
  const auto shift = [&](Var x) {
    for (const int64_t axis : axes.empty() ? sequence(0, x.rank()) : axes) {
      const int64_t size = x.size(axis);
      const int64_t first = call.name() == "fft_fftshift" ? size - size / 2 : size / 2;
      x = concat({narrow(x, axis, first, size - first), narrow(x, axis, 0, first)}, axis);
    }
    return x;
  };
  if (call.is_complex("self")) return each_part(complex_argument(call, "self"), shift);
  return shift(call.self());
}

Results bin_frequencies(Call& call) {
  const int64_t length = call.integer("n");
  const bool is_half = call.name() == "fft_rfftfreq";
  const Ints bins =
      is_half ? sequence(0, length / 2 + 1) : joined(sequence(0, (length + 1) / 2), sequence(-length / 2, 0));
  return to_float(indices_of(call.builder(), bins)) / (static_cast<double>(length) * call.real("d", 1));
}

}  // namespace

Operators signal_operators() {
  return {
      {"stft", short_time_transform},
      {"istft", inverse_short_time_transform},
      {"fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn fft_irfft fft_irfft2 "
       "fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 fft_ihfftn _fft_r2c _fft_c2c _fft_c2r",
       [](Call& call) { return Transform(call).run(); }},
      {"fft_fftshift fft_ifftshift", shift_spectrum},
      {"fft_fftfreq fft_rfftfreq", bin_frequencies},
      {"angle", [](Call& call) { return to_float(apply(kLess, real_input(call), 0)) * std::numbers::pi; }},
  };
}

}  // namespace hexcast::aten
