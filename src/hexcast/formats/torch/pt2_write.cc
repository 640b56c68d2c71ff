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
  if (!node.stack_trace.empty()) metadata["stack_trace"] = node.stack_trace;
  if (!node.unit.empty() || !node.channel_scales.empty()) {
    const Json marks = {
        {"version", torch::kMarksVersion}, {"unit", node.unit}, {"channel_scales", node.channel_scales}};
    metadata["custom"] = Json{{"hexcast", marks}}.dump();
  }
  return {{"target", "torch.ops." + node.target},
          {"inputs", std::move(inputs)},
          {"outputs", arguments_json(node.outputs)},
          {"metadata", std::move(metadata)}};
}

/// One tree of a whole graph would take ten times the memory of its text. So what grows with the model is made text
/// item by item, on all threads, and joins the object's other members only as text.
class ObjectText {
 public:
  void add(const std::string& key, std::string_view value) { open(key).append(value); }
  void add_array(const std::string& key, size_t count, const std::function<Json(size_t)>& item) {
    add_each(key, "[]", count, [&](size_t i) { return item(i).dump(); });
  }
  void add_object(const std::string& key, const std::vector<std::string>& keys,
                  const std::function<Json(size_t)>& value) {
    add_each(key, "{}", keys.size(), [&](size_t i) { return Json(keys[i]).dump() + ":" + value(i).dump(); });
  }
  std::string finish() { return std::move(text_) + "}"; }

 private:
  std::string& open(const std::string& key) { return text_ += format("{}\"{}\":", text_.empty() ? '{' : ',', key); }

  void add_each(const std::string& key, std::string_view brackets, size_t count,
                const std::function<std::string(size_t)>& item) {
    constexpr int64_t kItemsAtOnce = 256;
    std::vector<std::string> parts(divide_up(static_cast<int64_t>(count), kItemsAtOnce));
    parallel_for(static_cast<int64_t>(count), kItemsAtOnce, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) parts[begin / kItemsAtOnce].append(i > 0 ? "," : "").append(item(i));
    });
    open(key) += brackets.front();
    for (const std::string& part : parts) text_ += part;
    text_ += brackets.back();
  }

  std::string text_;
};

std::string graph_text(const torch::Graph& graph) {
  std::vector<std::string> names;
  for (const auto& [name, meta] : graph.tensors) names.push_back(name);
  ObjectText text;
  text.add("inputs", arguments_json(graph.inputs).dump());
  text.add("outputs", arguments_json(graph.outputs).dump());
  text.add_array("nodes", graph.nodes.size(), [&](size_t i) { return node_json(graph.nodes[i]); });
  text.add_object("tensor_values", names, [&](size_t i) {
    const torch::TensorMeta& meta = graph.tensors.at(names[i]);
    return meta_json(meta.dtype.value(), meta.shape);
  });
  text.add("sym_int_values", "{}");
  text.add("sym_bool_values", "{}");
  return text.finish();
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

Json specs_json(const std::vector<torch::Role>& roles, const std::vector<Argument>& arguments, const std::string& tag) {
  Json specs = Json::array();
  for (size_t i = 0; i < roles.size(); ++i) specs.push_back(spec_json(roles[i], arguments[i], tag));
  return specs;
}

std::string model_text(const torch::Program& program) {
  Json call = {{"inputs", Json::array()},
               {"outputs", Json::array()},
               {"in_spec", program.signature.inputs},
               {"out_spec", program.signature.outputs}};
  if (!program.signature.argument_names.empty()) call["forward_arg_names"] = program.signature.argument_names;
  const Json signature = {{"input_specs", specs_json(program.input_roles, program.graph.inputs, "user_input")},
                          {"output_specs", specs_json(program.output_roles, program.graph.outputs, "user_output")}};
  ObjectText module;
  module.add("signature", signature.dump());
  module.add("module_call_graph", Json::array({{{"fqn", ""}, {"signature", call}}}).dump());
  module.add("graph", graph_text(program.graph));
  ObjectText model;
  model.add("opset_version", R"({"aten":10})");
  model.add("range_constraints", "{}");
  model.add("schema_version", R"({"major":8,"minor":20})");
  model.add("verifiers", R"(["TRAINING"])");
  model.add("graph_module", module.finish());
  return model.finish();
}

/// Pickles zeros for the user's inputs, nested as the pytree spec says.
class SampleWriter {
 public:
  explicit SampleWriter(const torch::Program& program) : program_(program) {}

  Bytes write() {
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

void write_pt2(const Path& path, const torch::Program& program) {
  ZipEntries entries;
  const auto add_text = [&](const std::string& name, std::string_view text) {
    entries.emplace_back(name, Bytes::copy_of(text));
  };
  add_text("archive_format", "pt2");
  add_text("archive_version", "0");
  add_text("byteorder", "little");
  add_text(".data/version", "6\n");
  add_text("models/model.json", model_text(program));

  Json weights = Json::object();
  for (const torch::Role& role : program.input_roles) {
    if (role.kind != Role::Parameter && role.kind != Role::Buffer) continue;
    const Tensor& tensor = program.weights.at(role.target);
    const std::string file = format("weight_{}", weights.size());
    weights[role.target] = {{"path_name", file},
                            {"is_param", role.kind == Role::Parameter},
                            {"use_pickle", false},
                            {"tensor_meta", meta_json(tensor.dtype(), tensor.shape())}};
    entries.emplace_back("data/weights/" + file, tensor.bytes());
  }
  add_text("data/weights/model_weights_config.json", tagged("config", std::move(weights)).dump());
  add_text("data/constants/model_constants_config.json", tagged("config", Json::object()).dump());
  entries.emplace_back("data/sample_inputs/model.pt",
                       program.sample_inputs.size() > 0 ? program.sample_inputs : SampleWriter(program).write());
  write_zip(path, "model", entries);
}

}  // namespace hexcast::formats
