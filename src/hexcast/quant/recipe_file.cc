#include <cmath>
#include <set>
#include <sstream>

#include "hexcast/base/error.h"
#include "hexcast/base/overloaded.h"
#include "hexcast/quant/recipe.h"
#include "hexcast/quant/toml.h"

namespace hexcast::quant {
namespace {

/// Version 2 adds repairs and `blocks`.
constexpr int64_t kFormatVersion = 2;

/// Reads a table's keys, and then refuses any that were not asked for.
class Fields {
 public:
  explicit Fields(const toml::table& table) : table_(table) {}

  const toml::node* find(const std::string& key) {
    if (std::ranges::count(known_, key) == 0) known_.push_back(key);
    return table_.get(key);
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view needed) const {
    fail("line {}: {} must be {}", table_.get(key)->source().begin.line, key, needed);
  }

  template <class T>
  std::optional<T> get(const std::string& key, std::string_view needed) {
    const toml::node* node = find(key);
    if (node == nullptr) return std::nullopt;
    const std::optional<T> value = std::is_same_v<T, double> ? node->value<T>() : node->value_exact<T>();
    if (!value) refuse(key, needed);
    return value;
  }

  std::optional<bool> flag(const std::string& key) { return get<bool>(key, "true or false"); }
  std::optional<std::string> text(const std::string& key) { return get<std::string>(key, "a string"); }

  /// Looks a name up. An unknown name, a usage error on the command line, is reported here as an error in the file.
  template <class Find>
  auto named(const std::string& key, const Find& look_up) -> std::optional<std::remove_cvref_t<decltype(look_up(""))>> {
    const std::optional<std::string> name = text(key);
    try {
      return name ? std::optional(look_up(*name)) : std::nullopt;
    } catch (const UsageError& error) {
      fail("line {}: {}", table_.get(key)->source().begin.line, error.what());
    }
  }

  /// Sets the option if the table has its key.
  void read(Option& option) {
    const std::string& key = option.name();
    std::optional<OptionValue> value;
    switch (option.type()) {
      case Option::Type::Switch: value = flag(key); break;
      case Option::Type::Integer: value = get<int64_t>(key, "a whole number"); break;
      case Option::Type::Real: value = get<double>(key, "a number"); break;
      default: value = text(key);
    }
    const ContextScope by_key(
        {.spell_option = [](std::string_view name, std::string_view) { return std::string(name); }});
    try {
      if (value) option.set(*value);
    } catch (const UsageError& error) {
      fail("line {}: {}", table_.get(key)->source().begin.line, error.what());
    }
  }

  std::vector<std::string> patterns(const std::string& key) {
    const toml::node* node = find(key);
    if (node == nullptr) return {};
    if (node->is_string()) return {*node->value<std::string>()};
    if (!node->is_array() || !node->is_homogeneous(toml::node_type::string)) refuse(key, "a string, or a list of them");
    std::vector<std::string> items;
    for (const toml::node& item : *node->as_array()) items.push_back(*item.value<std::string>());
    return items;
  }

  std::vector<const toml::table*> tables(const std::string& key) {
    const toml::node* node = find(key);
    if (node == nullptr) return {};
    if (!node->is_array_of_tables()) refuse(key, format("written as [[{}]]", key));
    std::vector<const toml::table*> items;
    for (const toml::node& item : *node->as_array()) items.push_back(item.as_table());
    return items;
  }

  void finish() const {
    for (const auto& [key, node] : table_) {
      if (std::ranges::count(known_, key.str()) > 0) continue;
      fail("line {}: unknown key {}; the keys here are {}", node.source().begin.line, key.str(), join(known_, ", "));
    }
  }

 private:
  const toml::table& table_;
  std::vector<std::string> known_;
};

Rule read_rule(const toml::table& table) {
  Fields fields(table);
  Rule rule = {fields.patterns("module"), fields.patterns("op"), fields.patterns("tensor"),
               fields.named("scheme", find_scheme), fields.flag("cpu")};
  rule.line = table.source().begin.line;
  if (const toml::node* node = fields.find("range")) {
    const toml::node_view ends(node);
    rule.range = {ends[0].value<double>().value_or(NAN), ends[1].value<double>().value_or(NAN)};
    const bool is_range = rule.range->min < rule.range->max && std::isfinite(rule.range->max - rule.range->min);
    if (!is_range || node->as_array()->size() != 2) fields.refuse("range", "two rising numbers, as in [-1, 6]");
  }
  if (const std::optional<std::string> cat = fields.text("cat")) {
    if (cat != "share" && cat != "requantize") fields.refuse("cat", R"("share" or "requantize")");
    rule.shares = cat == "share";
  }
  fields.finish();
  if (rule.modules.empty() && rule.ops.empty() && rule.tensors.empty())
    fail("line {}: a rule needs a module, op or tensor", rule.line);
  if (!rule.scheme && !rule.on_cpu && !rule.range && !rule.shares)
    fail("line {}: a rule needs a scheme, cpu, range or cat", rule.line);
  return rule;
}

Repair read_repair(const toml::table& table) {
  Fields fields(table);
  const Repair repair = {fields.patterns("tensor"), fields.text("use").value_or("")};
  fields.finish();
  const bool is_of_node = repair.use == "fp16" || repair.use == "cpu";
  if (repair.use.empty() || is_of_node == repair.tensors.empty())
    fail(R"(line {}: a repair needs a tensor with use = "fp16" or "cpu", or else a form alone)",
         table.source().begin.line);
  return repair;
}

Recipe read_table(const toml::table& table, const Options& defaults) {
  Fields fields(table);
  const std::optional<int64_t> version = fields.get<int64_t>("version", "a whole number");
  if (!version || *version < 1) fail("lacks its version; begin with `version = 1`");
  if (*version > kFormatVersion)
    fail("has version {}, and this release reads up to {}; upgrade hexcast", *version, kFormatVersion);

  Recipe recipe = {defaults};
  Options& options = recipe.options;
  options.scheme = fields.named("scheme", find_scheme).value_or(options.scheme);
  options.observer = fields.named("activation_observer", find_observer);
  OptionList settings;
  options.settings.declare(settings);
  for (Option& option : settings.all()) {
    if (option.is_in_recipes) fields.read(option);
  }
  options.refine = options.settings.refine.value_or(defaults.refine);
  if (options.settings.hold_out == 1) fields.refuse("hold_out", "0, or at least 2");
  for (const toml::table* rule : fields.tables("rule")) recipe.rules.push_back(read_rule(*rule));
  for (const toml::table* repair : fields.tables("repair")) recipe.repairs.push_back(read_repair(*repair));
  fields.finish();
  return recipe;
}

std::string quoted(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

std::string pattern_lines(std::string_view key, const std::vector<std::string>& patterns) {
  if (patterns.size() <= 1) return patterns.empty() ? "" : format("{} = {}\n", key, quoted(patterns[0]));
  std::string text = format("{} = [\n", key);
  for (const std::string& pattern : patterns) text += format("  {},\n", quoted(pattern));
  return text + "]\n";
}

/// Returns a TOML line for each setting that differs from its default.
std::string setting_lines(const Options& options) {
  QuantizeSettings settings = options.settings;
  const OptionList list = options_of(settings);
  settings.refine = options.refine;
  settings.observer = options.observer ? name_of(*options.observer) : "";
  const Overloaded as_toml = {[](const std::string& text) { return quoted(text); },
                              []<class T>(const T& value) -> std::string {
                                if constexpr (std::is_arithmetic_v<T>) return format("{}", value);
                                fail("internal error: a recipe's setting is a list");
                              }};
  std::string text;
  for (const Option& option : list.all()) {
    if (option.is_in_recipes && option.is_changed())
      text += format("{} = {}\n", option.name(), std::visit(as_toml, *option.get()));
  }
  return text;
}

}  // namespace

Recipe read_recipe(const Path& path, const Options& defaults) {
  const std::string text = read_text(path);
  return with_context(path.string(), [&] {
    try {
      return read_table(toml::parse(text), defaults);
    } catch (const toml::parse_error& error) {
      fail("line {}: {}; a recipe is TOML, in UTF-8", error.source().begin.line, error.description());
    }
  });
}

std::string to_toml(const Recipe& recipe) {
  const Options& options = recipe.options;
  std::string text = format("version = {}\nscheme = \"{}\"\n", kFormatVersion, options.scheme.name);
  text += setting_lines(options);
  for (const Rule& rule : recipe.rules) {
    text += "\n[[rule]]\n";
    if (rule.scheme) text += format("scheme = \"{}\"\n", rule.scheme->name);
    if (rule.on_cpu) text += format("cpu = {}\n", *rule.on_cpu);
    if (rule.range) text += format("range = [{}, {}]\n", rule.range->min, rule.range->max);
    if (rule.shares) text += format("cat = \"{}\"\n", *rule.shares ? "share" : "requantize");
    text +=
        pattern_lines("module", rule.modules) + pattern_lines("op", rule.ops) + pattern_lines("tensor", rule.tensors);
  }
  for (const Repair& repair : recipe.repairs)
    text += format("\n[[repair]]\nuse = {}\n{}", quoted(repair.use), pattern_lines("tensor", repair.tensors));
  return text;
}

}  // namespace hexcast::quant
