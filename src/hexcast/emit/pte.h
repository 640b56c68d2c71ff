#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/emit/runtimes.h"
#include "hexcast/formats/pte/facts.h"

// From the compiler's result to a program for ExecuTorch.

namespace hexcast::emit {

/// Who supplies the memory of a method's inputs and outputs.
enum class PortMemory : uint8_t { AsTheSettingsSay, Callers };

/// Each binary is freed once it is packed, unless the caller keeps a copy of the module.
pte::Program to_pte(compiler::CompiledModule module, const compiler::Options& options,
                    PortMemory memory = PortMemory::AsTheSettingsSay);

/// The facts of one method, without those of the whole file.
pte::Facts facts_of(const compiler::CompiledMethod& method);

/// Fails unless a ready context binary has a graph, and suits the chip.
void require_for_chip(const qnn::BinaryInfo& info, const qnn::Chip& chip);

/// Wraps a ready context binary, with one method for each of its graphs.
pte::Program wrap_binary(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options);

}  // namespace hexcast::emit
