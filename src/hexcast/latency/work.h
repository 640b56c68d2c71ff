#pragma once

#include <map>
#include <string>

#include "hexcast/ir/graph.h"

namespace hexcast::latency {

/// Amounts by kind, such as the multiply-adds of "product_fp16" or the bytes of "transpose".
using Work = std::map<std::string, double>;

/// Counts what the NPU does for a node of a graph that is laid out, and whose conversions are explicit.
Work npu_work(const ir::Graph& graph, const ir::Node& node, uint32_t vtcm_mb);

/// The bytes of a graph's inputs and outputs.
double port_bytes(const ir::Graph& graph);

/// Whether this kind of work is that of activations, norms or elementwise ops.
bool is_vector_work(std::string_view kind);

}  // namespace hexcast::latency
