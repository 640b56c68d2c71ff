#pragma once

#include "hexcast/formats/pte/program.h"

namespace hexcast::pte {

/// What a delegate of ExecuTorch's QnnBackend holds.
struct QnnDelegate {
  Bytes context_binary;
  uint32_t soc_model = 0;
  uint32_t arch = 0;
  uint32_t vtcm_mb = 0;
  bool fp16 = false;
  bool shared_buffer = false;
  /// Whether the context binary was precompiled. Its inputs and outputs are then matched by position, not by name.
  bool from_context_binary = false;
};

Delegate pack(const QnnDelegate& delegate);

/// Whether the context binary still has the hash that `pack` stored. Use this only on a delegate that `pack` made.
bool is_as_packed(const Delegate& delegate);

/// Fails for another backend's delegate.
QnnDelegate unpack(const Delegate& delegate);

}  // namespace hexcast::pte
