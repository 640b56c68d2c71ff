#include "hexcast/qnn/direct/records.h"

#include "hexcast/base/error.h"

namespace hexcast::qnn {

abi::Quantization Records::quantization(const Quantization& source) {
  abi::Quantization record;
  if (source.scales.empty()) return record;
  std::vector<abi::Pair> pairs;
  std::vector<int32_t> offsets;
  for (size_t i = 0; i < source.scales.size(); ++i) {
    offsets.push_back(-source.zero_points[i]);
    pairs.push_back({source.scales[i], offsets.back()});
  }
  const auto count = static_cast<uint32_t>(pairs.size());
  record.defined = 1;
  if (!source.block_multiples.empty()) {
    record.layout = abi::Quantization::InBlocks;
    const auto blocks = static_cast<uint32_t>(source.block_multiples.size() / count);
    record.blocks = keep(std::vector<abi::Quantization::Blocks>{
        {*source.axis, keep(pairs), blocks, 4, 0, keep(source.block_multiples)}});
  } else if (source.axis && source.bits != 0) {
    record.layout = abi::Quantization::NarrowPerAxis;
    record.narrow_per_axis = {source.bits, *source.axis, count, keep(source.scales), keep(offsets)};
  } else if (source.axis) {
    record.layout = abi::Quantization::PerAxis;
    record.per_axis = {*source.axis, count, keep(pairs)};
  } else if (source.bits != 0) {
    record.layout = abi::Quantization::NarrowPerTensor;
    record.narrow = {source.bits, pairs.front()};
  } else {
    record.layout = abi::Quantization::PerTensor;
    record.per_tensor = pairs.front();
  }
  return record;
}

abi::Tensor Records::tensor(const TensorSpec& spec) {
  if (spec.data.size() > UINT32_MAX) fail("the tensor {} is larger than 4 GiB, which QNN cannot take", spec.name);
  abi::Tensor record;
  record.name = spec.name.c_str();
  record.kind = static_cast<uint32_t>(spec.kind);
  record.type = static_cast<uint32_t>(spec.type);
  record.quantization = quantization(spec.quantization);
  record.rank = spec.shape.size();
  record.sizes = keep(std::vector<uint32_t>(spec.shape.begin(), spec.shape.end()));
  if (spec.kind == TensorSpec::Kind::Constant) {
    record.data = spec.data.data();
    record.data_size = spec.data.size();
  }
  return record;
}

abi::Parameter Records::parameter(const Parameter& parameter, const std::string& operation_name) {
  abi::Parameter record;
  record.name = parameter.name.c_str();
  if (parameter.shape.empty()) {
    record.scalar = {static_cast<uint32_t>(parameter.type), parameter.words.at(0)};
    return record;
  }
  record.is_tensor = 1;
  record.tensor = tensor(parameter_tensors_.emplace_back(
      TensorSpec{.name = format("{}/{}", operation_name, parameter.name),
                 .kind = TensorSpec::Kind::Constant,
                 .type = parameter.type,
                 .shape = parameter.shape,
                 .data = Bytes::copy_of(parameter.words.data(), parameter.words.size() * sizeof(uint32_t))}));
  return record;
}

TensorSpec read_record(const abi::Tensor& tensor) {
  TensorSpec spec = {tensor.name, static_cast<TensorSpec::Kind>(tensor.kind), static_cast<DataType>(tensor.type),
                     Shape(tensor.sizes, tensor.sizes + tensor.rank)};
  const abi::Quantization& source = tensor.quantization;
  const bool is_fixed_point = spec.type >= DataType::QuantizedI8 && spec.type < DataType::Bool;
  if (is_fixed_point && source.layout == abi::Quantization::PerTensor) {
    spec.quantization = {{source.per_tensor.scale}, {-source.per_tensor.offset}};
  }
  return spec;
}

}  // namespace hexcast::qnn
