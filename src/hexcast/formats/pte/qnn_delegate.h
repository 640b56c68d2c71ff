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
  /// The binary came ready-made. Its inputs and outputs are then matched by position, whatever their names.
  bool from_context_binary = false;
};

Delegate pack(const QnnDelegate& delegate);

/// Only for a delegate that `pack` made: whether its binary still has the hash that it had then.
bool is_as_packed(const Delegate& delegate);

/// Fails for another backend's delegate.
QnnDelegate unpack(const Delegate& delegate);

}  // namespace hexcast::pte
