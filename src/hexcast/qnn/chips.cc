#include "hexcast/qnn/chips.h"

#include <algorithm>

#include "hexcast/base/error.h"

namespace hexcast::qnn {

bool Chip::has_latency_estimate() const {
  const auto is_this = [&](const char* other) { return find_chip(other).soc_model == soc_model; };
  return is_this("SA8255") || is_this("QCS9100") || is_this("SA8797");
}

std::string Chip::describe() const { return format("{} (HTP v{}, {} MB VTCM)", name, arch, vtcm_mb); }

const std::vector<Chip>& known_chips() {
  // `has_fp16` is what Qualcomm's validator answers.
  static const std::vector<Chip> chips = {
      {"SA8295", 39, 68, 8},           //
      {"SA8540", 62, 68, 8},           //
      {"SM8350", 30, 68, 4},           //
      {"QCM6490", 93, 68, 2, false},   //
      {"SM8450", 36, 69, 8},           //
      {"SM8475", 42, 69, 8},           //
      {"SXR2230P", 53, 69, 8},         //
      {"SM8550", 43, 73, 8},           //
      {"SM7675", 70, 73, 4, false},    //
      {"SM8635", 68, 73, 4, false},    //
      {"SC8380XP", 60, 73, 8},         //
      {"SA8255", 52, 73, 8},           //
      {"QCS9100", 77, 73, 8},          //
      {"SSG2115P", 46, 73, 2, false},  //
      {"SSG2125P", 58, 73, 2, false},  //
      {"SXR1230P", 45, 73, 2, false},  //
      {"SM8650", 57, 75, 8},           //
      {"SM8750", 69, 79, 8},           //
      {"SXR2330P", 75, 79, 8},         //
      {"SM8850", 87, 81, 8},           //
      {"SM8845", 97, 81, 8},           //
      {"SC8480XP", 88, 81, 8},         //
      {"SA8797", 72, 81, 16},          //
      {"SAR2230P", 95, 81, 4, false},  //
      {"SW6100", 96, 81, 4, false},    //
  };
  return chips;
}

Chip find_chip(const std::string& name) {
  std::vector<std::string> names;
  for (const Chip& chip : known_chips()) {
    if (equals_ignoring_case(chip.name, name)) return chip;
    names.push_back(chip.name);
  }
  std::ranges::sort(names);
  fail("unknown chip {}{}; choose one of {}, or describe it with {}, {} and {}", name, suggestion(name, names),
       join(names, ", "), spelled("soc_id"), spelled("htp_arch"), spelled("vtcm_mb"));
}

Chip make_chip(uint32_t soc_model, uint32_t arch, uint32_t vtcm_mb) {
  const auto known = std::ranges::find(known_chips(), soc_model, &Chip::soc_model);
  Chip chip = known != known_chips().end() ? *known : Chip{format("SoC {}", soc_model), soc_model};
  chip.arch = arch;
  chip.vtcm_mb = vtcm_mb;
  return chip;
}

}  // namespace hexcast::qnn
