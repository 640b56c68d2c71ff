#include "hexcast/base/json.h"
#include "hexcast/formats/torch/look_alikes.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::formats {
namespace {

using Json = nlohmann::json;
using torch::Argument;
using Kind = Argument::Kind;

constexpr int kSchemaMajor = 8;
constexpr int kFloat8E4m3 = 29;
constexpr int kFloat8E5m2 = 30;

/// The schema's unions are objects with one key.
std::pair<std::string, const Json&> alternative(const Json& json) {
  if (!json.is_object() || json.size() != 1) fail("its graph is damaged near {}", json.dump().substr(0, 80));
  return {json.begin().key(), json.begin().value()};
}

std::optional<DType> read_dtype(const Json& json) {
  for (const auto& [code, dtype] : kPt2DTypes) {
    if (json == code) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> read_part_dtype(const Json& json) {
  constexpr std::array<std::pair<int, DType>, 3> kComplex = {{{9, DType::F16}, {10, DType::F32}, {11, DType::F64}}};
  for (const auto& [code, dtype] : kComplex) {
    if (json == code) return dtype;
  }
  return std::nullopt;
}

/// Infinities and NaN are strings.
double read_float(const Json& json) {
  return json.is_string() ? std::strtod(json.get<std::string>().c_str(), nullptr) : json.get<double>();
}

/// The items of the graph's lists and of the signature's lists are at this depth of the model's JSON.
constexpr int64_t kItemDepth = 5;

/// `outline` holds the graph's unparsed items. It is null for a subgraph inside a node, which is fully parsed already.
torch::Graph read_graph(const Json& json, const JsonOutline* outline = nullptr);
Argument read_argument(const Json& json);

Argument read_tagged(const std::string& tag, const Json& value) {
  if (tag == "as_none") return {};
  if (tag == "as_tensor") return Argument::tensor(value.at("name"));
  if (tag == "as_name") return {.kind = Kind::Symbol, .text = value};
  if (tag == "as_int") return Argument::of_int(value);
  if (tag == "as_float") return Argument::of_float(read_float(value));
  if (tag == "as_complex") {
    return {.kind = Kind::Complex,
            .items = {read_tagged("as_float", value.at("real")), read_tagged("as_float", value.at("imag"))}};
  }
  if (tag == "as_bool") return Argument::of_bool(value);
  if (tag == "as_string") return Argument::of_string(value);
  if (tag == "as_memory_format") return {Kind::MemoryFormat, value};
  if (tag == "as_scalar_type" && read_dtype(value)) return Argument::of_dtype(*read_dtype(value));
  if (tag == "as_graph") {
    return {.kind = Kind::Graph, .graph = std::make_shared<torch::Graph>(read_graph(value.at("graph")))};
  }
  if (value.is_array() && tag.ends_with('s')) {
    Argument list = Argument::list({});
    for (const Json& item : value) list.items.push_back(read_tagged(tag.substr(0, tag.size() - 1), item));
    return list;
  }
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") return read_argument(value);
  return {.kind = Kind::Other, .text = tag};
}

Argument read_argument(const Json& json) {
  const auto [tag, value] = alternative(json);
  return read_tagged(tag, value);
}

std::vector<Argument> read_arguments(const Json& json) {
  std::vector<Argument> arguments;
  for (const Json& item : json) arguments.push_back(read_argument(item));
  return arguments;
}

int64_t read_size(const Json& json) {
  const auto [tag, value] = alternative(json);
  if (tag == "as_int") return value;
  const Json hint = value.value("hint", Json());
  return hint.is_null() ? -1 : read_size(hint);
}

torch::TensorMeta read_meta(const Json& json) {
  torch::TensorMeta meta = {read_dtype(json.at("dtype")), {}};
  for (const Json& size : json.at("sizes")) {
    meta.shape.push_back(read_size(size));
    meta.symbols.push_back(size.contains("as_expr") ? size["as_expr"].at("expr_str") : "");
  }
  for (const Json& stride : json.at("strides")) meta.strides.push_back(read_size(stride));
  meta.offset = read_size(json.at("storage_offset"));
  meta.part_dtype = read_part_dtype(json.at("dtype"));
  return meta;
}

torch::Node read_node(const Json& json) {
  constexpr std::string_view kPrefix = "torch.ops.";
  torch::Node node = {json.at("target"), {}, read_arguments(json.at("outputs"))};
  if (node.target.starts_with(kPrefix)) node.target.erase(0, kPrefix.size());
  constexpr int kKeyword = 2;
  for (const Json& input : json.at("inputs"))
    node.inputs.push_back({input.at("name"), read_argument(input.at("arg")), input.value("kind", Json()) == kKeyword});
  node.module_stack = json.at("metadata").value("nn_module_stack", "");
  node.stack_trace = json.at("metadata").value("stack_trace", "");
  if (const Json custom = Json::parse(shallow(json.at("metadata").value("custom", "{}")), nullptr, false);
      custom.contains("hexcast")) {
    const Json& marks = custom.at("hexcast");
    if (marks.at("version") > torch::kMarksVersion) fail("was quantized by a later hexcast; upgrade this one");
    node.unit = marks.at("unit");
    node.channel_scales = marks.at("channel_scales").get<std::vector<float>>();
    if (marks.contains("onnx")) {
      node.onnx_op = marks["onnx"].at("op");
      node.onnx_node = marks["onnx"].at("node");
    }
  }
  return node;
}

torch::Graph read_graph(const Json& json, const JsonOutline* outline) {
  const auto whole = [&](const Json& item) { return outline != nullptr ? outline->whole(item) : item; };
  torch::Graph graph;
  for (const Json& input : json.at("inputs")) graph.inputs.push_back(read_argument(whole(input)));
  for (const Json& output : json.at("outputs")) graph.outputs.push_back(read_argument(whole(output)));
  for (const Json& node : json.at("nodes")) graph.nodes.push_back(read_node(whole(node)));
  for (const auto& [name, meta] : json.at("tensor_values").items()) graph.tensors[name] = read_meta(whole(meta));
  return graph;
}

torch::Role read_role(const Json& json) {
  using Role = torch::Role::Kind;
  const auto [tag, spec] = alternative(json);
  if (tag == "user_input" || tag == "user_output") return {};
  if (tag == "constant_input") return {Role::Constant, spec.at("name")};
  if (tag == "parameter") return {Role::Parameter, spec.at("parameter_name")};
  if (tag == "buffer") return {Role::Buffer, spec.at("buffer_name")};
  if (tag == "tensor_constant") return {Role::TensorConstant, spec.at("tensor_constant_name")};
  if (tag == "buffer_mutation") return {Role::ChangedBuffer, spec.at("buffer_name")};
  if (tag == "parameter_mutation") return {Role::ChangedBuffer, spec.at("parameter_name")};
  if (tag == "user_input_mutation") return {Role::ChangedInput, spec.at("user_input_name")};
  fail("the model's signature has a {}, which is not part of plain inference; export it without one", tag);
}

/// Effect tokens only order a decomposed program's checks and prints, so they are taken out of the arguments.
std::vector<torch::Role> read_roles(const Json& specs, const JsonOutline& outline, std::vector<Argument>& arguments) {
  if (specs.size() != arguments.size()) fail("its signature does not fit its graph");
  std::vector<torch::Role> roles;
  for (const Json& item : specs) {
    const Json spec = outline.whole(item);
    if (spec.contains("token")) {
      arguments.erase(arguments.begin() + std::ssize(roles));
    } else {
      roles.push_back(read_role(spec));
    }
  }
  return roles;
}

Tensor read_weight(const ZipReader& zip, const std::string& folder, const Json& entry) {
  const torch::TensorMeta meta = read_meta(entry.at("tensor_meta"));
  const Json& code = entry.at("tensor_meta").at("dtype");
  const bool is_float8 = code == kFloat8E4m3 || code == kFloat8E5m2;
  if (!meta.dtype && !meta.is_complex() && !is_float8)
    fail("has a dtype that hexcast cannot read; convert it to float32");
  const Bytes storage = zip.read(folder + entry.at("path_name").get<std::string>());
  if (storage.size() == 0 && element_count(meta.shape) > 0) fail("has no data; export with real weights");
  if (meta.is_complex()) return pairs_from_view(*meta.part_dtype, storage, meta.shape, meta.strides, meta.offset);
  const Tensor data = Tensor::from_view(meta.dtype.value_or(DType::U8), storage, meta.shape, meta.strides, meta.offset);
  return is_float8 ? from_float8(data, code == kFloat8E5m2 ? 5 : 4) : data;
}

/// PyTorch 2.7 has all entries at the top.
std::string either(const ZipReader& zip, const std::string& name, const std::string& name_in_2_7) {
  return zip.contains(name) || !zip.contains(name_in_2_7) ? name : name_in_2_7;
}

/// The kind is "weights" or "constants".
void read_weights(const ZipReader& zip, const std::string& kind, torch::Program& program) {
  const std::string folder = format("data/{}/", kind);
  const std::string index = format("{}model_{}_config.json", folder, kind);
  if (!zip.contains(index)) {
    // Before PyTorch 2.9, each kind is one file of torch.save.
    const std::string name =
        either(zip, folder + "model.pt", kind == "weights" ? "serialized_state_dict.pt" : "serialized_constants.pt");
    const Bytes file = zip.read(name);
    if (file.size() > 0) program.weights.merge(with_context(name, [&] { return read_state_dict(file); }));
    return;
  }
  const Bytes text = zip.read(index);
  const JsonOutline config(text.text(), 3);
  for (const auto& item : config.root().at("config").items()) {
    with_context(item.key(), [&] {
      const Json entry = config.whole(item.value());
      if (entry.at("use_pickle")) {
        program.weights.merge(read_subclass(zip.read(folder + entry.at("path_name").get<std::string>()), item.key()));
      } else {
        program.weights[item.key()] = read_weight(zip, folder, entry);
      }
    });
  }
}

std::optional<int64_t> read_bound(const Json& json) {
  return json.is_number() ? std::optional(json.get<int64_t>()) : std::nullopt;
}

torch::CallSignature read_signature(const Json& calls, const JsonOutline& outline) {
  const Json root = calls.empty() ? Json() : outline.whole(calls[0].value("signature", Json()));
  if (root.is_null()) return {};
  torch::CallSignature signature = {root.at("in_spec"), root.at("out_spec"), {}};
  for (const Json& name : root.value("forward_arg_names", Json())) signature.argument_names.push_back(name);
  return signature;
}

torch::Program read_program(const Bytes& file) {
  if (!is_zip(file)) fail_as_no_pt2(file);
  const ZipReader zip(file);
  const std::string graph_name = either(zip, "models/model.json", "serialized_exported_program.json");
  if (!zip.contains(graph_name)) fail_as_no_pt2(file);
  const Bytes text = zip.read(graph_name);
  const JsonOutline outline(text.text(), kItemDepth);
  const Json& model = outline.root();
  if (const int major = model.at("schema_version").at("major"); major != kSchemaMajor) {
    fail(
        "has export schema {}, and this hexcast reads schema {} (PyTorch 2.7 to 2.15); export it again with one of "
        "those",
        major, kSchemaMajor);
  }

  const Json& module = model.at("graph_module");
  torch::Program program;
  program.graph = read_graph(module.at("graph"), &outline);
  program.input_roles = read_roles(module.at("signature").at("input_specs"), outline, program.graph.inputs);
  program.output_roles = read_roles(module.at("signature").at("output_specs"), outline, program.graph.outputs);
  for (const auto& [symbol, range] : model.at("range_constraints").items()) {
    program.symbol_ranges[symbol] = {read_bound(range.at("min_val")), read_bound(range.at("max_val"))};
  }
  program.signature = read_signature(module.at("module_call_graph"), outline);
  read_weights(zip, "weights", program);
  read_weights(zip, "constants", program);
  if (zip.contains(kOnnxNamesFile)) {
    const Json names = Json::parse(shallow(zip.read(kOnnxNamesFile).text()));
    if (names.at("version") > kOnnxNamesVersion) fail("was quantized by a later hexcast; upgrade this one");
    names.at("outputs").get_to(program.onnx_outputs);
  }
  return program;
}

}  // namespace

torch::Program read_pt2(const InputFile& source) {
  const Bytes file = bytes_of(source);
  return with_context(source.string(), [&] {
    try {
      return read_program(file);
    } catch (const Json::exception& error) {
      fail("its graph is damaged: {}", error.what());
    }
  });
}

}  // namespace hexcast::formats
