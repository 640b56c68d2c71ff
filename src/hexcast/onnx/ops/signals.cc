// ONNX holds a complex tensor with a last axis of 2, and a real one with a last axis of 1.

#include "hexcast/aten/ops/signals.h"

#include "hexcast/onnx/ops/common.h"

namespace hexcast::onnx {
namespace {

using aten::Complex;

Complex parts_of(Var x) {
  if (x.rank() < 2 || (x.size(-1) != 1 && x.size(-1) != 2)) fail("needs a last axis of 1 or 2");
  return x.size(-1) == 1 ? aten::as_complex(squeeze(x, -1)) : Complex{select(x, -1, 0), select(x, -1, 1)};
}

int64_t checked_length(int64_t length) {
  if (length < 1) fail("needs a positive length");
  require_table({length, length});
  return length;
}

Results fourier_transform(Call& call) {
  const Complex z = parts_of(call.input(0));
  const int64_t given = call.has_input(2) ? call.fixed_integer(2) : call.integer("axis", call.opset() < 20 ? 1 : -2);
  const int64_t axis = resolve_axis(given, z.real.rank() + 1);
  const bool is_inverse = call.flag("inverse");
  const bool is_onesided = call.flag("onesided");
  const int64_t size = z.real.size(axis);
  const int64_t usual = is_inverse && is_onesided ? 2 * (size - 1) : size;
  const int64_t length = checked_length(call.has_input(1) ? call.fixed_integer(1) : usual);
  const double factor = is_inverse ? 1 / static_cast<double>(length) : 1;
  if (is_inverse && is_onesided) return unsqueeze(aten::transform_to_reals(z, axis, length, factor), -1);
  const Complex fitted = aten::each_part(z, [&](Var x) { return aten::with_length(x, axis, length); });
  const Complex result = aten::transform_axis(fitted, axis, is_onesided ? length / 2 + 1 : length, factor, is_inverse);
  return stack({result.real, result.imaginary}, -1);
}

Results short_time_transform(Call& call) {
  // PyTorch's exporters leave the last axis out.
  const Var given = call.input(0).rank() == 2 ? unsqueeze(call.input(0), -1) : call.input(0, 3);
  const Complex signal = aten::each_part(parts_of(given), [](Var x) { return reshape(x, {x.size(0), 1, 1, -1}); });
  int64_t length = call.has_input(2) ? call.input(2, 1).size(0) : given.size(1);
  length = checked_length(call.has_input(3) ? call.fixed_integer(3) : length);
  const Var window = call.has_input(2) ? call.input(2) : full(call.builder(), DType::F32, {length}, 1);
  if (window.size(0) != length) fail("its window does not have the length of its frames");
  const int64_t hop = std::min(call.fixed_integer(1), kMostElements);
  const int64_t bins = call.flag("onesided", true) ? length / 2 + 1 : length;
  const Complex frames = aten::frame_spectra(signal, aten::as_complex(window), hop, bins, 1);
  return swap_axes(stack({squeeze(frames.real, 2), squeeze(frames.imaginary, 2)}, -1), 1, 2);
}

}  // namespace

Operators signal_operators() { return {{"DFT", fourier_transform}, {"STFT", short_time_transform}}; }

}  // namespace hexcast::onnx
