#pragma once

#include "hexcast/aten/ops/complex.h"

namespace hexcast::aten {

/// Computes the DFT along one axis, and returns its first `bins` bins.
Complex transform_axis(const Complex& z, int64_t axis, int64_t bins, double factor, bool inverse);

/// Transforms the first half of a spectrum back to `length` real values.
Var transform_to_reals(const Complex& z, int64_t axis, int64_t length, double factor);

/// Crops the end of an axis, or adds zeros there.
Var with_length(Var x, int64_t axis, int64_t length);

/// The STFT of a signal [batch, 1, 1, samples], as [batch, bins, 1, frames]. A frame has the window's length.
Complex frame_spectra(const Complex& signal, const Complex& window, int64_t hop, int64_t bins, double factor);

}  // namespace hexcast::aten
