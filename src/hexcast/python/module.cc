// hexcast._native. Python's keywords arrive as a command line, so that both have one set of names and checks.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "hexcast/api/loaded_model.h"
#include "hexcast/cli/arguments.h"
#include "hexcast/python/arrays.h"
#include "hexcast/python/call.h"

namespace hexcast::python {
namespace {

using namespace nb::literals;

double number_from(const nb::object& result) { return nb::cast<double>(nb::float_(result)); }

/// They hold handles, which may be copied without the GIL. The caller's arguments keep the functions alive.
cli::Callbacks callbacks_of(nb::handle metric, std::optional<double> metric_drop, nb::handle reference,
                            const nb::dict& evaluations, nb::handle on_text) {
  cli::Callbacks callbacks = {.metric_drop = metric_drop};
  if (!metric.is_none()) {
    callbacks.metric = [metric](size_t sample, const Tensors& outputs) {
      const nb::gil_scoped_acquire gil;
      return number_from(metric(sample, arrays_of(outputs)));
    };
  }
  if (!reference.is_none()) {
    callbacks.reference = [reference](const Tensors& inputs) {
      const nb::gil_scoped_acquire gil;
      Tensors outputs;
      for (const nb::handle output : reference(arrays_of(inputs)))
        outputs.push_back(tensor_of(nb::cast<Array>(output)));
      return outputs;
    };
  }
  for (const auto& entry : evaluations) {
    const auto score = [function = entry.second](llm::Preview& model) {
      const nb::gil_scoped_acquire gil;
      return number_from(function(nb::cast(&model, nb::rv_policy::reference)));
    };
    callbacks.evaluations.push_back({nb::cast<std::string>(entry.first), score});
  }
  callbacks.on_text = [on_text](const std::string& text) {
    const nb::gil_scoped_acquire gil;
    if (!on_text.is_none()) on_text(text_of(text));
  };
  return callbacks;
}

nb::tuple run(const std::vector<nb::bytes>& words, nb::handle metric, std::optional<double> metric_drop,
              nb::handle reference, const nb::dict& evaluations, nb::handle on_text) {
  std::vector<std::string> texts;
  for (const nb::bytes& word : words) texts.emplace_back(word.c_str(), word.size());
  const cli::Invocation invocation =
      cli::parse_arguments(texts, callbacks_of(metric, metric_drop, reference, evaluations, on_text));
  if (!invocation.command) throw UsageError(invocation.text);
  Call call;
  const cli::Result result = call.run([&] {
    set_thread_count(invocation.threads);
    return invocation.command();
  });
  const analysis::Verdict* verdict = cli::verdict_of(result);
  return nb::make_tuple(text_of(cli::to_json(result, call.warnings())), text_of(cli::to_text(result)),
                        text_of(verdict != nullptr ? join(verdict->problems, "; ") : ""));
}

void bind_model(nb::module_& module) {
  const auto load = [](LoadedModel* self, const Path& file, const Path& qnn, double timeout, bool verbose) {
    Call().run([&] { return new (self) LoadedModel(file, {qnn, timeout, verbose}); });
  };
  const auto run_on = [](LoadedModel& self, const std::vector<std::pair<std::string, Array>>& inputs) {
    formats::Record record;
    for (const auto& [name, array] : inputs) record.push_back({name, tensor_of(array)});
    return arrays_of(Call().run([&] { return self.run(record); }));
  };
  nb::class_<LoadedModel>(module, "LoadedModel").def("__init__", load).def("run", run_on);
}

void bind_preview(nb::module_& module) {
  using llm::Preview;
  const auto logits = [](Preview& self, const std::vector<int32_t>& tokens) {
    return array_of(Call().run([&] { return self.logits(tokens); }));
  };
  const auto answer = [](Preview& self, const std::string& prompt, int64_t most_new_tokens) {
    return text_of(Call().run([&] { return self.answer(prompt, most_new_tokens); }));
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
  module.def("run", &run, "words"_a, "metric"_a.none(), "metric_drop"_a.none(), "reference"_a.none(), "evaluations"_a,
             "on_text"_a.none());
  bind_model(module);
  bind_preview(module);
}
