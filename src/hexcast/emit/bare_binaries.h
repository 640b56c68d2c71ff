#pragma once

#include "hexcast/compiler/compiler.h"

namespace hexcast::emit {

/// Describes a module's context binaries for an app that calls QNN itself: each method's graphs in the order in which
/// they run, with their tensors and encodings. `file_of` names the file that holds a binary. The result is JSON.
std::string describe_binaries(const compiler::CompiledModule& module, const compiler::Options& options,
                              const std::function<std::string(const Bytes& binary)>& file_of);

}  // namespace hexcast::emit
