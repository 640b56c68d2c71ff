#include "hexcast/formats/pte/facts.h"

#include <iterator>
#include <sstream>

#include "hexcast/base/error.h"

namespace hexcast::pte {
namespace {

/// Version 2 adds the facts of several methods. In version 3, a delegate's signature is no longer its binary's hash.
constexpr int64_t kFormatVersion = 3;

void add_texts(const std::string& name, const std::vector<std::string>& texts, Program& program) {
  std::vector<Value> values;
  for (const std::string& text : texts) values.push_back({.kind = Value::Kind::String, .text = text});
  add_constants(name, std::move(values), program);
}

std::vector<std::string> texts_of(const Program& program, const std::string& name) {
  std::vector<std::string> texts;
  for (const Value& value : constants_of(program, name)) texts.push_back(value.text);
  return texts;
}

std::string suffix_of(const std::string& method) { return method == "forward" ? "" : "_" + method; }

bool has_method(const Program& program, const std::string& name) {
  return std::ranges::count(program.methods, name, &Method::name) > 0;
}

void add_nodes(const std::string& name, const std::vector<NodeFact>& nodes, Program& program) {
  std::vector<std::string> lines;
  for (const NodeFact& node : nodes)
    lines.push_back(join({node.tensor, node.op, node.module, node.is_on_cpu ? "CPU" : "NPU"}, "\t"));
  add_texts(name, lines, program);
}

std::vector<NodeFact> nodes_of(const Program& program, const std::string& name) {
  std::vector<NodeFact> nodes;
  for (const std::string& line : texts_of(program, name)) {
    if (const std::vector<std::string> cells = split(line, '\t'); cells.size() == 4)
      nodes.push_back({cells[0], cells[1], cells[2], cells[3] == "CPU"});
  }
  return nodes;
}

void add_encodings(const std::string& name, const std::vector<PortEncoding>& encodings, Program& program) {
  std::vector<Value> values;
  for (const auto& [scale, zero_point] : encodings) {
    values.push_back({.kind = Value::Kind::Double, .real = scale});
    values.push_back({Value::Kind::Int, zero_point});
  }
  if (!values.empty()) add_constants(name, std::move(values), program);
}

std::vector<PortEncoding> encodings_of(const Program& program, const std::string& name) {
  const std::vector<Value> values = constants_of(program, name);
  std::vector<PortEncoding> encodings;
  for (size_t i = 0; i + 1 < values.size(); i += 2) encodings.push_back({values[i].real, values[i + 1].integer});
  return encodings;
}

/// A constant method has no lists, so each image input is four values: position, channels-last, means, deviations.
void add_images(const std::string& name, const std::vector<ImageInput>& images, Program& program) {
  std::vector<Value> values;
  for (const ImageInput& image : images) {
    values.push_back({Value::Kind::Int, static_cast<int64_t>(image.position)});
    values.push_back({Value::Kind::Bool, image.channels_last ? 1 : 0});
    for (const std::vector<float>* numbers : {&image.mean, &image.deviation}) {
      std::vector<std::string> words;
      for (const float number : *numbers) words.push_back(format("{}", number));
      values.push_back({.kind = Value::Kind::String, .text = join(words, " ")});
    }
  }
  add_constants(name, std::move(values), program);
}

std::vector<ImageInput> images_of(const Program& program, const std::string& name) {
  const auto numbers_in = [](const Value& value) {
    std::istringstream words(value.text);
    return std::vector<float>(std::istream_iterator<float>(words), {});
  };
  const std::vector<Value> values = constants_of(program, name);
  std::vector<ImageInput> images;
  for (size_t i = 0; i + 3 < values.size(); i += 4) {
    images.push_back({static_cast<size_t>(values[i].integer), values[i + 1].integer != 0, numbers_in(values[i + 2]),
                      numbers_in(values[i + 3])});
  }
  return images;
}

void add_latency(const std::string& name, const Latency& latency, Program& program) {
  std::vector<Value> values;
  for (const double each : {latency.predicted, latency.low, latency.high})
    values.push_back({.kind = Value::Kind::Double, .real = each});
  values.push_back({.kind = Value::Kind::String, .text = latency.note});
  add_constants(name, std::move(values), program);
}

std::optional<Latency> latency_of(const Program& program, const std::string& name) {
  const std::vector<Value> values = constants_of(program, name);
  if (values.size() != 4) return std::nullopt;
  return Latency{values[0].real, values[1].real, values[2].real, values[3].text};
}

}  // namespace

void add_constants(const std::string& name, std::vector<Value> values, Program& program) {
  Method& method = program.methods.emplace_back(Method{name, std::move(values)});
  for (int32_t i = 0; i < std::ssize(method.values); ++i) method.outputs.push_back(i);
}

std::vector<Value> constants_of(const Program& program, const std::string& name) {
  std::vector<Value> values;
  if (const auto method = std::ranges::find(program.methods, name, &Method::name); method != program.methods.end()) {
    for (const int32_t index : method->outputs) values.push_back(method->values[index]);
  }
  return values;
}

void add_facts(const std::vector<Facts>& methods, Program& program) {
  const Facts& first = methods.at(0);
  const bool is_plain = methods.size() == 1 && first.method == "forward";
  add_texts("input_order", first.input_names, program);
  add_constants("hexcast_format", {{Value::Kind::Int, kFormatVersion}}, program);
  add_texts("hexcast_chip", {first.chip}, program);
  add_texts("hexcast_sdk_version", {first.sdk_version}, program);
  std::vector<std::string> names;
  for (const Facts& facts : methods) {
    const std::string suffix = suffix_of(names.emplace_back(facts.method));
    add_texts("hexcast_changed_inputs" + suffix, facts.changed_inputs, program);
    add_nodes("hexcast_nodes" + suffix, facts.nodes, program);
    add_texts("hexcast_precision" + suffix, {facts.precision}, program);
    add_images("hexcast_pictures" + suffix, facts.images, program);
    add_texts("hexcast_kernel_nodes" + suffix, facts.kernel_nodes, program);
    add_encodings("hexcast_input_encodings" + suffix, facts.input_encodings, program);
    add_encodings("hexcast_output_encodings" + suffix, facts.output_encodings, program);
    if (facts.latency) add_latency("hexcast_predicted_latency" + suffix, *facts.latency, program);
    if (is_plain) return;
    add_texts("hexcast_input_names" + suffix, facts.input_names, program);
    add_texts("hexcast_compiled_form" + suffix, {facts.form}, program);
  }
  add_texts("hexcast_methods", names, program);
  add_constants("hexcast_shares_weights", {{Value::Kind::Bool, first.shares_weights ? 1 : 0}}, program);
}

void check_format_version(const Program& program) {
  for (const Value& version : constants_of(program, "hexcast_format")) {
    if (version.integer > kFormatVersion) {
      fail("has hexcast format {}, and this release reads up to {}; upgrade hexcast", version.integer, kFormatVersion);
    }
  }
}

Facts read_facts(const Program& program, const std::string& method) {
  const std::string& name = find_method(program, method).name;
  const std::string suffix = suffix_of(name);
  const bool has_own_names = has_method(program, "hexcast_input_names" + suffix);
  const std::vector<Value> sharing = constants_of(program, "hexcast_shares_weights");
  return {.method = name,
          .input_names = texts_of(program, has_own_names ? "hexcast_input_names" + suffix : "input_order"),
          .changed_inputs = texts_of(program, "hexcast_changed_inputs" + suffix),
          .nodes = nodes_of(program, "hexcast_nodes" + suffix),
          .precision = join(texts_of(program, "hexcast_precision" + suffix), ""),
          .images = images_of(program, "hexcast_pictures" + suffix),
          .kernel_nodes = texts_of(program, "hexcast_kernel_nodes" + suffix),
          .input_encodings = encodings_of(program, "hexcast_input_encodings" + suffix),
          .output_encodings = encodings_of(program, "hexcast_output_encodings" + suffix),
          .form = join(texts_of(program, "hexcast_compiled_form" + suffix), ""),
          .latency = latency_of(program, "hexcast_predicted_latency" + suffix),
          .chip = join(texts_of(program, "hexcast_chip"), ""),
          .sdk_version = join(texts_of(program, "hexcast_sdk_version"), ""),
          .shares_weights = !sharing.empty() && sharing.front().integer != 0,
          .method_names = texts_of(program, "hexcast_methods")};
}

const Method& find_method(const Program& program, const std::string& name) {
  std::vector<std::string> computing;
  for (const Method& method : program.methods) {
    if (method.name == (name.empty() ? "forward" : name)) return method;
    if (!method.instructions.empty()) computing.push_back(method.name);
  }
  if (computing.empty()) fail("has no method that computes anything");
  if (!name.empty()) fail("has no method {}; choose one of {}", name, join(computing, ", "));
  return *std::ranges::find(program.methods, computing.front(), &Method::name);
}

}  // namespace hexcast::pte
