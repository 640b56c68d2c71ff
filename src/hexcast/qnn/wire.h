#pragma once

#include "hexcast/base/serialize.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/loaded_binary.h"

// How hexcast and its worker talk. Both are built together, so nothing is versioned. A request is a Request and its
// arguments; a reply is an error text, then the result if that text is empty.

namespace hexcast::qnn {

enum class Request : uint8_t {
  Open,
  Validate,
  BeginBinary,
  AddGraph,
  FinishBinary,
  Describe,
  Load,
  Execute,
  Profile,
  Release
};

auto fields(Is<Chip> auto& x) { return std::tie(x.name, x.soc_model, x.arch, x.vtcm_mb); }
auto fields(Is<Quantization> auto& x) { return std::tie(x.scales, x.zero_points, x.axis, x.bits, x.block_multiples); }
auto fields(Is<TensorSpec> auto& x) { return std::tie(x.name, x.kind, x.type, x.shape, x.quantization, x.data); }
auto fields(Is<Parameter> auto& x) { return std::tie(x.name, x.type, x.shape, x.words); }
auto fields(Is<Operation> auto& x) { return std::tie(x.name, x.type, x.parameters, x.inputs, x.outputs); }
auto fields(Is<Graph> auto& x) { return std::tie(x.name, x.tensors, x.operations, x.optimization_level); }
auto fields(Is<LoadOptions> auto& x) { return std::tie(x.profile, x.spill_fill_bytes); }

auto fields(Is<Costs> auto& x) { return std::tie(x.read_bytes, x.written_bytes, x.microseconds); }
auto fields(Is<ProfileEvent> auto& x) { return std::tie(x.name, x.value); }
auto fields(Is<GraphInfo> auto& x) { return std::tie(x.name, x.inputs, x.outputs, x.spill_fill_bytes); }
auto fields(Is<BinaryInfo> auto& x) { return std::tie(x.sdk_version, x.soc_model, x.arch, x.graphs); }
auto fields(Is<Compiled> auto& x) { return std::tie(x.binary, x.info, x.costs); }

}  // namespace hexcast::qnn
