#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hexcast::qnn {

struct Chip {
  std::string name;
  uint32_t soc_model = 0;
  uint32_t arch = 0;  ///< 79 for HTP v79.
  uint32_t vtcm_mb = 8;
  bool has_fp16 = true;

  /// Whether the chip multiplies two 16-bit tensors, as 16-bit weights, attention matmuls and a LayerNorm's gain need.
  bool has_16x16() const { return arch >= 73; }
  /// Whether Qualcomm's compiler estimates a graph's latency on this chip.
  bool has_latency_estimate() const;
  /// "SM8750 (HTP v79, 8 MB VTCM)"
  std::string describe() const;
};

const std::vector<Chip>& known_chips();

/// Ignores case. An unknown name fails with the list of known names.
Chip find_chip(const std::string& name);

/// Returns the chip with this id, with the given arch and VTCM size. An unknown id gives a chip with a generic name.
Chip make_chip(uint32_t soc_model, uint32_t arch, uint32_t vtcm_mb);

}  // namespace hexcast::qnn
