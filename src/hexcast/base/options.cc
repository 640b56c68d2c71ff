#include "hexcast/base/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/overloaded.h"

namespace hexcast {
namespace {

using Texts = std::vector<std::string>;

template <class T>
concept IsSource = requires(T source) { source.content; };

template <class T>
concept IsOptional = std::is_same_v<T, std::optional<typename T::value_type>>;

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string describe_value(const OptionValue& value) {
  return std::visit(
      Overloaded{[](const std::string& text) { return text; }, [](bool truth) { return format("{}", truth); },
                 [](int64_t number) { return format("{}", number); },
                 [](double number) { return format("{}", number); },
                 [](const Texts& texts) { return join(texts, " "); },
                 [](const auto&) { return std::string("several values"); }},
      value);
}

/// Converts a user's value to the type of an option's field.
class FieldWriter {
 public:
  FieldWriter(const Option& option, const OptionValue& value) : option_(option), value_(value) {}

  template <class T>
  void operator()(T* field) const {
    if constexpr (IsOptional<T>) {
      (*this)(&field->emplace());
    } else if constexpr (std::is_same_v<T, bool>) {
      *field = truth() != option_.is_inverted;
    } else if constexpr (std::is_arithmetic_v<T>) {
      *field = bounded(number<T>(value_));
    } else if constexpr (std::is_same_v<T, Ints>) {
      *field = numbers<int64_t>('x');
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      *field = numbers<float>(',');
    } else if constexpr (std::is_same_v<T, Texts>) {
      *field = texts();
    } else if constexpr (std::is_same_v<T, InputShapes>) {
      add_shapes(*field);
    } else {
      *field = text();
    }
  }

 private:
  [[noreturn]] void needs(std::string_view what) const {
    throw UsageError(format("{} needs {}, but got {}", spelled(option_.name()), what, describe_value(value_)));
  }

  bool truth() const {
    if (value_ == OptionValue(int64_t{0}) || value_ == OptionValue(int64_t{1})) return std::get<int64_t>(value_) == 1;
    if (!std::holds_alternative<bool>(value_)) needs("true or false");
    return std::get<bool>(value_);
  }

  std::string text() const {
    const auto* given = std::get_if<std::string>(&value_);
    if (given == nullptr) needs(option_.type() == Option::Type::Text || option_.takes_several() ? "a text" : "a path");
    if (given->find('\0') != std::string::npos && option_.type() != Option::Type::Texts)
      throw UsageError(format("{} holds a null character", spelled(option_.name())));
    if (given->empty() && option_.name() == "output_folder")
      throw UsageError(format("{} is empty", spelled(option_.name())));
    if (!option_.choices.empty() && std::ranges::count(option_.choices, *given) == 0)
      needs(join(option_.choices, " or "));
    return *given;
  }

  Texts texts() const { return std::holds_alternative<Texts>(value_) ? std::get<Texts>(value_) : Texts{text()}; }

  template <class Number>
  Number number(const OptionValue& value) const {
    std::optional<Number> result;
    if (const auto* word = std::get_if<std::string>(&value)) result = parse_number<Number>(*word);
    const auto* whole = std::get_if<int64_t>(&value);
    const auto* real = std::get_if<double>(&value);
    if constexpr (std::is_integral_v<Number>) {
      if (whole != nullptr && std::in_range<Number>(*whole)) result = static_cast<Number>(*whole);
      if (real != nullptr) result = parse_number<Number>(format("{}", *real));
      if (!result) needs(std::is_signed_v<Number> ? "a whole number" : "a whole number, 0 or more");
    } else {
      if (whole != nullptr || real != nullptr)
        result = whole != nullptr ? static_cast<Number>(*whole) : static_cast<Number>(*real);
      if (!result || !std::isfinite(*result)) needs("a finite number");
    }
    return *result;
  }

  template <class Number>
  Number bounded(Number given) const {
    const auto real = static_cast<double>(given);
    if (real >= option_.lowest && real <= option_.highest) return given;
    if (option_.lowest == std::numeric_limits<double>::min()) needs("a positive number");
    const bool has_upper_limit = option_.highest < std::numeric_limits<double>::max();
    needs(has_upper_limit ? format("a number from {} to {}", option_.lowest, option_.highest)
                          : format("{} or more", option_.lowest));
  }

  template <class Number>
  std::vector<Number> numbers(char separator) const {
    std::vector<Number> list;
    if (const auto* reals = std::get_if<std::vector<double>>(&value_)) {
      for (const double real : *reals) list.push_back(number<Number>(real));
    } else if (std::holds_alternative<int64_t>(value_) || std::holds_alternative<double>(value_)) {
      list.push_back(number<Number>(value_));
    } else {
      for (const std::string& word : texts()) {
        for (const std::string& part : split(replaced(word, ",", std::string(1, separator)), separator))
          list.push_back(number<Number>(std::string(trim(part))));
      }
    }
    return list;
  }

  void add_shapes(InputShapes& shapes) const {
    constexpr const char* kForm = "a name and positive sizes, as in x=1x3x224x224";
    const auto add = [&](const std::string& input, const Shape& shape) {
      if (std::ranges::any_of(shape, [](int64_t size) { return size <= 0; })) needs(kForm);
      if (shapes.emplace(input, shape).second) return;
      throw UsageError(format("{} names the input {} twice", spelled(option_.name()), input),
                       format("for several shapes, give each a method's name, as in short:{}=1x16", input));
    };
    if (const auto* given = std::get_if<InputShapes>(&value_)) {
      for (const auto& [input, shape] : *given) add(input, shape);
      return;
    }
    if (std::holds_alternative<std::vector<double>>(value_)) needs("sizes by the input's name");
    for (const std::string& word : texts()) {
      const size_t equals = word.rfind('=');
      if (equals == std::string::npos) needs(kForm);
      Shape shape;
      for (const std::string& size : split(replaced(word.substr(equals + 1), ",", "x"), 'x'))
        shape.push_back(parse_number<int64_t>(size).value_or(0));
      add(word.substr(0, equals), shape);
    }
  }

  const Option& option_;
  const OptionValue& value_;
};

template <class T>
std::optional<OptionValue> value_of_field(const T& field) {
  if constexpr (IsOptional<T>) {
    return field ? value_of_field(*field) : std::nullopt;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return OptionValue(static_cast<int64_t>(field));
  } else if constexpr (IsSource<T> || std::is_same_v<T, Path>) {
    return OptionValue(field.string());
  } else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, std::vector<float>>) {
    return OptionValue(std::vector<double>(field.begin(), field.end()));
  } else {
    return OptionValue(field);
  }
}

}  // namespace

Option& Option::required() {
  is_required = true;
  return *this;
}

Option& Option::hidden() {
  is_hidden = true;
  return *this;
}

Option& Option::inverted() {
  is_inverted = true;
  initial = get();
  return *this;
}

Option& Option::defaults_to(std::string text) {
  default_text = std::move(text);
  return *this;
}

Option& Option::within(double least, double most) {
  lowest = least;
  highest = most;
  return *this;
}

Option& Option::one_of(std::vector<std::string> texts) {
  choices = std::move(texts);
  return *this;
}

Option& Option::in_recipes() {
  is_in_recipes = true;
  return *this;
}

Option::Type Option::type() const {
  return std::visit(Overloaded{[](bool*) { return Type::Switch; }, [](std::optional<bool>*) { return Type::Switch; },
                               [](double*) { return Type::Real; }, [](std::optional<double>*) { return Type::Real; },
                               [](std::string*) { return Type::Text; }, [](Path*) { return Type::Path; },
                               [](Ints*) { return Type::Sizes; }, [](std::vector<float>*) { return Type::Reals; },
                               [](Texts*) { return Type::Texts; }, [](InputShapes*) { return Type::Shapes; },
                               [](InputFile*) { return Type::Model; }, [](SampleSource*) { return Type::Samples; },
                               [](LabelSource*) { return Type::Labels; }, [](auto*) { return Type::Integer; }},
                    fields.front());
}

bool Option::takes_several() const { return type() == Type::Sizes || type() == Type::Reals || type() == Type::Texts; }

std::string Option::description() const {
  const bool is_scalar =
      type() == Type::Integer || type() == Type::Real || type() == Type::Text || type() == Type::Path;
  std::string own = initial && is_scalar ? describe_value(*initial) : "";
  if (own == "0") own.clear();
  const std::string shown = default_text.value_or(own);
  return shown.empty() ? help : format("{} [{}]", help, shown);
}

void Option::set(const OptionValue& value) {
  for (const Field& field : fields) std::visit(FieldWriter(*this, value), field);
  is_given = type() != Type::Switch || (value != OptionValue(false) && value != OptionValue(int64_t{0}));
}

std::optional<OptionValue> Option::get() const {
  const std::optional<OptionValue> value = std::visit([](auto* field) { return value_of_field(*field); }, fields[0]);
  return value && is_inverted ? OptionValue(!std::get<bool>(*value)) : value;
}

void Option::refuse(std::string_view reason) const {
  const bool shows_letter = !letter.empty() && !context().spell_option;
  throw UsageError(format("{}{} has no effect{}{}", shows_letter ? format("-{}/", letter) : "", spelled(name()),
                          reason.starts_with(',') ? "" : " ", reason));
}

Option& OptionList::add(Option::Field field, std::string_view names, std::string help) {
  Option added;
  for (const std::string& name : split(names, ' ')) {
    if (name.size() == 1) {
      added.letter = name;
    } else {
      added.names.push_back(name);
    }
  }
  if (Option* known = find(added.name())) {
    known->fields.push_back(field);
    if (!help.empty()) known->help = std::move(help);
    return *known;
  }
  added.help = std::move(help);
  added.group = group_;
  added.fields = {field};
  added.initial = added.get();
  return options_.emplace_back(std::move(added));
}

Option* OptionList::find(std::string_view name) {
  const auto has_name = [&](const Option& option) { return std::ranges::count(option.names, name) > 0; };
  const auto found = std::ranges::find_if(options_, has_name);
  return found != options_.end() ? &*found : nullptr;
}

const Option& OptionList::at(std::string_view name) const {
  const auto found = std::ranges::find(options_, name, &Option::name);
  if (found == options_.end()) fail("internal error: no option is called {}", name);
  return *found;
}

void OptionList::check(bool checks_required) const {
  for (const Option& option : options_) {
    if (checks_required && option.is_required && !option.is_given)
      throw UsageError(format("{} is required", spelled(option.name())));
    for (const Option& other : options_) {
      if (&other != &option && option.is_given && other.is_given && other.fields[0] == option.fields[0])
        throw UsageError(format("{} excludes {}", spelled(option.name()), spelled(other.name())));
    }
  }
}

}  // namespace hexcast
