#include "hexcast/emit/runtimes.h"

#include "hexcast/aten/speller.h"
#include "hexcast/base/text.h"

namespace hexcast::emit {
namespace {

// hexcast checks every format with its own CPU kernels, which are ExecuTorch's. ONNX has an op for each of them.
constexpr compiler::RuntimeRules kOnnxRuntime = {.name = "ONNX Runtime", .has_cpu_kernels = aten::has_cpu_kernels};

constexpr compiler::RuntimeRules kBareBinary = {
    .name = "a bare context binary",
    .has_cpu_kernels = [](const ir::Graph&, const ir::Node&) { return false; },
    .hides_ports = false,
};

}  // namespace

// ExecuTorch parses tensor names for "input_<position>_", "output_" and "mutbuf_", so they never include the user's.
constexpr compiler::RuntimeRules kExecuTorch = {
    .name = "ExecuTorch",
    .has_cpu_kernels = aten::has_cpu_kernels,
    .input_name = [](size_t position) { return format("input_{}_", position); },
    .output_name = [](size_t tensor) { return format("output_{}", tensor); },
};

const compiler::RuntimeRules& rules_for(std::string_view format) {
  if (format == "onnx") return kOnnxRuntime;
  return format == "bin" ? kBareBinary : kExecuTorch;
}

}  // namespace hexcast::emit
