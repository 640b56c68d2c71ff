#include "hexcast/qnn/worker.h"

#include <cstdlib>

#include "hexcast/base/error.h"
#include "hexcast/qnn/wire.h"

namespace hexcast::qnn {
namespace {

/// A program that links the library and lives elsewhere names the worker in the environment.
std::string worker_program() {
  const char* named = std::getenv("HEXCAST_WORKER");
  return named != nullptr ? named : (program_folder() / "hexcast-worker").string();
}

class Emulated : public LoadedBinary {
 public:
  Emulated(const Settings& settings, const Chip& chip, const Bytes& binary, LoadOptions options)
      : worker_(settings, chip, "emulator"), info_(worker_.load(binary, options)) {}

  const BinaryInfo& info() const override { return info_; }

  std::vector<Bytes> execute(const std::string& graph, const std::vector<Bytes>& inputs) override {
    return worker_.execute(graph, inputs);
  }

  std::vector<ProfileEvent> last_profile() override { return worker_.last_profile(); }

 private:
  Worker worker_;
  BinaryInfo info_;
};

}  // namespace

template <class Result, class... Args>
Result Worker::ask(wire::Request request, const Args&... arguments) {
  process_.set_time_limit(std::chrono::duration<double>(timeout_seconds_));
  wire::send(process_, request);
  (wire::send(process_, arguments), ...);
  if (const auto error = wire::receive<std::string>(process_); !error.empty()) throw Error(error);
  return wire::receive<Result>(process_);
}

Worker::Worker(const Settings& settings, const std::optional<Chip>& chip, std::string_view role)
    : timeout_seconds_(settings.timeout_seconds),
      process_({.name = format("Qualcomm's {}", role), .command = {worker_program()}, .verbose = settings.verbose}) {
  ask<bool>(wire::Request::Open, locate_libraries(settings.libraries).string(), chip.value_or(Chip{}),
            settings.verbose);
}

std::vector<std::string> Worker::validate(Graph graph) {
  // The validator reads no weights.
  constexpr size_t kLargestSent = 4096;
  for (TensorSpec& tensor : graph.tensors) {
    if (tensor.data.size() > kLargestSent) tensor.data = {};
  }
  return ask<std::vector<std::string>>(wire::Request::Validate, graph);
}

Compiled Worker::compile(const Graph& graph) {
  begin_binary(false);
  const Costs costs = add_graph(graph);
  return {finish_binary(), costs};
}

void Worker::begin_binary(bool share_weights) { ask<bool>(wire::Request::BeginBinary, share_weights); }

Costs Worker::add_graph(const Graph& graph) { return ask<Costs>(wire::Request::AddGraph, graph); }

Bytes Worker::finish_binary() { return ask<Bytes>(wire::Request::FinishBinary); }

BinaryInfo Worker::describe(const Bytes& binary) { return ask<BinaryInfo>(wire::Request::Describe, binary); }

BinaryInfo Worker::load(const Bytes& binary, LoadOptions options) {
  return ask<BinaryInfo>(wire::Request::Load, options, binary);
}

std::vector<Bytes> Worker::execute(const std::string& graph, const std::vector<Bytes>& inputs) {
  return ask<std::vector<Bytes>>(wire::Request::Execute, graph, inputs);
}

std::vector<ProfileEvent> Worker::last_profile() { return ask<std::vector<ProfileEvent>>(wire::Request::Profile); }

std::string Worker::release() { return ask<std::string>(wire::Request::Release); }

std::unique_ptr<LoadedBinary> load_on_emulator(const Settings& settings, const Chip& chip, const Bytes& binary,
                                               LoadOptions options) {
  return std::make_unique<Emulated>(settings, chip, binary, options);
}

}  // namespace hexcast::qnn
