#include "hexcast/compiler/toolchain.h"

#include <map>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/side_by_side.h"
#include "hexcast/qnn/wire.h"

namespace hexcast::compiler {
namespace {

/// Qualcomm's compiler uses about one core, and up to 8 bytes of memory for each byte of weights.
size_t jobs_at_once(const std::vector<CompileJob>& jobs) {
  constexpr uint64_t kLeastBytes = 500'000'000;
  uint64_t largest = 0;
  for (const CompileJob& job : jobs) largest = std::max(largest, job.weight_bytes);
  return std::min<uint64_t>(thread_count(), os::usable_memory() / 2 / (kLeastBytes + 8 * largest));
}

std::vector<std::string> output_names(const qnn::Graph& graph) {
  std::vector<std::string> names;
  for (const qnn::TensorSpec& tensor : graph.tensors) {
    if (tensor.kind == qnn::TensorSpec::Kind::Output) names.push_back(tensor.name);
  }
  return names;
}

/// A runtime may match outputs by position alone, so a binary that lists them in another order would swap them
/// silently.
qnn::Compiled compile_in_order(qnn::Worker& worker, std::vector<qnn::Graph> graphs, bool share_weights) {
  std::map<std::string, std::vector<std::string>> outputs;
  for (const qnn::Graph& graph : graphs) outputs[graph.name] = output_names(graph);
  qnn::Compiled compiled = worker.compile(std::move(graphs), share_weights);
  for (const auto& [name, wanted] : outputs) {
    const auto graph = std::ranges::find(compiled.info.graphs, name, &qnn::GraphInfo::name);
    if (graph == compiled.info.graphs.end() || !std::ranges::equal(graph->outputs, wanted, {}, &qnn::TensorSpec::name))
      fail("this QNN SDK reorders a graph's outputs; use the wheel onnxruntime-qnn");
  }
  return compiled;
}

}  // namespace

Toolchain::Toolchain(qnn::Settings settings, qnn::Chip chip, Cache cache)
    : settings_(std::move(settings)), chip_(std::move(chip)), cache_(std::move(cache)) {
  const Path folder = qnn::locate_libraries(settings_.libraries);
  for (const char* name : {"libQnnHtp.so", "libHtpPrepare.so", "libQnnSystem.so"}) identity_.add_stamp(folder / name);
  identity_.add_stamp(qnn::worker_program()).add(chip_);
}

std::unique_ptr<qnn::Worker> Toolchain::take_worker() {
  std::unique_lock lock(mutex_);
  if (spare_worker_) return std::move(spare_worker_);
  lock.unlock();
  return std::make_unique<qnn::Worker>(settings_, chip_, "compiler");
}

std::vector<std::string> Toolchain::validate(qnn::Graph graph) {
  // The validator reads no weights.
  constexpr size_t kLargestSent = 4096;
  for (qnn::TensorSpec& tensor : graph.tensors) {
    if (tensor.data.size() > kLargestSent) tensor.data = {};
  }
  return cache_.remember(Digest("refusals").add(identity_.text(), graph), [&] {
    spare_worker_ = take_worker();
    return spare_worker_->validate(graph);
  });
}

qnn::Compiled Toolchain::run_job(const CompileJob& job) {
  std::vector<qnn::Graph> graphs = job.lower();
  // Quantizing leaves much freed memory in the heap, and the worker is about to need it.
  os::release_free_memory();
  if (job.estimated_chip) {
    return cache_.remember(Digest("estimate").add(identity_.text(), *job.estimated_chip, graphs), [&] {
      qnn::Worker worker(settings_, job.estimated_chip, "compiler");
      return qnn::Compiled{.costs = worker.estimate(std::move(graphs), false)};
    });
  }
  return cache_.remember(Digest("binary").add(identity_.text(), graphs, job.share_weights),
                         [&] { return compile_in_order(*take_worker(), std::move(graphs), job.share_weights); });
}

std::vector<std::optional<qnn::Compiled>> Toolchain::compile(const std::vector<CompileJob>& jobs) {
  std::vector<std::optional<qnn::Compiled>> results(jobs.size());
  run_side_by_side("Compiling", jobs.size(), jobs_at_once(jobs), [&](size_t index) {
    try {
      results[index] = run_job(jobs[index]);
    } catch (const Error&) {
      if (!jobs[index].may_fail) throw;
    }
  });
  return results;
}

}  // namespace hexcast::compiler
