#include "hexcast/qnn/graph.h"

#include <array>

#include "hexcast/base/error.h"
#include "hexcast/qnn/refusal.h"

namespace hexcast::qnn {
namespace {

struct TypeRow {
  DataType type;
  DType storage;
  bool quantized;
};

constexpr std::array<TypeRow, 15> kTypes = {{
    {DataType::Bool, DType::Bool, false},
    {DataType::I8, DType::I8, false},
    {DataType::I16, DType::I16, false},
    {DataType::I32, DType::I32, false},
    {DataType::I64, DType::I64, false},
    {DataType::U8, DType::U8, false},
    {DataType::U16, DType::U16, false},
    {DataType::U32, DType::I32, false},
    {DataType::F16, DType::F16, false},
    {DataType::F32, DType::F32, false},
    {DataType::QuantizedI8, DType::I8, true},
    {DataType::QuantizedI16, DType::I16, true},
    {DataType::QuantizedI32, DType::I32, true},
    {DataType::QuantizedU8, DType::U8, true},
    {DataType::QuantizedU16, DType::U16, true},
}};

}  // namespace

DType storage_of(DataType type) {
  const auto* row = std::ranges::find(kTypes, type, &TypeRow::type);
  if (row == kTypes.end()) fail("a tensor has the QNN dtype {:#x}, which hexcast does not know", uint32_t(type));
  return row->storage;
}

std::string describe_scale(const Quantization& quantization) {
  if (quantization.scales.empty()) return "";
  return format("scale {:.3g} zero {}", quantization.scales[0], quantization.zero_points[0]);
}

DataType data_type_for(DType storage, bool quantized) {
  for (const TypeRow& row : kTypes) {
    if (row.storage == storage && row.quantized == quantized) return row.type;
  }
  refuse("the NPU has no {}{} tensors", quantized ? "quantized " : "", name_of(storage));
}

std::string graph_name(const std::string& method, size_t position) {
  return position == 0 ? method : format("{}@{}", method, position);
}

const GraphInfo& graph_of_method(const BinaryInfo& info, const std::string& method) {
  const auto is_its = [&](const GraphInfo& graph) { return graph.name.substr(0, graph.name.find('@')) == method; };
  const auto found = info.graphs.size() == 1 ? info.graphs.begin() : std::ranges::find_if(info.graphs, is_its);
  if (found == info.graphs.end()) fail("its context binary has no graph named {}", method);
  return *found;
}

}  // namespace hexcast::qnn
