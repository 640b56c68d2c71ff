#include "hexcast/sessions/program_session.h"

#include <cmath>

#include "hexcast/base/progress.h"
#include "hexcast/platforms/emulator.h"
#include "hexcast/platforms/foreign_kernels.h"

namespace hexcast::sessions {
namespace {

/// A binary that runs elsewhere.
class Described : public qnn::LoadedBinary {
 public:
  explicit Described(qnn::BinaryInfo info) : info_(std::move(info)) {}

  const qnn::BinaryInfo& info() const override { return info_; }

 private:
  Call bind_graph(size_t, const std::vector<Bytes>&, const std::vector<Bytes>&) override {
    fail("internal error: a device's binary was called on the host");
  }

  qnn::BinaryInfo info_;
};

runtime::Platform platform_for(const pte::Program& program, const qnn::Settings& qnn, bool is_on_device, bool profile) {
  runtime::Platform platform = platforms::emulator(qnn, profile);
  if (!pte::is_from_hexcast(program)) platform.read_foreign_kernel = platforms::read_foreign_kernel;
  if (is_on_device) {
    platform.load = [=](const pte::QnnDelegate& delegate) {
      return std::make_shared<Described>(qnn::describe_on_host(qnn, delegate.context_binary));
    };
  }
  return platform;
}

/// Converts a sample for the model into one for the .pte, whose input has `shape`. One that already fits stays.
Tensor as_image(Tensor sample, const ImageInput& image, const Shape& shape) {
  if (sample.rank() != 4 || !is_float(sample.dtype())) return sample;
  const bool needs_pixels = !image.mean.empty();
  if (needs_pixels) {
    sample = sample.to(DType::F32).clone();
    const AxisView view(sample.shape(), 1);
    const std::span<float> values = sample.mutable_values<float>();
    bool fits = true;
    for (int64_t i = 0; i < sample.size(); ++i) {
      const int64_t channel = i / view.inner % view.size;
      const float pixel = std::rint((values[i] * image.deviation.at(channel) + image.mean.at(channel)) * 255);
      values[i] = pixel > 0 ? std::min(pixel, 255.0F) : 0;
      fits = fits && values[i] == pixel;
    }
    if (!fits) warn("a sample has values that match no pixel value, given the .pte's mean and std; they are clipped");
    sample = sample.to(DType::U8);
  }
  return image.channels_last && (needs_pixels || sample.shape() != shape)
             ? sample.transposed(ir::channels_last_order(4))
             : sample;
}

bool keeps_buffers(const pte::Method& method) {
  return std::ranges::any_of(method.values, [](const pte::Value& value) { return value.offset && value.data; });
}

}  // namespace

std::string sdk_version_of(const pte::Program& program, const pte::QnnDelegate& delegate, const qnn::Settings& qnn) {
  const std::string recorded = pte::read_facts(program).sdk_version;
  return recorded.empty() ? qnn::describe_on_host(qnn, delegate.context_binary).sdk_version : recorded;
}

device::Needs needs_of(const Path& path, const pte::Program& program, const qnn::Settings& qnn) {
  return with_context(path.string(), [&] {
    device::Needs needs = {.name = path.string(), .uses_npu = false};
    const auto method = std::ranges::find_if(program.methods, [](const auto& each) { return !each.delegates.empty(); });
    if (method == program.methods.end()) return needs;
    const pte::QnnDelegate delegate = pte::unpack(method->delegates[0]);
    needs.uses_npu = true;
    needs.chip = runtime::chip_of(delegate);
    needs.sdk_version = sdk_version_of(program, delegate, qnn);
    return needs;
  });
}

ProgramSession::ProgramSession(const Path& path, const pte::Program& program, const qnn::Settings& qnn,
                               device::Device* device, RunSettings settings)
    : path_(path),
      facts_(pte::read_facts(program, settings.method)),
      device_(device),
      settings_(std::move(settings)),
      method_index_(&find_method(program, settings_.method) - program.methods.data()),
      has_buffers_(keeps_buffers(program.methods[method_index_])),
      runner_(program.methods[method_index_], platform_for(program, qnn, device != nullptr, settings_.profile)) {
  if (device != nullptr ? device->is_emulated() : !qnn::kHostHasNpu) dump_.emplace_back().name = etdump::kEmulatorMark;
}

std::vector<formats::InputSpec> ProgramSession::inputs() const {
  std::vector<formats::InputSpec> specs;
  const std::vector<runtime::Port>& ports = runner_.inputs();
  for (const runtime::Port& port : ports) {
    const std::string name =
        facts_.input_names.size() == ports.size() ? facts_.input_names[specs.size()] : format("input_{}", specs.size());
    formats::InputSpec& spec = specs.emplace_back(formats::InputSpec{name, port.dtype, port.shape});
    spec.takes_reals = encoding_of(port).has_value();
  }
  return specs;
}

Tensors ProgramSession::encode(Tensors sample) const {
  const std::vector<runtime::Port>& inputs = runner_.inputs();
  for (const ImageInput& image : facts_.images) {
    Tensor& tensor = sample.at(image.position);
    tensor = as_image(tensor, image, inputs.at(image.position).shape);
  }
  for (size_t i = 0; i < std::min(inputs.size(), sample.size()); ++i) {
    if (is_float(sample[i].dtype())) sample[i] = inputs[i].from_reals(sample[i]);
  }
  with_context(path_.string(), [&] { runner_.check_inputs(sample); });
  return sample;
}

Tensors ProgramSession::decode(Tensors outputs) const {
  const std::vector<runtime::Port>& ports = runner_.outputs();
  for (size_t i = 0; i < ports.size(); ++i) outputs[i] = ports[i].to_reals(outputs[i]);
  std::ranges::rotate(outputs, outputs.begin() + std::min(std::ssize(facts_.changed_inputs), std::ssize(outputs)));
  return outputs;
}

void ProgramSession::expect(size_t count, const std::function<Tensors(size_t)>& read) {
  if (settings_.total_calls > 0)
    settings_.repeats.iterations = divide_up(settings_.total_calls, static_cast<int64_t>(count));
  if (device_ == nullptr) return;
  if (device_->uses_executorch() && has_buffers_ && settings_.repeats.warm_up + settings_.repeats.iterations > 1)
    warn(
        "ExecuTorch's runner changes the model's buffers at each repeat, so the outputs are not those of single calls");
  std::vector<size_t> sizes;
  for (const runtime::Port& port : runner_.outputs()) sizes.push_back(bytes_for(port.dtype, port.shape));
  const device::SampleJob job = {method_index_,
                                 count,
                                 [&](size_t sample) { return encode(read(sample)); },
                                 sizes,
                                 settings_.repeats.warm_up,
                                 settings_.repeats.iterations,
                                 settings_.profile};
  from_device_ = device_->run_samples(path_, job, pulled_.emplace().path());
  next_sample_ = 0;
  std::ranges::copy_if(from_device_.dump, std::back_inserter(dump_),
                       [](const auto& run) { return !run.events.empty(); });
}

Tensors ProgramSession::next_from_device() {
  const std::vector<Path>& files = from_device_.outputs.at(next_sample_++);
  Tensors outputs;
  for (const runtime::Port& port : runner_.outputs())
    outputs.emplace_back(port.dtype, port.shape, map_file(files[outputs.size()]));
  return outputs;
}

Tensors ProgramSession::run(const Tensors& sample) {
  if (device_ != nullptr) return decode(next_from_device());
  const Tensors inputs = encode(sample);
  return decode(with_context(path_.string(), [&] { return runner_.run_repeatedly(inputs, settings_.repeats, dump_); }));
}

}  // namespace hexcast::sessions
