#include "hexcast/formats/pte/facts.h"

#include <iterator>
#include <sstream>

#include "hexcast/base/error.h"

namespace hexcast::pte {
namespace {

constexpr int64_t kFormatVersion = 1;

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

std::string name_of_nodes(const std::string& method) {
  return method == "forward" ? "hexcast_nodes" : "hexcast_nodes_" + method;
}

/// Each has four values, as a constant method has no lists: position, channels-last, means, deviations.
void add_pictures(const std::vector<PictureInput>& pictures, Program& program) {
  std::vector<Value> values;
  for (const PictureInput& picture : pictures) {
    values.push_back({Value::Kind::Int, static_cast<int64_t>(picture.position)});
    values.push_back({Value::Kind::Bool, picture.channels_last ? 1 : 0});
    for (const std::vector<float>* numbers : {&picture.mean, &picture.deviation}) {
      std::vector<std::string> words;
      for (const float number : *numbers) words.push_back(format("{}", number));
      values.push_back({.kind = Value::Kind::String, .text = join(words, " ")});
    }
  }
  add_constants("hexcast_pictures", std::move(values), program);
}

std::vector<PictureInput> pictures_of(const Program& program) {
  const auto numbers_in = [](const Value& value) {
    std::istringstream words(value.text);
    return std::vector<float>(std::istream_iterator<float>(words), {});
  };
  const std::vector<Value> values = constants_of(program, "hexcast_pictures");
  std::vector<PictureInput> pictures;
  for (size_t i = 0; i + 3 < values.size(); i += 4) {
    pictures.push_back({static_cast<size_t>(values[i].integer), values[i + 1].integer != 0, numbers_in(values[i + 2]),
                        numbers_in(values[i + 3])});
  }
  return pictures;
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

void add_nodes(const std::string& method, const std::vector<std::string>& nodes, Program& program) {
  add_texts(name_of_nodes(method), nodes, program);
}

std::vector<std::string> nodes_of(const Program& program, const std::string& method) {
  return texts_of(program, name_of_nodes(method));
}

void add_facts(const Facts& facts, Program& program) {
  add_texts("input_order", facts.input_names, program);
  add_constants("hexcast_format", {{Value::Kind::Int, kFormatVersion}}, program);
  add_texts("hexcast_changed_inputs", facts.changed_inputs, program);
  add_texts("hexcast_chip", {facts.chip}, program);
  add_texts("hexcast_sdk_version", {facts.sdk_version}, program);
  add_nodes("forward", facts.nodes, program);
  add_texts("hexcast_precision", {facts.precision}, program);
  add_pictures(facts.pictures, program);
  add_texts("hexcast_kernel_nodes", facts.kernel_nodes, program);
}

Facts read_facts(const Program& program) {
  for (const Value& version : constants_of(program, "hexcast_format")) {
    if (version.integer > kFormatVersion) {
      fail("has hexcast format {}, and this release reads up to {}; upgrade hexcast", version.integer, kFormatVersion);
    }
  }
  return {.input_names = texts_of(program, "input_order"),
          .changed_inputs = texts_of(program, "hexcast_changed_inputs"),
          .chip = join(texts_of(program, "hexcast_chip"), ""),
          .sdk_version = join(texts_of(program, "hexcast_sdk_version"), ""),
          .nodes = nodes_of(program, "forward"),
          .precision = join(texts_of(program, "hexcast_precision"), ""),
          .pictures = pictures_of(program),
          .kernel_nodes = texts_of(program, "hexcast_kernel_nodes")};
}

}  // namespace hexcast::pte
