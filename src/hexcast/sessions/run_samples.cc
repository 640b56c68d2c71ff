#include "hexcast/sessions/run_samples.h"

#include <deque>
#include <mutex>

#include "hexcast/base/os.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/side_by_side.h"

namespace hexcast::sessions {
namespace {

size_t emulators_for(const pte::Method& method, size_t sample_count) {
  constexpr uint64_t kLeastWork = 4'000'000;
  constexpr uint64_t kLeastMemory = 1'000'000'000;
  uint64_t bytes = 0;
  for (const pte::Delegate& delegate : method.delegates) bytes += delegate.payload.size();
  // The binaries' size stands for the work of a sample.
  if (qnn::kHostHasNpu || bytes * sample_count < kLeastWork) return 1;
  const uint64_t fitting = os::usable_memory() / 2 / (kLeastMemory * method.delegates.size() + 8 * bytes);
  return std::min<uint64_t>({static_cast<uint64_t>(thread_count()), sample_count, fitting});
}

}  // namespace

std::vector<Tensors> run_samples(const Path& path, const pte::Program& program, const std::string& method,
                                 const qnn::Settings& qnn, device::Device* device, size_t count,
                                 const std::function<Tensors(size_t)>& read) {
  std::deque<ProgramSession> sessions;
  const auto open = [&] { return &sessions.emplace_back(path, program, qnn, device, RunSettings{method}); };
  std::vector<ProgramSession*> idle = {open()};
  idle[0]->expect(count, read);
  const bool is_in_order = device != nullptr || idle[0]->has_buffers();
  while (!is_in_order && idle.size() < emulators_for(find_method(program, method), count)) idle.push_back(open());

  std::vector<Tensors> outputs(count);
  std::mutex mutex;
  run_side_by_side("Running on the " + idle[0]->place(), count, idle.size(), [&](size_t index) {
    std::unique_lock lock(mutex);
    const Tensors sample = read(index);
    ProgramSession* session = idle.back();
    idle.pop_back();
    lock.unlock();
    // A device's outputs lie in files that go with the session.
    for (const Tensor& output : session->run(sample)) outputs[index].push_back(output.clone());
    lock.lock();
    idle.push_back(session);
  });
  return outputs;
}

}  // namespace hexcast::sessions
