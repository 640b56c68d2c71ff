#pragma once

#include <array>
#include <cstdarg>
#include <cstddef>
#include <cstdint>

// Our own declarations of the records and calls of QNN 2.x, as observed through its public API on 64-bit Linux.
// Bytes that have no name here must be zero.

namespace hexcast::qnn::abi {

using Handle = void*;
using Status = uint64_t;

constexpr uint32_t kCoreMajor = 2;
constexpr uint32_t kSystemMajor = 1;
constexpr uint32_t kErrorLevel = 1;
constexpr uint32_t kInfoLevel = 3;
constexpr uint32_t kUndefined = 0x7FFFFFFF;

using Version = std::array<uint32_t, 3>;

struct BackendProvider {
  uint32_t id;
  const char* name;
  Version core;
  Version backend;
  std::array<void*, 49> functions;
};

struct SystemProvider {
  uint32_t id;
  const char* name;
  Version version;
  std::array<void*, 4> functions;
};

/// real = (integer + offset) * scale
struct Pair {
  float scale;
  int32_t offset;
};

struct Quantization {
  enum Layout : uint32_t {
    PerTensor = 0,
    PerAxis = 1,
    NarrowPerTensor = 2,
    NarrowPerAxis = 3,
    InBlocks = 5,
    None = kUndefined
  };
  struct Axis {
    int32_t axis;
    uint32_t count;
    const Pair* pairs;
  };
  struct Narrow {
    uint32_t bits;
    Pair pair;
  };
  struct NarrowAxis {
    uint32_t bits;
    int32_t axis;
    uint32_t count;
    const float* scales;
    const int32_t* offsets;
  };

  struct Blocks {
    int32_t axis;
    const Pair* pairs;
    uint32_t blocks_per_channel;
    uint32_t multiple_bits;
    uint32_t multiple_storage;  ///< 0 for bytes.
    const uint8_t* multiples;
  };

  uint32_t defined = kUndefined;
  Layout layout = None;
  union {
    std::array<uint64_t, 4> zeros = {};
    Pair per_tensor;
    Axis per_axis;
    Narrow narrow;
    NarrowAxis narrow_per_axis;
    const Blocks* blocks;
  };
};

struct Tensor {
  uint32_t version = 2;
  alignas(8) uint32_t id = 0;
  const char* name = nullptr;
  uint32_t kind = 0;
  uint32_t format = 0;
  uint32_t type = 0;
  Quantization quantization;
  uint32_t rank = 0;
  const uint32_t* sizes = nullptr;
  uint32_t memory_type = 0;
  const void* data = nullptr;
  uint32_t data_size = 0;
  std::array<uint64_t, 3> reserved = {};
};

struct Parameter {
  struct Scalar {
    uint32_t type;
    uint64_t bits;
  };

  uint32_t is_tensor = 0;
  const char* name = nullptr;
  union {
    Tensor tensor = {};
    Scalar scalar;
  };
};

struct Op {
  uint32_t version = 1;
  const char* name = nullptr;
  const char* package = "qti.aisw";
  const char* type = nullptr;
  uint32_t parameter_count = 0;
  const Parameter* parameters = nullptr;
  uint32_t input_count = 0;
  const Tensor* inputs = nullptr;
  uint32_t output_count = 0;
  const Tensor* outputs = nullptr;
};

/// This record's full size is unknown; 64 bytes suffice.
struct HtpSetting {
  uint32_t option;
  alignas(8) std::array<uint32_t, 14> values;
};

struct Config {
  uint32_t option;  ///< 0: an HTP setting.
  const HtpSetting* setting;
};

struct Event {
  uint32_t type;
  uint32_t unit;
  uint64_t value;
  const char* label;
};

struct GraphInfo {
  struct Note {
    uint32_t version;
    uint64_t spill_fill_bytes;
    std::array<uint64_t, 11> unused;
    uint64_t shared_weight_bytes;
  };

  uint32_t version;
  const char* name;
  uint32_t input_count;
  const Tensor* inputs;
  uint32_t output_count;
  const Tensor* outputs;
  std::array<uint64_t, 2> unused;
  /// Version 3 adds the note.
  uint32_t note_size;
  const Note* note;
  uint64_t reserved;
};

struct BinaryInfo {
  struct Graphs {
    uint32_t count;
    const GraphInfo* items;
  };
  struct Note {
    uint32_t version;
    uint32_t arch;
  };
  struct Version3 {
    Graphs graphs;
    uint64_t unused;
    uint32_t note_size;
    const Note* note;
    uint32_t soc_model;
  };
  struct Older {
    std::array<uint64_t, 3> unused;
    Graphs graphs;
  };

  uint32_t version;
  alignas(8) uint32_t backend_id;
  const char* build;
  std::array<uint64_t, 9> unused;
  union {
    Version3 current;
    Older older;
  };
};

// The records from here on matter only on a device, where they have not been tried. Their layouts are those of
// ExecuTorch's and ONNX Runtime's use of them, and of third parties' bindings.

/// A vote for fixed clocks. A corner is a level of voltage; each list has the minimum, target and maximum corner.
struct Clocks {
  uint32_t option = 1;
  uint32_t client = 0;
  uint32_t sets_scaling = 1;
  uint32_t scales_with_load = 0;
  uint32_t policy = 0x10;  ///< For performance.
  uint32_t sets_sleep_time = 1;
  uint32_t sleep_microseconds = 0;
  uint32_t sets_sleep_ban = 0;
  uint32_t bans_sleep = 0;
  uint32_t sets_bus = 1;
  std::array<uint32_t, 3> bus_corners = {};
  uint32_t sets_core = 1;
  std::array<uint32_t, 3> core_corners = {};
};

/// A setting for the RPC calls from the CPU to the NPU.
struct CallSetting {
  enum Option : uint32_t { Latency = 2, Polling = 3 };

  Option option;
  uint32_t microseconds;
  std::array<uint32_t, 15> unused = {};
};

struct Infrastructure {
  uint32_t kind;  ///< 0 for performance.
  Status (*create_client)(uint32_t device, uint32_t core, uint32_t* client);
  Status (*destroy_client)(uint32_t client);
  /// Takes a null-terminated list of Clocks and CallSettings.
  Status (*set_power)(uint32_t client, const void* const* settings);
};

/// The value of the context setting 2. The first context of a group names no leader.
struct SpillFillGroup {
  Handle leader;
  uint64_t bytes;
};

/// A tensor's place in a block of shared memory.
struct PlaceInBlock {
  uint32_t kind = 1;
  uint64_t block_size;
  int32_t descriptor;
  uint64_t offset;
  std::array<uint64_t, 4> unused = {};
};

struct Memory {
  uint32_t rank;
  const uint32_t* sizes;
  const char* unused_layout = nullptr;
  uint32_t type;
  uint32_t kind = 2;  ///< The backend's own record describes the memory.
  const PlaceInBlock* place;
  uint64_t unused = 0;
};

static_assert(sizeof(Clocks) == 68 && sizeof(CallSetting) == 68 && offsetof(Memory, place) == 32);
static_assert(offsetof(BackendProvider, functions) == 40 && offsetof(SystemProvider, functions) == 32);
static_assert(sizeof(Quantization) == 40 && sizeof(Tensor) == 144 && offsetof(Tensor, data) == 104);
static_assert(sizeof(Parameter) == 160 && sizeof(Op) == 80 && sizeof(HtpSetting) == 64 && sizeof(GraphInfo) == 88);
static_assert(sizeof(GraphInfo::Note) == 112);
static_assert(offsetof(BinaryInfo, current.soc_model) == 136 && offsetof(BinaryInfo, older.graphs) == 120);

/// A slot of a provider's function table, with its signature.
template <class... Args>
struct Function {
  size_t slot;
  const char* name;
};

using Configs = const Config* const*;
using LogCallback = void (*)(const char* pattern, uint32_t level, uint64_t time, va_list arguments);

constexpr Function<Handle, Configs, Handle*> kBackendCreate{1, "backendCreate"};
constexpr Function<const char**> kBuildId{4, "backendGetBuildId"};
constexpr Function<Handle, Op> kValidateOp{7, "backendValidateOpConfig"};
constexpr Function<Handle> kBackendFree{8, "backendFree"};
constexpr Function<Handle, Handle, Configs, Handle*> kContextCreate{9, "contextCreate"};
constexpr Function<Handle, uint64_t*> kBinarySize{11, "contextGetBinarySize"};
constexpr Function<Handle, void*, uint64_t, uint64_t*> kGetBinary{12, "contextGetBinary"};
constexpr Function<Handle, Handle, Configs, const void*, uint64_t, Handle*, Handle> kContextFromBinary{
    13, "contextCreateFromBinary"};
constexpr Function<Handle, Handle> kContextFree{14, "contextFree"};
constexpr Function<Handle, const char*, Configs, Handle*> kGraphCreate{15, "graphCreate"};
constexpr Function<Handle, Op> kAddNode{18, "graphAddNode"};
constexpr Function<Handle, Handle, Handle> kFinalize{19, "graphFinalize"};
constexpr Function<Handle, const char*, Handle*> kGraphRetrieve{20, "graphRetrieve"};
constexpr Function<Handle, const Tensor*, uint32_t, Tensor*, uint32_t, Handle, Handle> kExecute{21, "graphExecute"};
constexpr Function<Handle, Tensor*> kTensorCreate{24, "tensorCreateGraphTensor"};
constexpr Function<LogCallback, uint32_t, Handle*> kLogCreate{25, "logCreate"};
constexpr Function<Handle> kLogFree{27, "logFree"};
constexpr Function<Handle, uint32_t, Handle*> kProfileCreate{28, "profileCreate"};
constexpr Function<Handle, const uint64_t**, uint32_t*> kEvents{30, "profileGetEvents"};
constexpr Function<uint64_t, const uint64_t**, uint32_t*> kSubEvents{31, "profileGetSubEvents"};
constexpr Function<uint64_t, Event*> kEventData{32, "profileGetEventData"};
constexpr Function<Handle> kProfileFree{34, "profileFree"};
constexpr Function<Handle, const Memory*, uint32_t, Handle*> kMemoryRegister{35, "memRegister"};
constexpr Function<const Handle*, uint32_t> kMemoryDeregister{36, "memDeRegister"};
constexpr Function<const Infrastructure**> kInfrastructure{39, "deviceGetInfrastructure"};
constexpr Function<Handle, Configs, Handle*> kDeviceCreate{40, "deviceCreate"};
constexpr Function<Handle> kDeviceFree{43, "deviceFree"};

constexpr Function<Handle*> kSystemCreate{0, "systemContextCreate"};
constexpr Function<Handle, const void*, uint64_t, const BinaryInfo**, uint64_t*> kBinaryInfo{1, "getBinaryInfo"};
constexpr Function<Handle> kSystemFree{3, "systemContextFree"};

}  // namespace hexcast::qnn::abi
