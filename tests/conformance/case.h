#pragma once

#include <map>
#include <string>

#include "hexcast/ir/compose.h"
#include "random.h"

namespace hexcast::conformance {

/// One small graph with its inputs, written as "conv chip=v79 precision=fp16 width=8".
struct Case {
  std::string family;
  /// A knob that is not here has its first choice.
  std::map<std::string, std::string> knobs = {};

  static Case parse(std::string_view text);
  std::string text() const;
  std::string get(const std::string& knob) const;
  Case with(const std::string& knob, const std::string& choice) const;
};

/// What a family builds its graph with.
class Draft {
 public:
  explicit Draft(Case chosen) : case_(std::move(chosen)) {}

  std::string text(const std::string& knob) const { return case_.get(knob); }
  bool is(const std::string& knob, std::string_view choice) const { return text(knob) == choice; }
  int64_t number(const std::string& knob) const { return std::stoll(text(knob)); }
  /// From "2x3x8".
  Shape shape(const std::string& knob = "shape") const;
  /// From "-30:2".
  ir::Range range(const std::string& knob) const;

  ir::Var input(const Tensor& values);
  /// With the kind of values that the knob `values` names.
  ir::Var input(const Shape& shape);
  /// The knob says "input" or "constant".
  ir::Var input_or_constant(const std::string& knob, const Tensor& values);
  /// With `among=convs`, an image goes through a convolution that changes nothing. The NPU then keeps it in tiles.
  ir::Var convolved_if_asked(ir::Var x);

  ir::Builder builder;
  test::Random random{1};
  Tensors sample;

 private:
  bool is_among_convolutions() const { return case_.knobs.contains("among"); }

  Case case_;
};

struct Knob {
  std::string name;
  /// Between spaces, the simplest first.
  std::string choices;
  /// If not empty, only these precisions have other choices than the first.
  std::string precisions = {};
};

struct Family {
  std::string name;
  std::vector<Knob> knobs;
  /// Throws an Error if the choices do not go together.
  ir::Vars (*build)(Draft&);
  /// For each chip and precision. With 0, every combination of the choices is a case.
  size_t draws = 0;
  std::string precisions = "fp16 16 8";

  /// With those that all families have: chip, precision, encoding and levels.
  std::vector<Knob> all_knobs() const;
};

std::vector<Family> elementwise_families();
std::vector<Family> move_families();
std::vector<Family> reduction_families();
std::vector<Family> product_families();
std::vector<Family> pair_families();
std::vector<Family> chain_families();
std::vector<Family> mask_families();

const std::vector<Family>& families();
const Family& family_of(const Case& chosen);

inline constexpr const char* kChips = "v79 v73 v68";
inline constexpr const char* kShapes =
    "4x8 7 1x9 3x31 2x32 2x33 5x64 63x65 1x1023 2x1024 1x1025 1025x3 1x65535 1x65536 1x65537 65537x1 2x3x8 2x3x5x7 "
    "1x32x8x8 2x33x9x7 2x3x2x5x8";
Knob values_knob();
Knob among_knob();

/// Whether the choices go together.
bool is_valid(const Case& chosen);

/// A family's cases for one chip and precision. Drawn ones have each choice of a knob about equally often.
std::vector<Case> cases_of(const Family& family, const std::string& chip, const std::string& precision, uint64_t seed);

}  // namespace hexcast::conformance
