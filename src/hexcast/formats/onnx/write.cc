#include <onnx-ml.pb.h>

#include "hexcast/base/error.h"
#include "hexcast/formats/onnx/file.h"

namespace hexcast::onnx {
namespace {

namespace wire = ::onnx;

/// This leaves room for the nodes below protobuf's limit of 2 GB.
constexpr size_t kMostInlineBytes = 1'500'000'000;
/// ONNX Runtime's shape inference reads small tensors, and only from the model's own file.
constexpr size_t kLeastExternalBytes = 1024;
constexpr int64_t kPageSize = 4096;

template <class Entries>
void put_metadata(const Metadata& metadata, Entries& entries) {
  for (const auto& [key, value] : metadata) {
    wire::StringStringEntryProto& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

template <class Entries>
void put_opsets(const Opsets& opsets, Entries& entries) {
  for (const auto& [domain, version] : opsets) {
    wire::OperatorSetIdProto& entry = *entries.Add();
    entry.set_domain(domain);
    entry.set_version(version);
  }
}

void put_info(const ValueInfo& info, wire::ValueInfoProto& proto) {
  proto.set_name(info.name);
  if (info.type == ElementType::Undefined) return;
  wire::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(info.type));
  if (!info.shape) return;
  wire::TensorShapeProto& shape = *tensor.mutable_shape();
  for (size_t axis = 0; axis < info.shape->size(); ++axis) {
    wire::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if ((*info.shape)[axis] >= 0) {
      dimension.set_dim_value((*info.shape)[axis]);
    } else if (axis < info.symbols.size() && !info.symbols[axis].empty()) {
      dimension.set_dim_param(info.symbols[axis]);
    }
  }
}

class Writer {
 public:
  /// With an empty `data_file`, all data goes into the model's own file.
  explicit Writer(const Path& data_file) : data_name_(data_file.filename().string()) {
    if (!data_file.empty()) data_.emplace(data_file);
  }

  void write(const Path& path, const Model& model) {
    wire::ModelProto proto;
    proto.set_ir_version(model.ir_version);
    proto.set_producer_name(model.producer);
    put_opsets(model.opsets, *proto.mutable_opset_import());
    put_graph(model.graph, *proto.mutable_graph());
    for (const Function& function : model.functions) put_function(function, *proto.add_functions());
    put_metadata(model.metadata, *proto.mutable_metadata_props());
    if (proto.ByteSizeLong() > INT32_MAX) fail("{}: would exceed ONNX's limit of 2 GB", path.filename().string());
    write_file(path, proto.SerializeAsString());
    if (data_) data_->commit();
  }

 private:
  void put_constant(const Constant& constant, wire::TensorProto& proto) {
    if (bits_of(constant.type) == 0)
      fail("cannot write the tensor {}, which has the type {}", constant.name, name_of(constant.type));
    proto.set_name(constant.name);
    proto.set_data_type(static_cast<int32_t>(constant.type));
    proto.mutable_dims()->Add(constant.shape.begin(), constant.shape.end());
    const std::string_view bytes = constant.data.text();
    if (!data_ || bytes.size() < kLeastExternalBytes) return proto.set_raw_data(std::string(bytes));
    proto.set_data_location(wire::TensorProto::EXTERNAL);
    put_metadata({{"location", data_name_}, {"offset", std::to_string(end_)}, {"length", std::to_string(bytes.size())}},
                 *proto.mutable_external_data());
    data_->write_at(end_, bytes);
    end_ = round_up(end_ + std::ssize(bytes), kPageSize);
  }

  void put_attribute(const Attribute& attribute, wire::AttributeProto& proto) {
    using Kind = Attribute::Kind;
    proto.set_name(attribute.name);
    proto.set_type(static_cast<wire::AttributeProto::AttributeType>(attribute.kind));
    if (!attribute.reference.empty()) return proto.set_ref_attr_name(attribute.reference);
    switch (attribute.kind) {
      case Kind::Float: return proto.set_f(attribute.reals.at(0));
      case Kind::Int: return proto.set_i(attribute.integers.at(0));
      case Kind::Text: return proto.set_s(attribute.texts.at(0));
      case Kind::Tensor: return put_constant(attribute.tensor, *proto.mutable_t());
      case Kind::Graph: return put_graph(*attribute.graph, *proto.mutable_g());
      case Kind::Floats: return proto.mutable_floats()->Add(attribute.reals.begin(), attribute.reals.end());
      case Kind::Ints: return proto.mutable_ints()->Add(attribute.integers.begin(), attribute.integers.end());
      case Kind::Texts: return proto.mutable_strings()->Add(attribute.texts.begin(), attribute.texts.end());
      case Kind::Other: fail("cannot write the attribute {}, whose kind hexcast does not know", attribute.name);
    }
  }

  void put_node(const Node& node, wire::NodeProto& proto) {
    proto.set_op_type(node.op_type);
    proto.set_name(node.name);
    proto.set_domain(node.domain);
    if (!node.overload.empty()) proto.set_overload(node.overload);
    proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (const Attribute& attribute : node.attributes) put_attribute(attribute, *proto.add_attribute());
    put_metadata(node.metadata, *proto.mutable_metadata_props());
  }

  void put_graph(const Graph& graph, wire::GraphProto& proto) {
    proto.set_name(graph.name);
    for (const Node& node : graph.nodes) put_node(node, *proto.add_node());
    for (const Constant& constant : graph.initializers) put_constant(constant, *proto.add_initializer());
    for (const ValueInfo& info : graph.inputs) put_info(info, *proto.add_input());
    for (const ValueInfo& info : graph.outputs) put_info(info, *proto.add_output());
    for (const ValueInfo& info : graph.value_info) put_info(info, *proto.add_value_info());
  }

  void put_function(const Function& function, wire::FunctionProto& proto) {
    proto.set_name(function.body.name);
    proto.set_domain(function.domain);
    if (!function.overload.empty()) proto.set_overload(function.overload);
    put_opsets(function.opsets, *proto.mutable_opset_import());
    for (const Node& node : function.body.nodes) put_node(node, *proto.add_node());
    for (const ValueInfo& input : function.body.inputs) proto.add_input(input.name);
    for (const ValueInfo& output : function.body.outputs) proto.add_output(output.name);
    for (const std::string& name : function.attribute_names) proto.add_attribute(name);
    for (const Attribute& attribute : function.defaults) put_attribute(attribute, *proto.add_attribute_proto());
  }

  std::string data_name_;
  std::optional<OutputFile> data_;
  int64_t end_ = 0;
};

}  // namespace

void write_model(const Path& path, const Model& model, const std::function<Path()>& data_file) {
  size_t bytes = 0;
  for (const Constant& constant : model.graph.initializers) bytes += constant.data.size();
  Writer(bytes > kMostInlineBytes ? data_file() : Path()).write(path, model);
}

}  // namespace hexcast::onnx
