#include "hexcast/python/keywords.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <set>

#include "hexcast/base/overloaded.h"
#include "hexcast/python/unlocked_call.h"

namespace hexcast::python {
namespace {

double number_from(const nb::object& result) { return nb::cast<double>(nb::float_(result)); }

bool is_path_or_text(nb::handle value) { return nb::isinstance<nb::str>(value) || nb::hasattr(value, "__fspath__"); }

/// A file's name may hold any bytes.
std::string bytes_of_text(nb::handle value) {
  const auto encoded = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(value));
  return {encoded.c_str(), encoded.size()};
}

OptionValue option_value_of(const Option& option, nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (is_path_or_text(value)) return bytes_of_text(value);
  if (int64_t whole = 0; nb::isinstance<nb::int_>(value))
    return nb::try_cast(value, whole) ? OptionValue(whole) : OptionValue(bytes_of_text(nb::str(value)));
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (InputShapes shapes; nb::try_cast(value, shapes)) return shapes;
  if (std::vector<double> numbers; option.type() != Option::Type::Texts && nb::try_cast(value, numbers)) return numbers;
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    std::vector<std::string> texts;
    for (const nb::handle item : value) {
      if (!is_path_or_text(item))
        throw UsageError(format("{} cannot be a list of {}", spelled(option.name()), nb::inst_name(item).c_str()));
      texts.push_back(bytes_of_text(item));
    }
    return texts;
  }
  throw UsageError(format("{} cannot be this {}", spelled(option.name()), nb::inst_name(value).c_str()));
}

void set_option(Option& option, nb::handle value) {
  const auto take = [&]<class Content>(Source<Content>* field, Source<Content> source) {
    *field = std::move(source);
    option.is_given = true;
  };
  const Option::Field& field = option.fields.front();
  if (auto* const* model = std::get_if<InputFile*>(&field); model != nullptr && nb::isinstance<InputFile>(value))
    return take(*model, nb::cast<InputFile>(value));
  if (auto* const* samples = std::get_if<SampleSource*>(&field);
      samples != nullptr && nb::isinstance<SampleSource>(value))
    return take(*samples, nb::cast<SampleSource>(value));
  if (Ints classes; option.type() == Option::Type::Labels && !is_path_or_text(value) && nb::try_cast(value, classes))
    return take(std::get<LabelSource*>(field), LabelSource("labels", classes));
  option.set(option_value_of(option, value));
}

// The functions below hold handles, which may be copied without the GIL.

bool set_scoring(const std::string& keyword, nb::handle function, Scoring& scoring) {
  if (keyword == "metric") {
    scoring.metric = [function](size_t sample, const Tensors& outputs) {
      const nb::gil_scoped_acquire gil;
      return number_from(function(sample, arrays_of(outputs)));
    };
  } else if (keyword == "reference") {
    scoring.reference = [function](const Tensors& inputs) {
      const nb::gil_scoped_acquire gil;
      Tensors outputs;
      for (const nb::handle output : function(arrays_of(inputs))) outputs.push_back(tensor_of(nb::cast<Array>(output)));
      return outputs;
    };
  }
  return keyword == "metric" || keyword == "reference";
}

void set_evaluations(const nb::dict& functions, LlmEvalOptions& options) {
  for (const auto& entry : functions) {
    const auto score = [function = entry.second](llm::Preview& model) {
      const nb::gil_scoped_acquire gil;
      return number_from(function(nb::cast(&model, nb::rv_policy::reference)));
    };
    options.evaluations.push_back({nb::cast<std::string>(entry.first), score});
  }
}

/// Sets what a command line cannot give. It returns false for any other keyword.
bool set_function(const std::string& keyword, nb::handle value, commands::AnyOptions& values) {
  const auto set_for_search = [&](AccuracyTarget& target, Scoring& scoring) {
    if (keyword != "target_metric_drop") return set_scoring(keyword, value, scoring);
    target.metric_drop = number_from(nb::borrow(value));
    return true;
  };
  const auto set_on_text = [&](LlmRunOptions& options) {
    if (keyword != "on_text") return false;
    options.on_text = [value](const std::string& text) {
      const nb::gil_scoped_acquire gil;
      value(text_of(text));
    };
    return true;
  };
  return std::visit(
      Overloaded{[&](BuildOptions& options) { return set_for_search(options.quantization.target, options.scoring); },
                 [&](QuantizeOptions& options) { return set_for_search(options.settings.target, options.scoring); },
                 [&](CompareOptions& options) { return set_scoring(keyword, value, options.scoring); }, set_on_text,
                 [&](LlmEvalOptions& options) {
                   if (keyword == "evaluations") set_evaluations(nb::cast<nb::dict>(value), options);
                   return keyword == "evaluations";
                 },
                 [](auto&) { return false; }},
      values);
}

Option& option_for(const std::string& keyword, OptionList& options) {
  if (Option* option = options.find(keyword)) return *option;
  std::vector<std::string> known;
  for (const Option& option : options.all()) {
    if (!option.is_hidden) known.insert(known.end(), option.names.begin(), option.names.end());
  }
  throw UsageError(format("unknown keyword {}{}", keyword, suggestion(keyword, known)));
}

}  // namespace

void set_keywords(const nb::dict& keywords, const nb::dict& methods, commands::Call& call) {
  std::set<const Option*> named;
  for (const auto& [key, value] : keywords) {
    const auto keyword = nb::cast<std::string>(key);
    if (value.is_none() || set_function(keyword, value, call.values())) continue;
    Option& option = option_for(keyword, call.options());
    if (!named.insert(&option).second) throw UsageError(format("give only one of {}", join(option.names, " and ")));
    set_option(option, value);
  }
  for (const auto& [name, own_keywords] : methods) {
    MethodOptions& method = call.method(nb::cast<std::string>(nb::str(name)));
    OptionList options;
    method.declare(options);
    for (const auto& [key, value] : nb::cast<nb::dict>(own_keywords)) {
      const auto keyword = nb::cast<std::string>(key);
      if (!value.is_none() && !set_scoring(keyword, value, method.scoring))
        set_option(option_for(keyword, options), value);
    }
  }
}

}  // namespace hexcast::python
