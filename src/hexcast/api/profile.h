#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/formats/profile/etdump.h"
#include "hexcast/formats/pte/program.h"

namespace hexcast::api {

bool is_profile_file(const Path& name);

/// Stages the dump, its record, the table and the trace, in a sub-folder if that is not empty.
ProfileResult write_profile(const etdump::Dump& dump, const pte::Program& program, const std::string& method,
                            const Path& pte, OutputFolder& folder, const Path& sub_folder);

}  // namespace hexcast::api
