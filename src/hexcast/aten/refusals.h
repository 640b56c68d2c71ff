#pragma once

#include <string>

namespace hexcast::aten {

/// Why hexcast cannot take an operator that it has no conversion for, and what the user can do about it.
std::string why_unknown(const std::string& name, bool takes_complex);

}  // namespace hexcast::aten
