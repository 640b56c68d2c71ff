#pragma once

#include "hexcast/compiler/placement.h"
#include "hexcast/latency/prediction.h"

namespace hexcast::compiler {

/// A method in one form, from its placement to its binaries.
struct Candidate {
  Form form;
  std::shared_ptr<const Placement> placement;
  /// The segments point into the placement.
  std::vector<Segment> segments = {};
  /// There is one binary for each segment on the NPU, or none if the compiler failed on any. Its `costs` are those of
  /// this method alone, although the binary may hold other methods too.
  std::vector<qnn::Compiled> binaries = {};
  /// The compiler's estimate for the reference chip of latency predictions, if it was asked.
  std::optional<qnn::Costs> reference = std::nullopt;

  /// The sum of all binaries' costs; empty if there is no binary.
  std::optional<qnn::Costs> costs() const;
  latency::Prediction predict(const qnn::Chip& chip) const;
};

Candidate partitioned(const Form& form, Placement placement);

/// Whether a candidate differs from all earlier ones, and runs on the same processors as the first.
bool is_worth_trying(const Candidate& next, const std::vector<Candidate>& earlier);

/// Compiles the forms of one method side by side. Only the first must succeed.
void compile_candidates(Toolchain& toolchain, std::vector<Candidate>& candidates, const std::string& method);

struct NamedCandidate {
  std::string method;
  Candidate* candidate;
};

/// Compiles the nth NPU segments of all the methods into one binary. Beside that, it gets the reference chip's estimate
/// for the `estimated` candidates.
void compile_together(Toolchain& toolchain, const std::vector<NamedCandidate>& methods, bool share_weights,
                      const std::vector<NamedCandidate>& estimated = {});

/// Returns the candidate with the lowest latency, or with the fewest bytes moved if the chip has no latency estimate.
const Candidate& cheapest(const std::vector<Candidate>& candidates);

}  // namespace hexcast::compiler
