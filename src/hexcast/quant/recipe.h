#pragma once

#include "hexcast/base/digest.h"
#include "hexcast/base/file.h"
#include "hexcast/ir/graph.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::quant {

/// Sets some fields of a node's Choice. A node must match one pattern from each list that is not empty.
struct Rule {
  std::vector<std::string> modules = {};
  std::vector<std::string> ops = {};
  std::vector<std::string> tensors = {};

  std::optional<Scheme> scheme = std::nullopt;
  std::optional<bool> on_cpu = std::nullopt;
  std::optional<ir::Range> range = std::nullopt;
  std::optional<bool> shares = std::nullopt;
  /// The rule's line in the recipe, for error messages.
  size_t line = 0;

  void apply_to(Choice& choice) const;
};

/// Another way to run what the NPU gets wrong. It applies to the quantized graph, and so changes no encoding.
struct Repair {
  /// Empty if the repair is a form of the whole graph.
  std::vector<std::string> tensors;
  /// "fp16", "cpu", or the form's name.
  std::string use;

  bool operator==(const Repair&) const = default;
};

/// All that decides how a model is quantized, apart from the samples and the chip.
struct Recipe {
  Options options = {};
  /// Where rules conflict, the later one wins.
  std::vector<Rule> rules = {};
  std::vector<Repair> repairs = {};
};

/// What the file leaves out is as in `defaults`.
Recipe read_recipe(const Path& path, const Options& defaults = {});
std::string to_toml(const Recipe& recipe);
/// A digest of all in the recipe that decides the encodings, with what the chip can do.
Digest digest_of(Recipe recipe);

/// Returns, for each node, the rules that match it. Fails if a pattern matches nothing.
std::vector<std::vector<const Rule*>> match_rules(const ir::Graph& graph, const std::vector<Rule>& rules);
Choices choices_of(const ir::Graph& graph, const Recipe& recipe);

}  // namespace hexcast::quant
