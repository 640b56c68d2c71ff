#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/formats/pte/program.h"

namespace hexcast::api {

/// Writes the dump, its record, the table and the trace.
ProfileResult write_profile(const etdump::Dump& dump, const pte::Program& program, const std::string& method,
                            const Path& folder);

}  // namespace hexcast::api
