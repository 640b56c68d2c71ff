#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <chrono>

#include "hexcast/base/interrupt.h"
#include "hexcast/base/text.h"
#include "hexcast/commands/terminal.h"

namespace hexcast::python {

namespace nb = nanobind;

/// A path or a message may hold any bytes.
inline nb::object text_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// Names an option as Python's keyword, or as the parameter that takes its place.
inline std::string spell_keyword(std::string_view name, std::string_view value) {
  const std::string_view keyword = name == "artifact" ? "model" : (name == "input_list" ? "samples" : name);
  if (value.empty()) return format("`{}`", keyword);
  const bool is_number = value.find_first_not_of("0123456789.") == std::string_view::npos;
  return is_number ? format("`{}={}`", keyword, value) : format("`{}=\"{}\"`", keyword, value);
}

/// One call into the library. It releases the GIL, but passes on warnings, and lets Python's signal handlers run.
class UnlockedCall {
 public:
  const std::vector<std::string>& warnings() const { return terminal_.warnings(); }

  /// Messages spell options as keywords, and the library finds what pip has installed.
  static Context python_context() {
    const nb::tuple paths = nb::cast<nb::tuple>(nb::module_::import_("hexcast._environment").attr("installed_paths")());
    return {.spell_option = spell_keyword, .qnn_wheel = nb::cast<Path>(paths[0]), .python = nb::cast<Path>(paths[1])};
  }

  template <class Work>
  auto run(const Work& work) {
    Context context = python_context();
    // An evaluation's calls of a model run inside the command's own call, and keep its threads.
    context.threads = hexcast::context().threads;
    context.is_cancelled = [this] { return has_raised(); };
    terminal_.listen_to(context);
    const ContextScope scope(context);
    try {
      const nb::gil_scoped_release released;
      return work();
    } catch (...) {
      // Ctrl-C also ends a worker, whose failure may come first.
      if (raised_) std::rethrow_exception(raised_);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      throw;
    }
  }

 private:
  static void show_warning(const std::string& text) {
    const nb::gil_scoped_acquire gil;
    nb::module_::import_("hexcast._errors").attr("warn")(text_of(text));
  }

  bool has_raised() {
    // Another thread may hold the GIL for milliseconds, so it is not taken at each step of a model.
    const auto now = std::chrono::steady_clock::now();
    if (raised_ || now < next_look_) return raised_ != nullptr;
    next_look_ = now + std::chrono::milliseconds(100);
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
    return raised_ != nullptr;
  }

  commands::Terminal terminal_ = commands::Terminal(show_warning);
  std::chrono::steady_clock::time_point next_look_;
  std::exception_ptr raised_;
};

}  // namespace hexcast::python
