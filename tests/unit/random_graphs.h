#pragma once

#include "hexcast/ir/compose.h"
#include "random.h"

namespace hexcast::test {

struct RandomGraph {
  ir::Graph graph;
  Tensors sample;
};

/// The kinds of op that graphs are drawn from.
std::vector<std::string> op_kinds();

/// One op of that kind, with random shapes and attributes.
RandomGraph draw_op(const std::string& kind, uint64_t seed);

/// Several ops with branches, all smooth, so that a small error stays small.
RandomGraph draw_graph(uint64_t seed);

}  // namespace hexcast::test
