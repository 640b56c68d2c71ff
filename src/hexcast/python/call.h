#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "hexcast/base/interrupt.h"
#include "hexcast/cli/terminal.h"

namespace hexcast::python {

namespace nb = nanobind;

/// A path or a message may hold any bytes.
inline nb::object text_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// One call into the library. It releases the GIL, but passes on warnings, and lets Python's signal handlers run.
class Call : public cli::Terminal {
 public:
  template <class Work>
  auto run(const Work& work) {
    const InterruptSource source([this] { return has_raised(); });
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
  void show_warning(const std::string& text) override {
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

  std::chrono::steady_clock::time_point next_look_;
  std::exception_ptr raised_;
};

}  // namespace hexcast::python
