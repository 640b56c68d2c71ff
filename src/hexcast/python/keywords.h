#pragma once

#include "hexcast/commands/commands.h"
#include "hexcast/python/arrays.h"

// From Python's keywords to a command's options.

namespace hexcast::python {

/// Sets the call's options and functions. The caller's dicts must keep the functions alive while the call runs.
/// `methods` has a dict of keywords for each method.
void set_keywords(const nb::dict& keywords, const nb::dict& methods, commands::Call& call);

}  // namespace hexcast::python
