#include "hexcast/generate/jinja/values.h"

#include <algorithm>

#include "hexcast/base/error.h"
#include "hexcast/generate/jinja/limits.h"
#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::jinja {
namespace {

/// The depth of a container that holds an item of this depth.
int depth_around(int depth) {
  if (depth == kDeepest) fail("a container holds a namespace, or nests more than {} levels deep", kDeepest);
  return depth + 1;
}

}  // namespace

Value::Value(std::string text) : type_(Type::String), contents_(std::make_shared<Contents>()) {
  count_items(1);
  count_bytes(text.size());
  contents_->text = std::move(text);
}

Value Value::list(Values items, Type type) {
  count_items(items.size() + 1);
  Value result;
  result.type_ = type;
  for (const Value& item : items) result.depth_ = std::max(result.depth_, depth_around(item.depth_));
  result.contents_ = std::make_shared<Contents>();
  result.contents_->items = std::move(items);
  return result;
}

Value Value::dict(const Entries& entries, Type type) {
  Value result = list({}, type);
  for (const auto& [key, value] : entries) {
    result.depth_ = std::max({result.depth_, depth_around(key.depth_), depth_around(value.depth_)});
    result.put(key, value);
  }
  // No container can hold a namespace, so no value ever holds itself.
  if (type == Type::Namespace) result.depth_ = kDeepest;
  return result;
}

const char* Value::type_name() const {
  constexpr std::array kNames = {
      "something undefined", "None",   "a bool",     "an int", "a float", "a string", "a list", "a tuple",
      "a generator",         "a dict", "a namespace"};
  return kNames.at(static_cast<size_t>(type_));
}

void Value::require(bool holds, const char* wanted) const {
  if (!holds) fail("needs {}, but has {}", wanted, type_name());
}

int64_t Value::integer() const {
  require(is_integral(), "an int");
  return integer_;
}

double Value::real() const {
  require(is_number(), "a number");
  return is(Type::Float) ? real_ : static_cast<double>(integer_);
}

const std::string& Value::string() const {
  require(is(Type::String), "a string");
  count_bytes(contents_->text.size());
  return contents_->text;
}

const Values& Value::keys() const {
  require(is(Type::Dict) || is(Type::Namespace), "a dict");
  return contents_->keys;
}

const Values& Value::items() const {
  require(contents_ && !is(Type::String), "a list");
  return contents_->items;
}

const Value* Value::find(const Value& key) const {
  for (size_t i = 0; i < keys().size(); ++i) {
    if (are_equal(keys()[i], key)) return &items()[i];
  }
  return nullptr;
}

void Value::put(const Value& key, const Value& value) const {
  if (const Value* known = find(key)) {
    contents_->items[known - items().data()] = value;
  } else {
    contents_->keys.push_back(key);
    contents_->items.push_back(value);
  }
}

void Value::set_attribute(const std::string& name, const Value& value) const {
  require(is(Type::Namespace), "a namespace");
  depth_around(value.depth_);
  put(name, value);
}

Values Arguments::bind_all(const std::vector<std::string>& parameters) const {
  if (positional.size() > parameters.size())
    fail("takes at most {}, but has {}", count_of(parameters.size(), "argument"), positional.size());
  Values values = positional;
  values.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const size_t place = std::ranges::find(parameters, name.string()) - parameters.begin();
    if (place < positional.size() || place == parameters.size()) fail("cannot take the argument {}", name.string());
    values[place] = value;
  }
  return values;
}

bool is_true(const Value& value) {
  if (value.is_number()) return value.real() != 0;
  if (value.is(Type::String)) return !value.string().empty();
  if (value.is_sequence() || value.is(Type::Dict)) return !value.items().empty();
  return value.is_given();
}

bool are_equal(const Value& a, const Value& b) {
  count_bytes(sizeof(int64_t));
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.real() == b.real();
  if (a.type() != b.type()) return false;
  if (!a.is_given()) return true;
  if (a.is(Type::String)) return a.string() == b.string();
  if (a.is_sequence()) return std::ranges::equal(a.items(), b.items(), are_equal);
  if (!a.is(Type::Dict)) return &a.items() == &b.items();
  const auto is_shared = [&](const Value& key) {
    const Value* other = b.find(key);
    return other != nullptr && are_equal(*a.find(key), *other);
  };
  return a.keys().size() == b.keys().size() && std::ranges::all_of(a.keys(), is_shared);
}

bool is_less(const Value& a, const Value& b) {
  count_bytes(sizeof(int64_t));
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.real() < b.real();
  if (a.is(Type::String) && b.is(Type::String)) return a.string() < b.string();
  if (!a.is_sequence() || a.type() != b.type()) fail("cannot compare {} with {}", a.type_name(), b.type_name());
  const auto [left, right] = std::ranges::mismatch(a.items(), b.items(), are_equal);
  return right != b.items().end() && (left == a.items().end() || is_less(*left, *right));
}

Values items_of(const Value& value) {
  if (!value.is_defined()) return {};
  if (value.is(Type::String)) {
    Values characters;
    for (const char32_t each : generate::code_points_of(value.string()))
      characters.emplace_back(generate::utf8_of(each));
    return characters;
  }
  if (value.is(Type::Namespace)) fail("a namespace has no items");
  count_items(value.items().size());
  return value.is(Type::Dict) ? value.keys() : value.items();
}

Values pairs_of(const Value& dict) {
  Values pairs;
  for (size_t i = 0; i < dict.keys().size(); ++i) pairs.push_back(Value::tuple({dict.keys()[i], dict.items()[i]}));
  return pairs;
}

}  // namespace hexcast::jinja
