#include "hexcast/generate/jinja/builtins.h"

#include <algorithm>
#include <ctime>
#include <map>

#include "hexcast/base/error.h"

namespace hexcast::jinja {
namespace {

Value make_range(const Arguments& arguments) {
  constexpr size_t kLongest = 100'000;
  const auto [first, second, third] = arguments.bind("start", "stop", "step");
  const int64_t end = second.or_else(first).integer();
  const Value step = third.or_else(1);
  if (step.integer() == 0) fail("has a step of 0");
  Values numbers;
  Value next = second.is_given() ? first : 0;
  while (step.integer() > 0 ? next.integer() < end : next.integer() > end) {
    if (numbers.size() == kLongest) fail("is too long");
    numbers.push_back(next);
    next = apply_operator("+", next, step);
  }
  return Value::list(numbers);
}

Value make_dict(const Arguments& arguments, Type type) {
  Entries entries;
  for (const Value& given : arguments.positional) {
    for (const Value& pair : given.is(Type::Dict) ? pairs_of(given) : items_of(given))
      entries.emplace_back(look_up(pair, 0), look_up(pair, 1));
  }
  entries.insert(entries.end(), arguments.named.begin(), arguments.named.end());
  return Value::dict(entries, type);
}

Value format_local_time(const std::string& pattern) {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  std::array<char, 1024> text = {};
  const size_t size = std::strftime(text.data(), text.size(), pattern.c_str(), localtime_r(&now, &local));
  if (size == 0 && !pattern.empty()) fail("its result is too long");
  return std::string(text.data(), size);
}

Value call_dict_method(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "get") {
    const auto [key, fallback] = arguments.bind("key", "default");
    if (const Value* found = self.find(key)) return *found;
    return fallback.or_else(nullptr);
  }
  if (const Value* turn = self.find("index0"); turn != nullptr && name == "cycle" && !arguments.positional.empty())
    return arguments.positional[turn->integer() % arguments.positional.size()];
  if (name == "items") return Value::list(pairs_of(self));
  if (name == "keys") return Value::list(self.keys());
  if (name == "values") return Value::list(self.items());
  if (name == "copy") return self;
  fail("hexcast does not support this dict method");
}

Value call_list_method(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "copy") return self;
  if (name != "count" && name != "index") fail("hexcast does not support this list method");
  const Value wanted = arguments.bind("value")[0];
  const auto is_wanted = [&](const Value& each) { return are_equal(each, wanted); };
  if (name == "count") return std::ranges::count_if(self.items(), is_wanted);
  const auto found = std::ranges::find_if(self.items(), is_wanted);
  if (found == self.items().end()) fail("{} is not in the list", repr_of(wanted));
  return found - self.items().begin();
}

}  // namespace

bool is_function(const std::string& name) {
  return name == "range" || name == "dict" || name == "namespace" || name == "raise_exception" ||
         name == "strftime_now";
}

Value call_function(const std::string& name, const Arguments& arguments) {
  if (name == "raise_exception") fail("{}", text_of(arguments.bind("message")[0]));
  if (!is_function(name)) fail("hexcast lacks the function {}", name);
  return with_context(name, [&] {
    if (name == "range") return make_range(arguments);
    if (name == "strftime_now") return format_local_time(arguments.bind("format")[0].string());
    return make_dict(arguments, name == "dict" ? Type::Dict : Type::Namespace);
  });
}

Value call_method(const Value& self, const std::string& name, const Arguments& arguments) {
  return with_context(name + "()", [&] {
    if (self.is(Type::String)) return call_string_method(self.string(), name, arguments);
    constexpr std::array kChanging = {"append", "clear",   "extend", "insert",     "pop",   "popitem",
                                      "remove", "reverse", "sort",   "setdefault", "update"};
    if (std::ranges::count(kChanging, name) > 0) fail("transformers does not let a template change a list or a dict");
    if (self.is(Type::Dict)) return call_dict_method(self, name, arguments);
    if (!self.is_sequence()) fail("is not a method of {}", self.type_name());
    return call_list_method(self, name, arguments);
  });
}

bool passes_test(const Value& self, const std::string& name, const Arguments& arguments) {
  static const std::map<std::string, Type> kTypes = {
      {"undefined", Type::Undefined}, {"none", Type::None},     {"boolean", Type::Bool}, {"integer", Type::Int},
      {"float", Type::Float},         {"string", Type::String}, {"mapping", Type::Dict}};
  static const std::map<std::string, std::string> kOperators = {
      {"eq", "=="}, {"equalto", "=="}, {"==", "=="},         {"ne", "!="}, {"!=", "!="}, {"in", "in"},
      {"lt", "<"},  {"lessthan", "<"}, {"<", "<"},           {"le", "<="}, {"<=", "<="}, {"gt", ">"},
      {">", ">"},   {"ge", ">="},      {"greaterthan", ">"}, {">=", ">="}};
  const Value other = arguments.bind("other")[0];
  if (kTypes.contains(name)) return self.is(kTypes.at(name));
  if (kOperators.contains(name)) return is_true(apply_operator(kOperators.at(name), self, other));
  if (name == "defined") return self.is_defined();
  if (name == "number") return self.is_number();
  if (name == "true" || name == "false") return self.is(Type::Bool) && is_true(self) == (name == "true");
  if (name == "sameas") return self.is_defined() && self.type() == other.type() && are_equal(self, other);
  if (name == "odd" || name == "even") return are_equal(apply_operator("%", self, 2), name == "odd" ? 1 : 0);
  if (name == "divisibleby") return are_equal(apply_operator("%", self, other), 0);
  if (name == "lower" || name == "upper") return is_true(call_string_method(text_of(self), "is" + name, {}));
  const bool has_length = self.is_sequence() || self.is(Type::String) || self.is(Type::Dict) || !self.is_defined();
  if (name == "sequence") return has_length;
  if (name == "iterable") return has_length || self.is(Type::Generator);
  fail("hexcast lacks the test {}", name);
}

}  // namespace hexcast::jinja
