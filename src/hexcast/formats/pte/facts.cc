#include "hexcast/formats/pte/facts.h"

#include "hexcast/base/error.h"

namespace hexcast::pte {
namespace {

constexpr int64_t kFormatVersion = 1;

void add_method(const std::string& name, std::vector<Value> values, Program& program) {
  Method& method = program.methods.emplace_back(Method{name, std::move(values)});
  for (int32_t i = 0; i < std::ssize(method.values); ++i) method.outputs.push_back(i);
}

void add_texts(const std::string& name, const std::vector<std::string>& texts, Program& program) {
  std::vector<Value> values;
  for (const std::string& text : texts) values.push_back({.kind = Value::Kind::String, .text = text});
  add_method(name, std::move(values), program);
}

std::vector<Value> values_of(const Program& program, const std::string& name) {
  std::vector<Value> values;
  if (const auto method = std::ranges::find(program.methods, name, &Method::name); method != program.methods.end()) {
    for (const int32_t index : method->outputs) values.push_back(method->values[index]);
  }
  return values;
}

std::vector<std::string> texts_of(const Program& program, const std::string& name) {
  std::vector<std::string> texts;
  for (const Value& value : values_of(program, name)) texts.push_back(value.text);
  return texts;
}

}  // namespace

void add_facts(const Facts& facts, Program& program) {
  add_texts("input_order", facts.input_names, program);
  add_method("hexcast_format", {{Value::Kind::Int, kFormatVersion}}, program);
  add_texts("hexcast_changed_inputs", facts.changed_inputs, program);
  add_texts("hexcast_chip", {facts.chip}, program);
  add_texts("hexcast_sdk_version", {facts.sdk_version}, program);
  add_texts("hexcast_nodes", facts.nodes, program);
}

Facts read_facts(const Program& program) {
  for (const Value& version : values_of(program, "hexcast_format")) {
    if (version.integer > kFormatVersion) {
      fail("has hexcast format {}, and this release reads up to {}; upgrade hexcast", version.integer, kFormatVersion);
    }
  }
  return {.input_names = texts_of(program, "input_order"),
          .changed_inputs = texts_of(program, "hexcast_changed_inputs"),
          .chip = join(texts_of(program, "hexcast_chip"), ""),
          .sdk_version = join(texts_of(program, "hexcast_sdk_version"), ""),
          .nodes = texts_of(program, "hexcast_nodes")};
}

}  // namespace hexcast::pte
