#include "hexcast/api/loaded_model.h"

#include <atomic>
#include <mutex>

#include "hexcast/api/open_model.h"
#include "hexcast/base/os.h"

namespace hexcast {
namespace {

Tensor join_output(const std::vector<Tensors>& samples, size_t output) {
  const Tensor& first = samples.front()[output];
  if (samples.size() == 1) return first;
  const int64_t count = std::ssize(samples);
  Tensor whole(first.dtype(), first.rank() == 0 ? Shape{count} : with_item(first.shape(), 0, count * first.shape()[0]));
  std::byte* next = whole.mutable_data();
  for (const Tensors& outputs : samples) next = std::copy_n(outputs[output].bytes().data(), first.bytes().size(), next);
  return whole;
}

}  // namespace

struct LoadedModel::State {
  /// A mutex that is free in a forked child, where the thread that held it does not exist.
  class ForkSafeMutex {
   public:
    void lock() {
      const int self = os::process_id();
      while (holder_.exchange(self) == self) holder_.wait(self);
    }

    void unlock() {
      holder_ = 0;
      holder_.notify_all();
    }

   private:
    std::atomic<int> holder_ = 0;
  };

  std::unique_ptr<sessions::Session> session;
  std::vector<formats::InputSpec> inputs;
  ForkSafeMutex mutex;
};

LoadedModel::LoadedModel(const InputFile& file, const QnnOptions& qnn, const std::string& method)
    : state_(std::make_unique<State>()) {
  state_->session = api::open_session(file, qnn, nullptr, method);
  state_->inputs = state_->session->inputs();
  const bool is_compiled = api::is_program(file);
  for (formats::InputSpec& input : state_->inputs) input.keeps_64_bits = !is_compiled;
}

LoadedModel::~LoadedModel() = default;

Tensors LoadedModel::run(const formats::Record& inputs) {
  const std::scoped_lock lock(state_->mutex);
  const std::vector<formats::InputSpec>& specs = state_->inputs;
  if (inputs.size() != specs.size())
    fail("the model takes {} ({}), but got {}", count_of(specs.size(), "input"), names_of(specs), inputs.size());
  const Tensors tensors = with_context("the call", [&] { return match_to_inputs(inputs, specs); });
  formats::Batch batch;
  for (size_t i = 0; i < specs.size(); ++i) batch.add(tensors[i], specs[i]);

  // The next call may overwrite a session's outputs.
  std::vector<Tensors> samples(batch.size());
  for (int64_t i = 0; i < batch.size(); ++i) {
    for (const Tensor& output : state_->session->run(batch.sample(i))) samples[i].push_back(output.clone());
  }
  Tensors outputs;
  for (size_t output = 0; output < samples.front().size(); ++output) outputs.push_back(join_output(samples, output));
  return outputs;
}

}  // namespace hexcast
