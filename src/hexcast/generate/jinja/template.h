#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace hexcast::jinja {

/// Renders the part of Jinja that chat templates use, with the settings and functions of Hugging Face. Any other
/// feature throws an Error once it is reached.
std::string render(const std::string& source, const nlohmann::ordered_json& variables);

}  // namespace hexcast::jinja
