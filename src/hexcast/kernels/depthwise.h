#pragma once

#include "hexcast/kernels/epilogue.h"
#include "hexcast/kernels/windows.h"

namespace hexcast::kernels {

/// Weights are [tap, channel]. The kernel skips the taps that lie in the padding, so it needs no padded copy of x.
void convolve_depthwise(const WindowShape& shape, const float* x, const float* weights, const Epilogue& epilogue,
                        float* y);

}  // namespace hexcast::kernels
