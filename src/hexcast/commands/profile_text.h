#pragma once

#include "hexcast/analysis/profile.h"

namespace hexcast::commands {

/// The tables, each cut after its most costly rows.
std::string profile_text(const analysis::Profile& profile);

}  // namespace hexcast::commands
