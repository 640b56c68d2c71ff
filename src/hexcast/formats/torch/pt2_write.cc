#include <cmath>

#include "hexcast/base/error.h"
#include "hexcast/base/json.h"
#include "hexcast/base/parallel.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/tensor_file.h"

namespace hexcast::formats {
namespace {

using Json = nlohmann::json;
using torch::Argument;
using Kind = Argument::Kind;
using Role = torch::Role::Kind;

Json tagged(const std::string& tag, Json value) {
  Json json;
  json[tag] = std::move(value);
  return json;
}

int code_of(DType dtype) { return std::ranges::find(kPt2DTypes, dtype, &std::pair<int, DType>::second)->first; }

Json float_json(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

Json argument_json(const Argument& argument);

Json list_json(const std::vector<Argument>& items) {
  const bool has_none = std::ranges::any_of(items, [](const Argument& item) { return item.kind == Kind::None; });
  std::string tag = "as_ints";
  Json values = Json::array();
  for (const Argument& item : items) {
    const Json json = argument_json(item);
    tag = has_none ? "as_optional_tensors" : json.begin().key() + "s";
    values.push_back(has_none ? json : json.front());
  }
  return tagged(tag, values);
}

Json argument_json(const Argument& argument) {
  switch (argument.kind) {
    case Kind::None: return tagged("as_none", true);
    case Kind::Tensor: return tagged("as_tensor", tagged("name", argument.text));
    case Kind::Int: return tagged("as_int", argument.integer);
    case Kind::Float: return tagged("as_float", float_json(argument.real));
    case Kind::Bool: return tagged("as_bool", argument.integer != 0);
    case Kind::String: return tagged("as_string", argument.text);
    case Kind::DType: return tagged("as_scalar_type", code_of(static_cast<DType>(argument.integer)));
    case Kind::List: return list_json(argument.items);
    default: fail("internal error: an argument cannot be written to a .pt2");
  }
}

Json arguments_json(const std::vector<Argument>& arguments) {
  Json json = Json::array();
  for (const Argument& argument : arguments) json.push_back(argument_json(argument));
  return json;
}

Json meta_json(DType dtype, const Shape& shape) {
  const auto sizes = [](const Ints& values) { return arguments_json(Argument::of_ints(values).items); };
  constexpr int kStrided = 7;
  return {{"dtype", code_of(dtype)},
          {"sizes", sizes(shape)},
          {"strides", sizes(dense_strides(shape))},
          {"storage_offset", tagged("as_int", 0)},
          {"requires_grad", false},
          {"device", {{"type", "cpu"}, {"index", nullptr}}},
          {"layout", kStrided}};
}

Json node_json(const torch::Node& node) {
  Json inputs = Json::array();
  for (const torch::NamedArgument& input : node.inputs) {
    inputs.push_back({{"name", input.name}, {"arg", argument_json(input.value)}, {"kind", input.keyword ? 2 : 1}});
  }
  Json metadata = Json::object();
  if (!node.module_stack.empty()) metadata["nn_module_stack"] = node.module_stack;
  if (!node.unit.empty() || !node.channel_scales.empty() || !node.onnx_op.empty()) {
    Json marks = {{"version", torch::kMarksVersion}, {"unit", node.unit}, {"channel_scales", node.channel_scales}};
    if (!node.onnx_op.empty()) marks["onnx"] = {{"op", node.onnx_op}, {"node", node.onnx_node}};
    metadata["custom"] = Json{{"hexcast", marks}}.dump();
  }
  return {{"target", "torch.ops." + node.target},
          {"inputs", std::move(inputs)},
          {"outputs", arguments_json(node.outputs)},
          {"metadata", std::move(metadata)}};
}

/// JSON text that grows with the model. One tree of it would be large and slow to build, so each item is serialized
/// separately.
class LongText {
 public:
  void add(std::string text) { parts_.push_back(std::move(text)); }

  /// Adds `opening`, and then the items with commas between them.
  void add_items(std::string opening, size_t count, const std::function<std::string(size_t)>& item) {
    constexpr int64_t kItemsAtOnce = 256;
    add(std::move(opening));
    const size_t first = parts_.size();
    parts_.resize(first + divide_up(static_cast<int64_t>(count), kItemsAtOnce));
    parallel_for(static_cast<int64_t>(count), kItemsAtOnce, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) parts_[first + i / kItemsAtOnce].append(i > 0 ? "," : "").append(item(i));
    });
  }

  Bytes joined() const {
    size_t size = 0;
    for (const std::string& part : parts_) size += part.size();
    Bytes bytes = Bytes::allocate(size);
    char* end = reinterpret_cast<char*>(bytes.mutable_data());
    for (const std::string& part : parts_) end = std::ranges::copy(part, end).out;
    return bytes;
  }

 private:
  std::vector<std::string> parts_;
};

std::string member_text(const std::string& key, const Json& value) { return Json(key).dump() + ":" + value.dump(); }

void add_graph(const torch::Graph& graph, LongText& text) {
  std::vector<const std::pair<const std::string, torch::TensorMeta>*> tensors;
  for (const auto& tensor : graph.tensors) tensors.push_back(&tensor);
  text.add_items(R"({"inputs":[)", graph.inputs.size(),
                 [&](size_t i) { return argument_json(graph.inputs[i]).dump(); });
  text.add_items(R"(],"outputs":[)", graph.outputs.size(),
                 [&](size_t i) { return argument_json(graph.outputs[i]).dump(); });
  text.add_items(R"(],"nodes":[)", graph.nodes.size(), [&](size_t i) { return node_json(graph.nodes[i]).dump(); });
  text.add_items(R"(],"tensor_values":{)", tensors.size(), [&](size_t i) {
    const auto& [name, meta] = *tensors[i];
    return member_text(name, meta_json(meta.dtype.value(), meta.shape));
  });
  text.add(R"(},"sym_int_values":{},"sym_bool_values":{}})");
}

Json spec_json(const torch::Role& role, const Argument& argument, const std::string& user_tag) {
  const Json name = tagged("name", argument.text);
  switch (role.kind) {
    case Role::User: return tagged(user_tag, tagged("arg", argument_json(argument)));
    case Role::Constant: return tagged("constant_input", {{"name", role.target}, {"value", argument_json(argument)}});
    case Role::Parameter: return tagged("parameter", {{"arg", name}, {"parameter_name", role.target}});
    case Role::Buffer: return tagged("buffer", {{"arg", name}, {"buffer_name", role.target}, {"persistent", true}});
    case Role::ChangedBuffer: return tagged("buffer_mutation", {{"arg", name}, {"buffer_name", role.target}});
    case Role::ChangedInput: return tagged("user_input_mutation", {{"arg", name}, {"user_input_name", role.target}});
    case Role::TensorConstant: break;
  }
  fail("internal error: the constant {} must be written as a buffer", role.target);
}

void add_signature(const torch::Program& program, LongText& text) {
  text.add_items(R"({"input_specs":[)", program.input_roles.size(), [&](size_t i) {
    return spec_json(program.input_roles[i], program.graph.inputs[i], "user_input").dump();
  });
  text.add_items(R"(],"output_specs":[)", program.output_roles.size(), [&](size_t i) {
    return spec_json(program.output_roles[i], program.graph.outputs[i], "user_output").dump();
  });
  text.add("]}");
}

Json calls_json(const torch::CallSignature& signature) {
  Json call = {{"inputs", Json::array()},
               {"outputs", Json::array()},
               {"in_spec", signature.inputs},
               {"out_spec", signature.outputs}};
  if (!signature.argument_names.empty()) call["forward_arg_names"] = signature.argument_names;
  return Json::array({{{"fqn", ""}, {"signature", call}}});
}

Bytes model_text(const torch::Program& program) {
  LongText text;
  text.add(R"({"opset_version":{"aten":10},"range_constraints":{},"schema_version":{"major":8,"minor":20},)");
  text.add(R"("verifiers":["TRAINING"],"graph_module":{"module_call_graph":)" + calls_json(program.signature).dump());
  text.add(R"(,"signature":)");
  add_signature(program, text);
  text.add(R"(,"graph":)");
  add_graph(program.graph, text);
  text.add("}}");
  return text.joined();
}

void add_weights(const torch::Program& program, ZipEntries& entries) {
  std::vector<const torch::Role*> roles;
  const auto file_of = [](size_t index) { return format("weight_{}", index); };
  for (const torch::Role& role : program.input_roles) {
    if (role.kind != Role::Parameter && role.kind != Role::Buffer) continue;
    entries.emplace_back("data/weights/" + file_of(roles.size()), program.weights.at(role.target).bytes());
    roles.push_back(&role);
  }
  LongText config;
  config.add_items(R"({"config":{)", roles.size(), [&](size_t i) {
    const Tensor& tensor = program.weights.at(roles[i]->target);
    return member_text(roles[i]->target, {{"path_name", file_of(i)},
                                          {"is_param", roles[i]->kind == Role::Parameter},
                                          {"use_pickle", false},
                                          {"tensor_meta", meta_json(tensor.dtype(), tensor.shape())}});
  });
  config.add("}}");
  entries.emplace_back("data/weights/model_weights_config.json", config.joined());
}

/// Pickles zeros for the user's inputs, nested as the pytree spec says. The user's own example may be private.
class SampleWriter {
 public:
  explicit SampleWriter(const torch::Program& program) : program_(program) {}

  Bytes write() {
    if (program_.signature.inputs.empty()) return {};
    write_tree(Json::parse(shallow(program_.signature.inputs)).at(1));
    return zip_in_memory("archive", writer_.entries());
  }

 private:
  void write_tree(const Json& spec) {
    const Json& children = spec.at("children_spec");
    if (spec.at("type").is_null()) {
      write_next_input();
    } else if (spec["type"] == "builtins.dict") {
      const Json keys = Json::parse(spec.at("context").get<std::string>());
      writer_.begin_dict();
      for (size_t i = 0; i < children.size(); ++i) {
        keys.at(i).is_string() ? writer_.text(keys[i].get<std::string>()) : writer_.integer(keys[i]);
        write_tree(children[i]);
      }
      writer_.end_dict();
    } else {
      const bool is_list = spec["type"] == "builtins.list";
      is_list ? writer_.begin_list() : writer_.begin();
      for (const Json& child : children) write_tree(child);
      is_list ? writer_.end_list() : writer_.end_tuple();
    }
  }

  void write_next_input() {
    const auto is_users = [](const torch::Role& role) {
      return role.kind == Role::User || role.kind == Role::Constant;
    };
    while (!is_users(program_.input_roles.at(next_))) ++next_;
    const Argument& input = program_.graph.inputs[next_++];
    switch (input.kind) {
      case Kind::Tensor: {
        const torch::TensorMeta& meta = program_.graph.tensors.at(input.text);
        writer_.tensor(Tensor::full(meta.dtype.value(), meta.shape, 0));
        break;
      }
      case Kind::Int: writer_.integer(input.integer); break;
      case Kind::Float: writer_.real(input.real); break;
      case Kind::Bool: writer_.boolean(input.integer != 0); break;
      case Kind::String: writer_.text(input.text); break;
      default: writer_.none();
    }
  }

  const torch::Program& program_;
  TorchWriter writer_;
  size_t next_ = 0;
};

}  // namespace

void write_pt2(const Path& path, const torch::Program& program, const std::map<std::string, std::string>& extra_files) {
  ZipEntries entries;
  const auto add_text = [&](const std::string& name, std::string_view text) {
    entries.emplace_back(name, Bytes::copy_of(text));
  };
  add_text("archive_format", "pt2");
  add_text("archive_version", "0");
  add_text("byteorder", "little");
  add_text(".data/version", "6\n");
  entries.emplace_back("models/model.json", model_text(program));
  add_weights(program, entries);
  add_text("data/constants/model_constants_config.json", tagged("config", Json::object()).dump());
  entries.emplace_back("data/sample_inputs/model.pt", SampleWriter(program).write());
  for (const auto& [name, text] : extra_files) add_text("extra/" + name, text);
  if (!program.onnx_outputs.empty())
    add_text(kOnnxNamesFile, Json{{"version", kOnnxNamesVersion}, {"outputs", program.onnx_outputs}}.dump());
  write_zip(path, "model", entries);
}

}  // namespace hexcast::formats
