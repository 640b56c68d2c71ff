#pragma once

#include "hexcast/compiler/compiler.h"
#include "hexcast/compiler/method_builder.h"

namespace hexcast::compiler {

/// A model in one form, from its placement to its binaries.
struct Candidate {
  Form form;
  Placement placement;
  /// They point into the placement.
  std::vector<Segment> segments = {};
  /// One for each segment on the NPU. Empty if the compiler failed on any.
  std::vector<qnn::Compiled> binaries = {};

  /// Of all binaries; empty if there is none.
  std::optional<qnn::Costs> costs() const;
};

/// The one that the options name, or else the default.
Form form_for(const Options& options);

/// Adds the forms of `forms_to_try` that differ from the first candidate, and run on the same processors.
void add_alternatives(const ir::Graph& graph, const qnn::Chip& chip, Toolchain& toolchain,
                      std::vector<Candidate>& candidates);

/// Only the first must succeed.
void compile_candidates(Toolchain& toolchain, std::vector<Candidate>& candidates);

/// With a call for each segment of a compiled candidate.
MethodBuilder method_builder_for(const Candidate& candidate, const Options& options);

/// By latency, or by bytes moved on a chip that has no estimate of that.
const Candidate& cheapest(const std::vector<Candidate>& candidates);

}  // namespace hexcast::compiler
