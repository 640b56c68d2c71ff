#include "hexcast/qnn/direct/library.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/qnn/status.h"

namespace hexcast::qnn {
namespace {

thread_local std::vector<Library::LogLine> log_lines;
std::atomic<bool> log_echo = false;

template <class Provider>
const Provider& open_provider(const Path& file, const char* entry_name) {
  void* library = os::open_library(file);
  if (library == nullptr) {
    const std::string cause = os::library_error();
    const bool lacks_runtime = cause.starts_with("libc++") || cause.starts_with("libunwind");
    throw Error("cannot load Qualcomm's library: " + cause,
                lacks_runtime ? "install LLVM's C++ runtime, which is the package libc++1 on Debian and Ubuntu"
                              : "name the folder of libQnnHtp.so, from the wheel onnxruntime-qnn or from a QNN SDK");
  }
  const auto entry =
      reinterpret_cast<abi::Status (*)(const Provider***, uint32_t*)>(os::find_symbol(library, entry_name));
  const Provider** providers = nullptr;
  uint32_t count = 0;
  if (entry == nullptr || entry(&providers, &count) != 0 || count == 0) fail("{} is not a QNN library", file.string());
  return *providers[0];
}

void check_version(const Path& file, const abi::Version& version, uint32_t known) {
  if (version[0] == known) return;
  fail("{} has API version {}.{}, but hexcast knows only version {}; use a QNN SDK 2.x", file.string(), version[0],
       version[1], known);
}

/// Lines start with tags such as "<E>" or a source position, which tell a user nothing.
std::string without_tags(std::string_view line) {
  for (const std::string_view tag : {"<E>", "ERROR:"}) {
    if (const size_t at = line.rfind(tag); at != std::string_view::npos) line.remove_prefix(at + tag.size());
  }
  return std::string(trim(split(trim(line), '\n').front()));
}

}  // namespace

Library Library::open_backend(const Path& folder) {
  const Path file = folder / "libQnnHtp.so";
  const auto& provider = open_provider<abi::BackendProvider>(file, "QnnInterface_getProviders");
  check_version(file, provider.core, abi::kCoreMajor);
  return Library(provider.functions.data());
}

Library Library::open_system(const Path& folder) {
  const Path file = folder / "libQnnSystem.so";
  const auto& provider = open_provider<abi::SystemProvider>(file, "QnnSystemInterface_getProviders");
  check_version(file, provider.version, abi::kSystemMajor);
  return Library(provider.functions.data());
}

Owned Library::own(abi::Handle handle, abi::Function<abi::Handle> free, Owned parent) const {
  return {handle, [library = *this, free, parent = std::move(parent)](abi::Handle own) mutable {
            library.try_call(free, own);
            parent.reset();
          }};
}

std::string Library::release() const {
  const char* build = "";
  call(abi::kBuildId, &build);
  return release_of(build);
}

void Library::log(const char* pattern, uint32_t level, uint64_t, va_list arguments) {
  std::array<char, 1024> text = {};
  std::vsnprintf(text.data(), text.size(), pattern, arguments);
  if (log_echo) std::fprintf(stderr, "%s\n", std::string(trim(text.data())).c_str());
  // Nobody clears the log of one of QNN's own threads.
  constexpr size_t kMostLines = 100'000;
  if (log_lines.size() == kMostLines) log_lines.clear();
  log_lines.push_back({level == abi::kErrorLevel, text.data()});
}

void Library::echo_log(bool enabled) { log_echo = enabled; }

std::vector<Library::LogLine> Library::take_log() { return std::exchange(log_lines, {}); }

std::string Library::take_errors() {
  constexpr size_t kMost = 2;
  std::vector<std::string> errors;
  for (const LogLine& line : take_log()) {
    // Every graph creation logs this, and it is harmless.
    if (!line.is_error || line.text.find("GraphHtpSettings option") != std::string::npos) continue;
    const std::string text = without_tags(line.text);
    if (errors.size() < kMost && std::ranges::count(errors, text) == 0) errors.push_back(text);
  }
  return join(errors, "; ");
}

void Library::fail_call(const char* name, abi::Status status) {
  const std::string errors = take_errors();
  const std::string meaning = explain_status(status);
  fail("Qualcomm's {} failed with status {}{}{}", name, status, meaning.empty() ? "" : format(" ({})", meaning),
       errors.empty() ? "" : ": " + errors);
}

}  // namespace hexcast::qnn
