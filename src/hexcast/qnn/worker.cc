#include "hexcast/qnn/worker.h"

#include <cstdlib>
#include <tuple>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/qnn/large_binaries.h"
#include "hexcast/qnn/wire.h"

namespace hexcast::qnn {
namespace {

class Emulated : public LoadedBinary {
 public:
  Emulated(Settings settings, Chip chip, Bytes binary, LoadOptions options)
      : settings_(std::move(settings)), chip_(std::move(chip)), binary_(std::move(binary)), options_(options) {
    info_ = start();
    if (!stays_loaded()) worker_.reset();
  }

  ~Emulated() override { disown_after_fork(); }
  Emulated(const Emulated&) = delete;
  Emulated& operator=(const Emulated&) = delete;

  const BinaryInfo& info() const override { return info_; }

  std::vector<ProfileEvent> last_profile() override {
    disown_after_fork();
    return worker_ != nullptr ? worker_->last_profile() : std::vector<ProfileEvent>();
  }

 private:
  Call bind_graph(size_t index, const std::vector<Bytes>& inputs, const std::vector<Bytes>& outputs) override {
    return [this, index, inputs, buffers = outputs]() mutable {
      const std::vector<Bytes> results = run_in_worker(info_.graphs[index].name, inputs);
      for (size_t i = 0; i < buffers.size(); ++i) buffers[i].copy_from(results.at(i));
    };
  }

  std::vector<Bytes> run_in_worker(const std::string& graph, const std::vector<Bytes>& inputs) {
    disown_after_fork();
    if (worker_ == nullptr) start();
    // A failed or interrupted call destroys the worker, as its late reply would be taken for the next call's.
    std::unique_ptr<Worker> busy = std::move(worker_);
    std::vector<Bytes> outputs = busy->execute(graph, inputs);
    if (stays_loaded()) worker_ = std::move(busy);
    return outputs;
  }

  /// Loading a large binary again takes far less time than emulating it.
  bool stays_loaded() const { return kHostHasNpu || options_.profile || !is_large(binary_); }

  /// A forked child must neither talk to its parent's worker nor end it, as the Worker's destructor would.
  void disown_after_fork() {
    if (std::exchange(owner_, os::process_id()) != os::process_id()) std::ignore = worker_.release();
  }

  BinaryInfo start() {
    auto worker = std::make_unique<Worker>(settings_, chip_, kHostHasNpu ? "runtime" : "emulator");
    BinaryInfo info = worker->load(binary_, options_);
    binary_.release_pages();
    worker_ = std::move(worker);
    return info;
  }

  Settings settings_;
  Chip chip_;
  Bytes binary_;
  LoadOptions options_;
  std::unique_ptr<Worker> worker_;
  int owner_ = os::process_id();
  BinaryInfo info_;
};

std::vector<std::string> environment_with(const Path& libraries, const TemporaryFolder* more_libraries) {
  // The NPU loads its own half of the libraries from this path, in the wheel or in an SDK.
  if (kHostHasNpu) {
    std::string folders = libraries.string();
    std::error_code ignored;
    for (const Path& sibling : std::filesystem::directory_iterator(libraries.parent_path(), ignored)) {
      if (sibling.filename().string().starts_with("hexagon-")) folders += ";" + (sibling / "unsigned").string();
    }
    return {format("ADSP_LIBRARY_PATH={};{}", folders, from_environment("ADSP_LIBRARY_PATH"))};
  }
  // Qualcomm's compiler fills hundreds of megabytes of fresh heap, which is faster in huge pages.
  const std::string tunables = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:" + from_environment("GLIBC_TUNABLES");
  if (more_libraries == nullptr) return {tunables};
  // The dynamic loader takes the last of two variables with one name.
  const std::string own = from_environment("LD_LIBRARY_PATH");
  return {tunables, format("LD_LIBRARY_PATH={}{}{}", own, own.empty() ? "" : ":", more_libraries->path().string())};
}

template <class... Args>
void send_request(ChildProcess& worker, double timeout_seconds, Request request, const Args&... arguments) {
  worker.set_time_limit(std::chrono::duration<double>(timeout_seconds));
  send(worker, request);
  (send(worker, arguments), ...);
}

template <class Result>
Result receive_reply(ChildProcess& worker) {
  if (const auto error = receive<std::string>(worker); !error.empty()) throw Error(error);
  return receive<Result>(worker);
}

}  // namespace

// A program that links the library and lives elsewhere names the worker in the environment.
Path worker_program() {
  const Path named = from_environment("HEXCAST_WORKER");
  return !named.empty() ? named : program_folder() / "hexcast-worker";
}

template <class Result, class... Args>
Result Worker::ask(Request request, const Args&... arguments) {
  send_request(process_, timeout_seconds_, request, arguments...);
  return receive_reply<Result>(process_);
}

Worker::Worker(const Settings& settings, const std::optional<Chip>& chip, std::string_view role)
    : timeout_seconds_(settings.timeout_seconds),
      libraries_(locate_libraries(settings.libraries)),
      cxx_runtime_(lend_cxx_runtime(libraries_)),
      process_({.name = format("Qualcomm's {}", role),
                .command = {worker_program().string()},
                .environment = environment_with(libraries_, cxx_runtime_.get()),
                .verbose = settings.verbose}) {
  ask<bool>(Request::Open, libraries_.string(), chip.value_or(Chip{}), settings.verbose);
}

std::vector<std::string> Worker::validate(const Graph& graph) {
  return ask<std::vector<std::string>>(Request::Validate, graph);
}

std::vector<Costs> Worker::estimate(std::vector<Graph> graphs, bool share_weights) {
  ask<bool>(Request::BeginBinary, share_weights);
  std::vector<Costs> costs;
  for (Graph& graph : graphs) {
    send_request(process_, timeout_seconds_, Request::AddGraph, graph);
    // The graph's weights leave this process before the compiler's memory peaks.
    for (const TensorSpec& tensor : graph.tensors) tensor.data.release_pages();
    graph = {};
    costs.push_back(receive_reply<Costs>(process_));
  }
  return costs;
}

Compiled Worker::compile(std::vector<Graph> graphs, bool share_weights) {
  std::vector<Costs> costs = estimate(std::move(graphs), share_weights);
  auto compiled = ask<Compiled>(Request::FinishBinary);
  compiled.binary = off_the_heap(std::move(compiled.binary));
  compiled.costs = std::move(costs);
  return compiled;
}

BinaryInfo Worker::describe(const Bytes& binary) { return ask<BinaryInfo>(Request::Describe, binary); }

BinaryInfo Worker::load(const Bytes& binary, LoadOptions options) {
  return ask<BinaryInfo>(Request::Load, options, binary);
}

std::vector<Bytes> Worker::execute(const std::string& graph, const std::vector<Bytes>& inputs) {
  return ask<std::vector<Bytes>>(Request::Execute, graph, inputs);
}

std::vector<ProfileEvent> Worker::last_profile() { return ask<std::vector<ProfileEvent>>(Request::Profile); }

std::string Worker::release() { return ask<std::string>(Request::Release); }

std::string host_release(const Settings& settings) { return Worker(settings, std::nullopt, "libraries").release(); }

BinaryInfo describe_on_host(const Settings& settings, const Bytes& binary) {
  return Worker(settings, std::nullopt, "binary reader").describe(binary);
}

std::unique_ptr<LoadedBinary> load_on_emulator(const Settings& settings, const Chip& chip, const Bytes& binary,
                                               LoadOptions options) {
  return std::make_unique<Emulated>(settings, chip, binary, options);
}

}  // namespace hexcast::qnn
