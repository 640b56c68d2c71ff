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
  /// ExecuTorch's number for the HTP performance mode.
  int32_t performance_mode = 2;
  /// The size of the spill-fill buffer that the file's shards share, or 0 if each has its own.
  uint64_t spill_fill_bytes = 0;
};

Delegate pack(const QnnDelegate& delegate);

/// Gives each delegate that `pack` made a signature that depends on the whole program. ExecuTorch shares a loaded
/// binary among all delegates with one signature, and frees it with the first of them, even across files.
void sign_delegates(Program& program);

/// Whether the context binary differs from the hash that `pack` stored. A file from another tool has no hash.
bool is_damaged(const Delegate& delegate, bool is_from_hexcast);

/// Fails for another backend's delegate.
QnnDelegate unpack(const Delegate& delegate);

}  // namespace hexcast::pte
