#pragma once

#include <deque>
#include <limits>
#include <map>
#include <utility>
#include <variant>

#include "hexcast/base/sources.h"

// A struct of options has a member `declare`, which gives each field its names and its help. The command line, Python's
// keywords and stubs, the keys of a recipe and docs/reference.md all follow from that.

namespace hexcast {

/// The static shape for each dynamic input, by name. An unlisted input keeps the shape of the archive's sample input.
using InputShapes = std::map<std::string, Shape>;

/// What a user may give for an option. A text is parsed as the command line spells the option's type.
using OptionValue =
    std::variant<bool, int64_t, double, std::string, std::vector<double>, std::vector<std::string>, InputShapes>;

struct Option {
  using Field = std::variant<bool*, std::optional<bool>*, int*, uint32_t*, int64_t*, std::optional<int64_t>*,
                             std::optional<uint64_t>*, double*, std::optional<double>*, std::string*, Path*, Ints*,
                             std::vector<float>*, std::vector<std::string>*, InputShapes*, InputFile*, SampleSource*,
                             LabelSource*>;
  enum class Type : uint8_t { Switch, Integer, Real, Text, Path, Sizes, Reals, Texts, Shapes, Model, Samples, Labels };

  // The following methods refine an option's declaration.
  Option& required();
  /// The help, the reference and the stubs leave the option out.
  Option& hidden();
  /// Makes the switch set its field to false.
  Option& inverted();
  /// The help shows this in brackets, in place of the field's default. An empty text shows nothing.
  Option& defaults_to(std::string text);
  Option& within(double least, double most = std::numeric_limits<double>::max());
  Option& positive() { return within(std::numeric_limits<double>::min()); }
  Option& one_of(std::vector<std::string> texts);
  /// A recipe may set the option too, by its first name.
  Option& in_recipes();

  const std::string& name() const { return names.front(); }
  Type type() const;
  bool takes_several() const;
  /// The help, with the default.
  std::string description() const;

  /// Throws a UsageError if the value does not suit the option.
  void set(const OptionValue& value);
  /// Returns nothing for an optional field without a value.
  std::optional<OptionValue> get() const;
  /// Whether the field has another value than when it was declared.
  bool is_changed() const { return get() != initial; }
  /// Throws a UsageError for a given option that would be ignored. In the message, `reason` follows "has no effect".
  [[noreturn]] void refuse(std::string_view reason) const;

  std::vector<std::string> names;
  /// The short flag, if there is one.
  std::string letter;
  std::string help;
  std::string group;
  /// One option may set several fields, as `no_cache` does in a build.
  std::vector<Field> fields;
  std::optional<OptionValue> initial;
  std::optional<std::string> default_text;
  double lowest = std::numeric_limits<double>::lowest();
  double highest = std::numeric_limits<double>::max();
  std::vector<std::string> choices;
  bool is_required = false;
  bool is_hidden = false;
  bool is_inverted = false;
  bool is_in_recipes = false;
  /// Whether the user named the option. A switch that Python sets to False does not count.
  bool is_given = false;
};

/// The options point into the struct that declared them, which must outlive the list.
class OptionList {
 public:
  /// `names` are separated by spaces, and a one-letter name is the short flag. If the list has the option already, that
  /// option gains the field, and a non-empty `help` replaces its help.
  Option& add(Option::Field field, std::string_view names, std::string help);

  /// The options that `declare` adds stand under this heading in the help.
  template <class Declare>
  void group(std::string heading, const Declare& declare) {
    group_.swap(heading);
    declare();
    group_.swap(heading);
  }

  /// Returns null if no option has this name.
  Option* find(std::string_view name);
  const Option& at(std::string_view name) const;
  /// Throws a UsageError if a required option is missing, or if two given ones contradict each other.
  void check(bool checks_required = true) const;

  std::deque<Option>& all() { return options_; }
  const std::deque<Option>& all() const { return options_; }

 private:
  std::deque<Option> options_;
  std::string group_;
};

/// Declares a struct that has its values already. `is_changed` then tells which of them differ from the defaults.
template <class Values>
OptionList options_of(Values& values) {
  Values given = std::exchange(values, {});
  OptionList list;
  values.declare(list);
  values = std::move(given);
  return list;
}

}  // namespace hexcast
