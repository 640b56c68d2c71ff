#include <onnx-ml.pb.h>

#include <charconv>
#include <functional>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/formats/onnx/file.h"

namespace hexcast::onnx {
namespace {

namespace wire = ::onnx;

/// Protobuf parses no larger message.
constexpr size_t kLargestFile = INT32_MAX;
constexpr size_t kHighestRank = 32;

template <class Entries>
Metadata metadata_of(const Entries& entries) {
  Metadata metadata;
  for (const wire::StringStringEntryProto& entry : entries) metadata[entry.key()] = entry.value();
  return metadata;
}

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

template <class Entries>
Opsets opsets_of(const Entries& entries) {
  Opsets opsets;
  for (const wire::OperatorSetIdProto& entry : entries) opsets[domain_of(entry.domain())] = entry.version();
  return opsets;
}

ValueInfo info_of(const wire::ValueInfoProto& proto) {
  const wire::TypeProto::Tensor& tensor = proto.type().tensor_type();
  ValueInfo info = {proto.name(), static_cast<ElementType>(tensor.elem_type())};
  if (!tensor.has_shape()) return info;
  if (std::cmp_greater(tensor.shape().dim_size(), kHighestRank))
    fail("{} has more than {} axes", info.name, kHighestRank);
  info.shape.emplace();
  for (const wire::TensorShapeProto::Dimension& dimension : tensor.shape().dim()) {
    info.shape->push_back(dimension.has_dim_value() ? std::max<int64_t>(dimension.dim_value(), -1) : -1);
    info.symbols.push_back(dimension.dim_param());
  }
  return info;
}

/// Lays a list of numbers out as raw data, with the lowest `size` bytes of each.
template <class Numbers>
Bytes raw_from(const Numbers& numbers, size_t size) {
  Bytes raw = Bytes::allocate(numbers.size() * size);
  std::byte* next = raw.mutable_data();
  for (const auto number : numbers) next = std::copy_n(reinterpret_cast<const std::byte*>(&number), size, next);
  return raw;
}

Bytes typed_data(const wire::TensorProto& proto, ElementType type) {
  const size_t size = divide_up(bits_of(type), 8);
  switch (type) {
    case ElementType::Float: return raw_from(proto.float_data(), size);
    case ElementType::Double: return raw_from(proto.double_data(), size);
    case ElementType::Int64: return raw_from(proto.int64_data(), size);
    case ElementType::Uint32:
    case ElementType::Uint64: return raw_from(proto.uint64_data(), size);
    default: return raw_from(proto.int32_data(), size);
  }
}

size_t number_in(const Metadata& entries, const std::string& key, size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) fail("its {} is {}, which is no size", key, text);
  return number;
}

/// Moves the data out of the parsed messages, so that a model is in memory only once.
class Reader {
 public:
  explicit Reader(const InputFile& source) : source_(source), file_(bytes_of(source)) {}

  Model read() {
    if (file_.size() > kLargestFile)
      fail("has {}, but an ONNX file can have at most 2 GB; save its weights as external data",
           describe_bytes(file_.size()));
    if (file_.size() >= 8 && file_.text().substr(4, 4) == "ORTM")
      fail("is in ONNX Runtime's own format; pass the .onnx that it was made from");
    wire::ModelProto proto;
    if (!proto.ParseFromArray(file_.data(), static_cast<int>(file_.size())) || !proto.has_graph())
      fail("is not an ONNX model, or is damaged or cut short; export or download it again");
    Model model = {proto.ir_version(), proto.producer_name(), opsets_of(proto.opset_import()),
                   graph_of(*proto.mutable_graph())};
    for (wire::FunctionProto& function : *proto.mutable_functions()) model.functions.push_back(function_of(function));
    model.metadata = metadata_of(proto.metadata_props());
    return model;
  }

  std::vector<Path> external_files() const {
    std::vector<Path> paths;
    for (const auto& [name, bytes] : mapped_) paths.push_back(source_.path.parent_path() / name);
    return paths;
  }

 private:
  Bytes external_data(const wire::TensorProto& proto, size_t size) {
    Metadata entries = metadata_of(proto.external_data());
    const std::string& name = entries["location"];
    if (!mapped_.contains(name)) mapped_[name] = map_file(file_beside(source_, name));
    const Bytes& file = mapped_.at(name);
    const size_t offset = number_in(entries, "offset", 0);
    const size_t length = number_in(entries, "length", size);
    if (offset > file.size() || length > file.size() - offset)
      fail("its data ends beyond the end of {}; copy or download that file again", name);
    return file.slice(offset, length);
  }

  Bytes data_of(wire::TensorProto& proto, ElementType type, size_t size) {
    if (proto.data_location() == wire::TensorProto::EXTERNAL) return external_data(proto, size);
    if (!proto.has_raw_data()) return typed_data(proto, type);
    const std::shared_ptr<std::string> raw(proto.release_raw_data());
    return {{raw, reinterpret_cast<std::byte*>(raw->data())}, raw->size()};
  }

  Constant constant_of(wire::TensorProto& proto) {
    Constant constant = {proto.name(), static_cast<ElementType>(proto.data_type()),
                         Shape(proto.dims().begin(), proto.dims().end())};
    const int bits = bits_of(constant.type);
    if (bits == 0) return constant;
    with_context("the tensor " + constant.name, [&] {
      if (constant.shape.size() > kHighestRank) fail("has more than {} axes", kHighestRank);
      const size_t size = (static_cast<size_t>(element_count(joined(constant.shape, {bits}))) + 7) / 8;
      constant.data = data_of(proto, constant.type, size);
      if (constant.data.size() != size) {
        fail("has {} bytes, but {}{} needs {}; the file is damaged", constant.data.size(), name_of(constant.type),
             to_string(constant.shape), size);
      }
    });
    return constant;
  }

  Attribute attribute_of(wire::AttributeProto& proto) {
    using Kind = Attribute::Kind;
    const bool is_known = proto.type() <= wire::AttributeProto::STRINGS;
    Attribute attribute = {proto.name(), is_known ? static_cast<Kind>(proto.type()) : Kind::Other};
    attribute.reference = proto.ref_attr_name();
    if (!attribute.reference.empty()) return attribute;
    switch (attribute.kind) {
      case Kind::Float: attribute.reals = {proto.f()}; break;
      case Kind::Int: attribute.integers = {proto.i()}; break;
      case Kind::Text: attribute.texts.push_back(std::move(*proto.mutable_s())); break;
      case Kind::Tensor: attribute.tensor = constant_of(*proto.mutable_t()); break;
      case Kind::Graph: attribute.graph = std::make_shared<Graph>(graph_of(*proto.mutable_g())); break;
      case Kind::Floats: attribute.reals.assign(proto.floats().begin(), proto.floats().end()); break;
      case Kind::Ints: attribute.integers.assign(proto.ints().begin(), proto.ints().end()); break;
      case Kind::Texts: attribute.texts.assign(proto.strings().begin(), proto.strings().end()); break;
      case Kind::Other: break;
    }
    return attribute;
  }

  Node node_of(wire::NodeProto& proto) {
    Node node = {.op_type = proto.op_type(),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()},
                 .name = proto.name(),
                 .domain = domain_of(proto.domain()),
                 .overload = proto.overload(),
                 .metadata = metadata_of(proto.metadata_props())};
    for (wire::AttributeProto& attribute : *proto.mutable_attribute())
      node.attributes.push_back(attribute_of(attribute));
    return node;
  }

  Graph graph_of(wire::GraphProto& proto) {
    if (proto.sparse_initializer_size() > 0) fail("has sparse initializers; save them as dense ones");
    Graph graph = {proto.name()};
    for (wire::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(node_of(node));
    for (wire::TensorProto& tensor : *proto.mutable_initializer()) graph.initializers.push_back(constant_of(tensor));
    std::ranges::transform(proto.input(), std::back_inserter(graph.inputs), info_of);
    std::ranges::transform(proto.output(), std::back_inserter(graph.outputs), info_of);
    std::ranges::transform(proto.value_info(), std::back_inserter(graph.value_info), info_of);
    return graph;
  }

  Function function_of(wire::FunctionProto& proto) {
    Function function = {domain_of(proto.domain()),
                         proto.overload(),
                         {proto.name()},
                         opsets_of(proto.opset_import()),
                         {proto.attribute().begin(), proto.attribute().end()}};
    for (wire::NodeProto& node : *proto.mutable_node()) function.body.nodes.push_back(node_of(node));
    for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
    for (wire::AttributeProto& attribute : *proto.mutable_attribute_proto())
      function.defaults.push_back(attribute_of(attribute));
    return function;
  }

  const InputFile& source_;
  Bytes file_;
  std::map<std::string, Bytes> mapped_;
};

/// A search of the bytes is much quicker than parsing the weights, and rules out most files.
bool may_mention(const InputFile& file, std::string_view word) {
  if (!is_onnx(file)) return false;
  const Bytes bytes = bytes_of(file);
  const std::string_view text = bytes.text();
  return bytes.size() <= kLargestFile &&
         std::search(text.begin(), text.end(), std::boyer_moore_horspool_searcher(word.begin(), word.end())) !=
             text.end();
}

bool lies_in(const Path& file, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

bool is_onnx(const InputFile& file) {
  const Path extension = file.path.extension();
  if (extension == ".onnx" || extension == ".ort") return true;
  if (extension == ".pt2" || extension == ".pte" || extension == ".bin" || extension == ".etdp") return false;
  // A model begins with the tag of its ir_version. A FlatBuffer that begins with the same byte goes on with a zero.
  const Bytes bytes = bytes_of(file);
  return bytes.size() > 2 && bytes.text()[0] == '\x08' && bytes.text()[1] != '\0';
}

bool is_compiled(const InputFile& file) {
  if (!may_mention(file, kContextOp)) return false;
  return std::ranges::count(read_model(file).graph.nodes, kContextOp, &Node::op_type) > 0;
}

Model read_model(const InputFile& file) {
  Reader reader(file);
  return with_context(file.string(), [&] { return reader.read(); });
}

std::vector<Path> external_files(const InputFile& file) {
  if (!may_mention(file, "location")) return {};
  Reader reader(file);
  with_context(file.string(), [&] { reader.read(); });
  return reader.external_files();
}

Path file_beside(const InputFile& model, const std::string& name) {
  if (model.content) fail("needs the file {}, which a model in memory cannot find; pass the model's path", name);
  const Path relative = Path(name).lexically_normal();
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() || *relative.begin() == "..")
    fail("names the file {}, which is not in the model's folder", name);
  const Path folder = canonical(absolute(model.path).parent_path());
  std::error_code error;
  Path file = canonical(folder / relative, error);
  if (error || !is_regular_file(file)) fail("needs the file {}; put it beside the model", name);
  // In Hugging Face's cache, the model and its data are both links into one other folder.
  if (!lies_in(file, folder) && file.parent_path() != canonical(model.path).parent_path())
    fail("names the file {}, which is a link that leaves the model's folder; put the file itself there", name);
  return file;
}

}  // namespace hexcast::onnx
