// hexcast._native: the commands, and models and samples in memory.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "hexcast/api/loaded_model.h"
#include "hexcast/commands/json_output.h"
#include "hexcast/python/keywords.h"
#include "hexcast/python/unlocked_call.h"

namespace hexcast::python {
namespace {

using NamedArrays = std::vector<std::pair<std::string, Array>>;

nb::object object_of(const Json& json) {
  if (json.is_object()) {
    nb::dict fields;
    for (const auto& [name, value] : json.items()) fields[text_of(name)] = object_of(value);
    return fields;
  }
  if (json.is_array()) {
    nb::list items;
    for (const Json& item : json) items.append(object_of(item));
    return items;
  }
  if (json.is_string()) return text_of(json.get<std::string>());
  if (json.is_boolean()) return nb::bool_(json.get<bool>());
  if (json.is_number_integer()) return nb::int_(json.get<int64_t>());
  const bool is_number = json.is_number() && std::isfinite(json.get<double>());
  return is_number ? nb::object(nb::float_(json.get<double>())) : nb::none();
}

/// Returns the result's fields, its text, and the problems of its verdict.
nb::tuple run(const std::string& command, const nb::dict& keywords, const nb::dict& methods) {
  const ContextScope scope(UnlockedCall::python_context());
  commands::Call call(command);
  // Python gets an array, so a file is written only on request.
  if (auto* embedding = std::get_if<EmbedRunOptions>(&call.values())) embedding->output_folder.clear();
  set_keywords(keywords, methods, call);
  UnlockedCall unlocked;
  const commands::Result result = unlocked.run([&] { return call.run(); });
  const analysis::Verdict* verdict = commands::verdict_of(result);
  const nb::object fields = object_of(commands::to_json(result, unlocked.warnings()));
  if (const auto* embedded = std::get_if<EmbedRunResult>(&result))
    fields[embedded->is_reranker ? "scores" : "embeddings"] = array_of(embedded->values);
  return nb::make_tuple(fields, text_of(commands::to_text(result)),
                        text_of(verdict != nullptr ? join(verdict->problems, "; ") : ""));
}

void bind_sources(nb::module_& module) {
  const auto make_model = [](InputFile* self, const std::string& name, const Array& archive) {
    new (self) InputFile(name, Bytes::copy_of(archive.data(), archive.nbytes()));
  };
  // Each item is copied as it comes, since a generator may fill the same array again.
  const auto make_samples = [](SampleSource* self, const std::string& name, const nb::iterable& items) {
    std::vector<SampleItem> copies;
    for (const nb::handle item : items) {
      SampleItem& copy = copies.emplace_back();
      for (const auto& [key, array] : nb::cast<NamedArrays>(item)) {
        copy.names.push_back(key);
        copy.tensors.push_back(tensor_of(array));
      }
    }
    new (self) SampleSource(name, std::move(copies));
  };
  nb::class_<InputFile>(module, "Model").def("__init__", make_model).def(nb::init<const Path&>());
  nb::class_<SampleSource>(module, "Samples").def("__init__", make_samples);
}

void bind_model(nb::module_& module) {
  const auto load = [](LoadedModel* self, const InputFile& file, const Path& qnn, double timeout, bool verbose,
                       const std::string& method) {
    UnlockedCall().run([&] { return new (self) LoadedModel(file, {qnn, timeout, verbose}, method); });
  };
  const auto run_on = [](LoadedModel& self, const NamedArrays& inputs) {
    formats::Record record;
    for (const auto& [name, array] : inputs) record.push_back({name, tensor_of(array)});
    return arrays_of(UnlockedCall().run([&] { return self.run(record); }));
  };
  nb::class_<LoadedModel>(module, "LoadedModel").def("__init__", load).def("run", run_on);
}

void bind_preview(nb::module_& module) {
  using llm::Preview;
  const auto logits = [](Preview& self, const std::vector<int32_t>& tokens) {
    return array_of(UnlockedCall().run([&] { return self.logits(tokens); }));
  };
  const auto answer = [](Preview& self, const std::string& prompt, int64_t most_new_tokens) {
    return text_of(UnlockedCall().run([&] { return self.answer(prompt, most_new_tokens); }));
  };
  nb::class_<Preview>(module, "Preview").def("encode", &Preview::encode).def("logits", logits).def("answer", answer);
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  const auto raise = [](const char* type, const Error& error) {
    PyErr_SetObject(nb::module_::import_("hexcast._errors").attr(type).ptr(), text_of(error.what()).ptr());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const UsageError& error) {
    raise("UsageError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace
}  // namespace hexcast::python

NB_MODULE(_native, module) {
  using namespace hexcast::python;
  nb::register_exception_translator(translate);
  module.attr("version") = HEXCAST_VERSION;
  module.def("run", &run);
  bind_sources(module);
  bind_model(module);
  bind_preview(module);
}
