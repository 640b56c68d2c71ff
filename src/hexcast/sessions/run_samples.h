#pragma once

#include "hexcast/sessions/program_session.h"

namespace hexcast::sessions {

/// Returns a method's outputs for each sample, from the device or, if that is null, from the emulator. The emulator
/// uses one core, so several of them share the samples where that is worth their start.
std::vector<Tensors> run_samples(const Path& path, const pte::Program& program, const std::string& method,
                                 const qnn::Settings& qnn, device::Device* device, size_t count,
                                 const std::function<Tensors(size_t)>& read);

}  // namespace hexcast::sessions
