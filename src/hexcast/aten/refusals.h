#pragma once

#include <string>

namespace hexcast::aten {

/// Explains why hexcast has no conversion for an operator, and what the user can do about it.
std::string why_unknown(const std::string& name, bool takes_complex);

}  // namespace hexcast::aten
