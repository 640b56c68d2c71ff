#include "mock_npu.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <set>

#include "hexcast/qnn/direct/abi.h"

namespace hexcast::mock {
namespace {

namespace abi = qnn::abi;
using abi::Handle;
using abi::Status;

constexpr Status kOk = 0;
constexpr Status kRefused = 1000;
constexpr const char* kBuild = "v2.51.0.0";

/// A real library would crash or corrupt memory, so a broken rule ends the test.
void insist(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "The runtime broke a rule of QNN: %s\n", rule);
  std::abort();
}

/// What a handle points to. It must be freed before its parent.
struct Object {
  explicit Object(Handle parent_handle) : parent(static_cast<Object*>(parent_handle)) {
    ++npu().live_handles;
    if (parent != nullptr) ++parent->children;
  }

  virtual ~Object() {
    insist(children == 0, "a handle is freed after those that depend on it");
    --npu().live_handles;
    if (parent != nullptr) --parent->children;
  }

  Object* parent;
  int children = 0;
};

Status release(Handle handle) {
  delete static_cast<Object*>(handle);
  return kOk;
}

size_t byte_size_of(uint32_t type, std::span<const uint32_t> shape) {
  // The code's last two hexadecimal digits spell the number of bits.
  size_t size = ((type >> 4 & 15) * 10 + (type & 15)) / 8;
  for (const uint32_t each : shape) size *= each;
  return size;
}

struct BoundGraph {
  const Graph* graph;
  std::vector<void*> buffers;
};

struct Context : Object {
  using Object::Object;
  std::vector<BoundGraph> graphs;
  std::set<std::tuple<std::byte*, uint32_t, std::vector<uint32_t>>> registered;
};

struct Registration : Object {
  using Object::Object;
  std::byte* data = nullptr;
  uint32_t type = 0;
  std::vector<uint32_t> shape;
};

struct Reader : Object {
  using Object::Object;
  abi::BinaryInfo info = {};
  std::vector<abi::GraphInfo> graphs;
  std::deque<std::vector<abi::Tensor>> tensors;
};

struct Driver {
  std::mutex mutex;
  /// By their descriptors.
  std::map<int, std::span<std::byte>> blocks;
  int next_descriptor = 100;
};

Driver& driver() {
  static Driver only;
  return only;
}

const std::vector<Graph>* find_binary(const void* data, uint64_t size) {
  const auto found = npu().binaries.find({static_cast<const char*>(data), size});
  return found != npu().binaries.end() ? &found->second : nullptr;
}

Status create_context(Handle, Handle device, abi::Configs configs, const void* data, uint64_t size, Handle* handle,
                      Handle) {
  const std::vector<Graph>* graphs = find_binary(data, size);
  if (graphs == nullptr) return kRefused;
  abi::SpillFillGroup group = {};
  if (configs != nullptr) {
    std::memcpy(&group, configs[0]->setting->values.data(), sizeof group);
    insist(configs[0]->setting->option == 2 && group.bytes > 0, "a spill-fill group has a size");
    ++(group.leader == nullptr ? npu().spill_fill_leaders : npu().spill_fill_members);
  }
  auto* context = new Context(group.leader != nullptr ? group.leader : device);
  for (const Graph& graph : *graphs)
    context->graphs.push_back({&graph, std::vector<void*>(graph.inputs.size() + graph.outputs.size())});
  *handle = context;
  return kOk;
}

Status retrieve_graph(Handle context, const char* name, Handle* handle) {
  for (BoundGraph& each : static_cast<Context*>(context)->graphs) {
    if (each.graph->name == name) *handle = &each;
  }
  return kOk;
}

Status register_memory(Handle handle, const abi::Memory* memory, uint32_t, Handle* result) {
  if (npu().refuses_shared_memory) return kRefused;
  const std::scoped_lock lock(driver().mutex);
  const abi::PlaceInBlock& place = *memory->place;
  const std::span<std::byte> block = driver().blocks.at(place.descriptor);
  auto* registration = new Registration(handle);
  registration->data = block.data() + place.offset;
  registration->type = memory->type;
  registration->shape.assign(memory->sizes, memory->sizes + memory->rank);
  insist(place.block_size == block.size() &&
             place.offset + byte_size_of(memory->type, registration->shape) <= block.size(),
         "a tensor lies within its block");
  insist(
      static_cast<Context*>(handle)->registered.emplace(registration->data, memory->type, registration->shape).second,
      "a tensor is registered once");
  ++npu().registrations;
  *result = registration;
  return kOk;
}

Status deregister_memory(const Handle* handle, uint32_t) {
  const auto* own = static_cast<Registration*>(*handle);
  static_cast<Context*>(own->parent)->registered.erase({own->data, own->type, own->shape});
  return release(*handle);
}

void* buffer_of(const abi::Tensor& tensor, const TensorSpec& spec) {
  insist(tensor.name == spec.name && std::ranges::equal(std::span(tensor.sizes, tensor.rank), spec.shape),
         "a tensor is the graph's");
  if (tensor.memory_type == 0) {
    insist(tensor.data_size == byte_size_of(spec.type, spec.shape), "a buffer has its tensor's size");
    npu().unshared_bytes += tensor.data_size;
    return const_cast<void*>(tensor.data);
  }
  const auto* registration = static_cast<const Registration*>(tensor.data);
  insist(registration->shape == spec.shape && registration->type == spec.type, "memory is registered for its tensor");
  return registration->data;
}

Status execute(Handle handle, const abi::Tensor* inputs, uint32_t input_count, abi::Tensor* outputs,
               uint32_t output_count, Handle, Handle) {
  auto& [graph, buffers] = *static_cast<BoundGraph*>(handle);
  insist(input_count == graph->inputs.size() && output_count == graph->outputs.size(), "a call has all tensors");
  for (uint32_t i = 0; i < input_count; ++i) buffers[i] = buffer_of(inputs[i], graph->inputs[i]);
  for (uint32_t i = 0; i < output_count; ++i) buffers[input_count + i] = buffer_of(outputs[i], graph->outputs[i]);
  graph->compute(std::span(buffers).first(input_count), std::span(buffers).subspan(input_count));
  return kOk;
}

Status describe_binary(Handle handle, const void* data, uint64_t size, const abi::BinaryInfo** info, uint64_t*) {
  const std::vector<Graph>* graphs = find_binary(data, size);
  if (graphs == nullptr) return kRefused;
  Reader& reader = *static_cast<Reader*>(handle);
  const auto records_of = [&](const std::vector<TensorSpec>& specs) {
    std::vector<abi::Tensor>& records = reader.tensors.emplace_back();
    for (const TensorSpec& spec : specs) {
      abi::Tensor& record = records.emplace_back(abi::Tensor{.name = spec.name.c_str(),
                                                             .type = spec.type,
                                                             .rank = static_cast<uint32_t>(spec.shape.size()),
                                                             .sizes = spec.shape.data()});
      if (spec.scale == 0) continue;
      record.quantization.layout = abi::Quantization::PerTensor;
      record.quantization.per_tensor = {spec.scale, 0};
    }
    return records.data();
  };
  for (const Graph& graph : *graphs) {
    reader.graphs.push_back({3, graph.name.c_str(), static_cast<uint32_t>(graph.inputs.size()),
                             records_of(graph.inputs), static_cast<uint32_t>(graph.outputs.size()),
                             records_of(graph.outputs)});
  }
  reader.info.version = 3;
  reader.info.build = kBuild;
  reader.info.current.graphs = {static_cast<uint32_t>(reader.graphs.size()), reader.graphs.data()};
  *info = &reader.info;
  return kOk;
}

Status create_power_client(uint32_t, uint32_t, uint32_t* client) {
  *client = static_cast<uint32_t>(++npu().live_handles);
  return kOk;
}

Status destroy_power_client(uint32_t) {
  --npu().live_handles;
  npu().corner = 0;
  return kOk;
}

Status set_power(uint32_t, const void* const* settings) {
  if (*static_cast<const uint32_t*>(settings[0]) == abi::Clocks().option)
    npu().corner = static_cast<const abi::Clocks*>(settings[0])->core_corners[1];
  return kOk;
}

Status get_infrastructure(const abi::Infrastructure** result) {
  static constexpr abi::Infrastructure kPower = {0, create_power_client, destroy_power_client, set_power};
  *result = &kPower;
  return kOk;
}

template <class Kind>
Status create(Handle parent, Handle* handle) {
  *handle = new Kind(parent);
  return kOk;
}

/// Fills a slot of the table. The function's signature must be the slot's.
template <class Table, class... Args>
void provide(Table& table, abi::Function<Args...> slot, std::type_identity_t<Status (*)(Args...)> function) {
  table[slot.slot] = reinterpret_cast<void*>(function);
}

abi::BackendProvider make_backend() {
  abi::BackendProvider provider = {.core = {abi::kCoreMajor}};
  auto& table = provider.functions;
  provide(table, abi::kLogCreate, [](abi::LogCallback, uint32_t level, Handle* log) {
    insist(level == abi::kErrorLevel, "only errors are logged while a model runs");
    return create<Object>(nullptr, log);
  });
  const auto create_below_log = [](Handle log, abi::Configs configs, Handle* handle) {
    insist(configs == nullptr, "a device knows its own chip");
    return create<Object>(log, handle);
  };
  provide(table, abi::kBackendCreate, create_below_log);
  provide(table, abi::kDeviceCreate, create_below_log);
  for (const auto& slot : {abi::kLogFree, abi::kBackendFree, abi::kDeviceFree}) provide(table, slot, release);
  provide(table, abi::kBuildId, [](const char** build) {
    *build = kBuild;
    return kOk;
  });
  provide(table, abi::kContextFromBinary, create_context);
  provide(table, abi::kContextFree, [](Handle context, Handle) { return release(context); });
  provide(table, abi::kGraphRetrieve, retrieve_graph);
  provide(table, abi::kExecute, execute);
  provide(table, abi::kMemoryRegister, register_memory);
  provide(table, abi::kMemoryDeregister, deregister_memory);
  provide(table, abi::kInfrastructure, get_infrastructure);
  return provider;
}

abi::SystemProvider make_system() {
  abi::SystemProvider provider = {.version = {abi::kSystemMajor}};
  provide(provider.functions, abi::kSystemCreate, [](Handle* handle) { return create<Reader>(nullptr, handle); });
  provide(provider.functions, abi::kBinaryInfo, describe_binary);
  provide(provider.functions, abi::kSystemFree, release);
  return provider;
}

template <class Provider, Provider (*make)()>
Status list_providers(const Provider*** list, uint32_t* count) {
  static const Provider provider = make();
  static const Provider* only = &provider;
  *list = &only;
  *count = 1;
  return kOk;
}

int descriptor_of(const void* memory) {
  return std::ranges::find_if(driver().blocks, [&](const auto& each) { return each.second.data() == memory; })->first;
}

}  // namespace

Npu& npu() {
  static Npu only;
  return only;
}

std::vector<std::span<const std::byte>> shared_blocks() {
  std::vector<std::span<const std::byte>> blocks;
  for (const auto& [descriptor, block] : driver().blocks) blocks.emplace_back(block);
  return blocks;
}

extern "C" {

Status QnnInterface_getProviders(const abi::BackendProvider*** list, uint32_t* count) {
  return list_providers<abi::BackendProvider, make_backend>(list, count);
}

Status QnnSystemInterface_getProviders(const abi::SystemProvider*** list, uint32_t* count) {
  return list_providers<abi::SystemProvider, make_system>(list, count);
}

void* rpcmem_alloc(int, uint32_t, int size) {
  const std::scoped_lock lock(driver().mutex);
  void* memory = nullptr;
  if (posix_memalign(&memory, 4096, size) != 0) return nullptr;
  driver().blocks[driver().next_descriptor++] = {static_cast<std::byte*>(memory), static_cast<size_t>(size)};
  ++npu().live_handles;
  return memory;
}

int rpcmem_to_fd(void* memory) {
  const std::scoped_lock lock(driver().mutex);
  return descriptor_of(memory);
}

void rpcmem_free(void* memory) {
  const std::scoped_lock lock(driver().mutex);
  driver().blocks.erase(descriptor_of(memory));
  --npu().live_handles;
  std::free(memory);
}

}  // extern "C"

}  // namespace hexcast::mock
