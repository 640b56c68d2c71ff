#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hexcast/base/tensor.h"

// What we tell Qualcomm's libraries and what they answer, as plain data.

namespace hexcast::qnn {

/// The values are QNN's own.
enum class DataType : uint32_t {
  I8 = 0x008,
  I16 = 0x016,
  I32 = 0x032,
  I64 = 0x064,
  U8 = 0x108,
  U16 = 0x116,
  U32 = 0x132,
  F16 = 0x216,
  F32 = 0x232,
  QuantizedI8 = 0x308,
  QuantizedI16 = 0x316,
  QuantizedI32 = 0x332,
  QuantizedU8 = 0x408,
  QuantizedU16 = 0x416,
  Bool = 0x508,
};

/// Returns the dtype that stores the elements. Unsigned 32-bit integers count as signed ones.
DType storage_of(DataType type);
DataType data_type_for(DType storage, bool quantized);

/// real = (integer - zero point) * scale. Without scales, a tensor is not quantized.
struct Quantization {
  std::vector<float> scales = {};
  std::vector<int32_t> zero_points = {};
  std::optional<int32_t> axis = std::nullopt;
  /// The bit width of integers that are narrower than their storage; otherwise 0.
  uint32_t bits = 0;
  /// For blockwise (LPBQ) weights: each block's scale as a multiple of its channel's scale, listed channel by channel.
  std::vector<uint8_t> block_multiples = {};
};

/// "scale 0.0235 zero 114"; empty if it has no scales.
std::string describe_scale(const Quantization& quantization);

struct TensorSpec {
  enum class Kind : uint8_t { Input = 0, Output = 1, Intermediate = 3, Constant = 4 };

  std::string name;
  Kind kind = Kind::Intermediate;
  DataType type = DataType::F32;
  Shape shape = {};
  Quantization quantization = {};
  Bytes data = {};

  size_t byte_size() const { return bytes_for(storage_of(type), shape); }
};

/// A parameter of an operation. It is a scalar if it has no shape. Every element has 32 bits.
struct Parameter {
  std::string name;
  DataType type = DataType::U32;
  Shape shape = {};
  std::vector<uint32_t> words = {};
};

struct Operation {
  std::string name;
  std::string type;
  std::vector<Parameter> parameters;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};

/// Operations are in execution order. The binary lists inputs and outputs in the order of `tensors`.
struct Graph {
  std::string name;
  std::vector<TensorSpec> tensors;
  std::vector<Operation> operations;
  /// How hard the compiler tries, from 1 to 3.
  int optimization_level = 3;
};

/// The compiler's own figures for one inference. They are estimates: nothing ran.
struct Costs {
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  /// Only some chips have a latency model.
  std::optional<uint64_t> microseconds = std::nullopt;

  Costs& operator+=(const Costs& part) {
    read_bytes += part.read_bytes;
    written_bytes += part.written_bytes;
    if (part.microseconds) microseconds = microseconds.value_or(0) + *part.microseconds;
    return *this;
  }
};

struct GraphInfo {
  std::string name;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  /// The scratch memory for tensors that do not fit the VTCM. It is 0 where an older binary does not record it.
  uint64_t spill_fill_bytes = 0;
};

struct BinaryInfo {
  /// The SDK release, such as "2.51.0". A runtime must be at least as new to load the binary.
  std::string sdk_version;
  /// The chip's id and arch are 0 where an older binary does not record them.
  uint32_t soc_model = 0;
  uint32_t arch = 0;
  std::vector<GraphInfo> graphs;
};

/// The name of a method's graph for the segment at this position: "forward", "forward@1", and so on.
std::string graph_name(const std::string& method, size_t position);
/// A binary's only graph, or else the one of this method.
const GraphInfo& graph_of_method(const BinaryInfo& info, const std::string& method);

struct Compiled {
  Bytes binary;
  BinaryInfo info;
  /// The cost estimates of each graph.
  std::vector<Costs> costs = {};
};

}  // namespace hexcast::qnn
