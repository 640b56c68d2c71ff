#include "hexcast/emit/executorch.h"

#include "hexcast/aten/speller.h"
#include "hexcast/base/text.h"

namespace hexcast::emit {

// ExecuTorch parses tensor names for "input_<position>_", "output_" and "mutbuf_", so they never include the user's.
constexpr compiler::RuntimeRules kExecuTorch = {
    .name = "ExecuTorch",
    .has_cpu_kernels = aten::has_cpu_kernels,
    .input_name = [](size_t position) { return format("input_{}_", position); },
    .output_name = [](size_t tensor) { return format("output_{}", tensor); },
};

}  // namespace hexcast::emit
