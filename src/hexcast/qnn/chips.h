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

  /// Products of two 16-bit tensors: 16-bit weights, attention and a LayerNorm's gain.
  bool has_16x16() const { return arch >= 73; }
  /// "SM8750 (HTP v79, 8 MB VTCM)"
  std::string describe() const;
};

const std::vector<Chip>& known_chips();

/// Ignores case. Fails with the list of known names.
Chip find_chip(const std::string& name);

/// The known chip with this id, with the given arch and memory; or an unlisted one.
Chip make_chip(uint32_t soc_model, uint32_t arch, uint32_t vtcm_mb);

}  // namespace hexcast::qnn
