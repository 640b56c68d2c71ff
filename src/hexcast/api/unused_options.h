#pragma once

#include "hexcast/api/hexcast.h"

// An option that would have no effect is an error, as whoever gave it expects one.

namespace hexcast::api {

/// Refuses each of the listed options, or of those in the listed groups, that differs from its default. The names are
/// separated by spaces, and the reason follows "has no effect".
template <class Options>
void refuse_changed(Options given, std::string_view names, std::string_view reason) {
  const OptionList list = options_of(given);
  const std::vector<std::string> listed = split(names, ' ');
  for (const Option& option : list.all()) {
    const bool is_listed = std::ranges::count(listed, option.name()) + std::ranges::count(listed, option.group) > 0;
    // Two switches may set one field, and the one that is off was not given.
    if (is_listed && option.is_changed() && option.get() != OptionValue(false)) option.refuse(reason);
  }
}

inline void require_encodings_for_ports(const CompileSettings& settings, bool is_quantized) {
  if (!is_quantized) refuse_changed(settings, "quantized_io", "on a model that runs in fp16");
}

/// A command that `compiles` has another use for `shared_buffer` and `htp_performance_mode`.
void refuse_unused_device_options(DeviceOptions device, bool compiles);

}  // namespace hexcast::api
