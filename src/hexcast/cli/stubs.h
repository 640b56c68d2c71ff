#pragma once

#include <string>

namespace hexcast::cli {

/// python/hexcast/_options.py: the keywords of each command, with their types.
std::string python_stubs();

}  // namespace hexcast::cli
