#include <deque>
#include <map>

#include "hexcast/base/error.h"
#include "hexcast/base/progress.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/direct/config_list.h"
#include "hexcast/qnn/direct/metadata.h"
#include "hexcast/qnn/status.h"

namespace hexcast::qnn {
namespace {

/// Collects profile events, including each operator's, which are children of the total cycle count. Units get
/// ExecuTorch's names.
void read_events(const Library& library, std::span<const uint64_t> ids, std::vector<ProfileEvent>& events) {
  constexpr uint32_t kAllCycles = 3003;
  const std::map<uint32_t, std::string> units = {{1, " (us)"}, {2, " (bytes)"}, {4, " (count)"}};
  for (const uint64_t id : ids) {
    abi::Event event = {};
    library.call(abi::kEventData, id, &event);
    const std::string label = event.label != nullptr ? event.label : "";
    events.push_back({label + (units.contains(event.unit) ? units.at(event.unit) : ""), event.value});
    if (event.type != kAllCycles) continue;
    const uint64_t* children = nullptr;
    uint32_t count = 0;
    library.call(abi::kSubEvents, id, &children, &count);
    read_events(library, {children, count}, events);
  }
}

/// The records of one call, and all that they point to.
struct Arguments {
  std::vector<abi::Tensor> inputs;
  std::vector<abi::Tensor> outputs;
  std::deque<std::vector<uint32_t>> sizes;
  std::vector<Bytes> buffers;
  /// These come last, so that they end before their buffers.
  std::vector<Owned> registrations;
};

class Context : public LoadedBinary {
 public:
  Context(Library library, Owned handle, Owned profile, Metadata metadata, std::shared_ptr<SharedMemory> shared_memory)
      : library_(library),
        profile_(std::move(profile)),
        handle_(std::move(handle)),
        metadata_(std::move(metadata)),
        shared_memory_(std::move(shared_memory)) {
    for (const GraphInfo& graph : metadata_.info.graphs)
      library_.call(abi::kGraphRetrieve, handle_.get(), graph.name.c_str(), &graph_handles_.emplace_back());
  }

  const BinaryInfo& info() const override { return metadata_.info; }

  std::vector<ProfileEvent> last_profile() override {
    std::vector<ProfileEvent> events;
    const uint64_t* ids = nullptr;
    uint32_t count = 0;
    if (profile_ != nullptr) library_.call(abi::kEvents, profile_.get(), &ids, &count);
    read_events(library_, {ids, count}, events);
    return events;
  }

 private:
  Call bind_graph(size_t index, const std::vector<Bytes>& inputs, const std::vector<Bytes>& outputs) override {
    const GraphInfo& graph = metadata_.info.graphs[index];
    const auto bound = std::make_shared<Arguments>();
    bound->inputs = metadata_.records[index].inputs;
    bound->outputs = metadata_.records[index].outputs;
    for (size_t i = 0; i < inputs.size(); ++i) attach(graph.inputs[i], inputs[i], bound->inputs[i], *bound);
    for (size_t i = 0; i < outputs.size(); ++i) attach(graph.outputs[i], outputs[i], bound->outputs[i], *bound);
    return [this, index, bound] {
      library_.call(abi::kExecute, graph_handles_[index], bound->inputs.data(), bound->inputs.size(),
                    bound->outputs.data(), bound->outputs.size(), profile_.get(), nullptr);
    };
  }

  void attach(const TensorSpec& spec, const Bytes& buffer, abi::Tensor& record, Arguments& arguments) {
    record.name = spec.name.c_str();
    record.sizes = arguments.sizes.emplace_back(spec.shape.begin(), spec.shape.end()).data();
    arguments.buffers.push_back(buffer);
    if (const Owned registration = register_if_shared(spec, buffer, record)) {
      constexpr uint32_t kByHandle = 1;
      record.memory_type = kByHandle;
      record.data = arguments.registrations.emplace_back(registration).get();
    } else {
      record.data = buffer.data();
      record.data_size = buffer.size();
    }
  }

  /// Calls that use one buffer for equal tensors share its registration, as QNN refuses a second one.
  Owned register_if_shared(const TensorSpec& spec, const Bytes& buffer, const abi::Tensor& record) {
    const std::optional<abi::PlaceInBlock> place = shared_memory_ ? shared_memory_->find(buffer) : std::nullopt;
    if (!place) return nullptr;
    std::weak_ptr<void>& known = registrations_[{buffer.data(), spec.type, spec.shape}];
    if (Owned registration = known.lock()) return registration;

    const abi::Memory memory = {.rank = record.rank, .sizes = record.sizes, .type = record.type, .place = &*place};
    abi::Handle handle = nullptr;
    if (const abi::Status status = library_.try_call(abi::kMemoryRegister, handle_.get(), &memory, 1, &handle);
        status != 0) {
      warn(format("QNN refused shared memory with status {}, so each call copies its tensors", status));
      shared_memory_.reset();
      return nullptr;
    }
    const Owned registration(
        handle, [library = library_](abi::Handle own) { library.try_call(abi::kMemoryDeregister, &own, 1); });
    known = registration;
    return registration;
  }

  Library library_;
  Owned profile_;
  Owned handle_;
  Metadata metadata_;
  std::shared_ptr<SharedMemory> shared_memory_;
  std::vector<abi::Handle> graph_handles_;
  std::map<std::tuple<const std::byte*, DataType, Shape>, std::weak_ptr<void>> registrations_;
};

abi::HtpSetting spill_fill_setting(const abi::SpillFillGroup& group) {
  constexpr uint32_t kGroupOption = 2;
  abi::HtpSetting setting = {kGroupOption};
  std::memcpy(setting.values.data(), &group, sizeof group);
  return setting;
}

}  // namespace

std::unique_ptr<LoadedBinary> Backend::load(const Bytes& binary, LoadOptions options) {
  Metadata metadata = read_metadata(folder_, binary);
  // The emulator may crash on such a binary.
  if (metadata.shares_weights && !has_npu())
    fail(
        "the NPU's driver libcdsprpc.so was not found, and the emulator cannot load methods that share weights; an "
        "Android app must name that library in <uses-native-library>, and for the emulator, build with "
        "--no_weight_sharing");
  abi::Handle handle = nullptr;
  Owned profile;
  if (options.profile) {
    constexpr uint32_t kEachOperator = 2;
    library_.call(abi::kProfileCreate, backend_.get(), kEachOperator, &handle);
    profile = library_.own(handle, abi::kProfileFree, device_);
  }

  const bool is_in_group = has_npu() && options.spill_fill_bytes > 0;
  std::vector<abi::HtpSetting> settings;
  if (is_in_group) settings.push_back(spill_fill_setting({spill_fill_leader_.get(), options.spill_fill_bytes}));
  const ConfigList configs(settings);

  const std::string needed = metadata.info.sdk_version;
  const std::string own = library_.release();
  const std::string age = is_too_old(own, needed) ? format(" with the older runtime {}", own) : "";
  with_context(format("cannot load a binary of QNN SDK {}{}", needed, age), [&] {
    library_.call(abi::kContextFromBinary, backend_.get(), device_.get(), configs.get(), binary.data(), binary.size(),
                  &handle, profile.get());
  });
  const Owned parent = is_in_group && spill_fill_leader_ ? spill_fill_leader_ : device_;
  const Owned context(
      handle, [library = library_, parent](abi::Handle each) { library.try_call(abi::kContextFree, each, nullptr); });
  if (is_in_group && !spill_fill_leader_) spill_fill_leader_ = context;
  return std::make_unique<Context>(library_, context, profile, std::move(metadata), shared_memory_);
}

}  // namespace hexcast::qnn
