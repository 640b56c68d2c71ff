#include "hexcast/cli/stubs.h"

#include "hexcast/commands/commands.h"

namespace hexcast::cli {
namespace {

constexpr std::string_view kStubsHead =
    R"py("""The keywords of each command. `make reference` writes this file from the options' declarations."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

PathLike: TypeAlias = str | os.PathLike[str]
Real: TypeAlias = float
Labels: TypeAlias = PathLike | Sequence[int]
Shapes: TypeAlias = Mapping[str, Sequence[int]]
)py";

/// Empty for an option that is a parameter of the command's function.
std::string python_type_of(const Option& option, const std::string& command) {
  if (option.name() == "artifact" || (option.name() == "prompt" && command == "llm run")) return "";
  const bool is_task = command.starts_with("embed ") || command.starts_with("speech ");
  if (is_task && (option.name() == "text" || option.name() == "input_list")) return "";
  switch (option.type()) {
    case Option::Type::Switch: return "bool";
    case Option::Type::Integer: return "int";
    case Option::Type::Real: return "Real";
    case Option::Type::Text: return option.name() == "float" ? "PathLike" : "str";
    case Option::Type::Path: return "PathLike";
    case Option::Type::Sizes: return "int | Sequence[int]";
    case Option::Type::Reals: return "Real | Sequence[Real]";
    case Option::Type::Texts: return "Sequence[str]";
    case Option::Type::Shapes: return "Shapes";
    case Option::Type::Labels: return "Labels";
    default: return "";
  }
}

/// "llm build" becomes "LlmBuild".
std::string class_name_of(const std::string& command) {
  std::string name;
  for (const std::string& word : split(command, ' ')) name += static_cast<char>(std::toupper(word[0])) + word.substr(1);
  return name;
}

}  // namespace

std::string python_stubs() {
  std::string text(kStubsHead);
  for (const commands::Command& command : commands::all_commands()) {
    text += format("\n\nclass {}(TypedDict, total=False):\n", class_name_of(command.name));
    commands::Call call(command.name);
    for (const Option& option : call.options().all()) {
      const std::string type = python_type_of(option, command.name);
      if (type.empty() || option.is_hidden) continue;
      const std::string by_method = call.is_per_method(option) ? format(" | Mapping[str, {}]", type) : "";
      for (const std::string& name : option.names) text += format("    {}: {}{}\n", name, type, by_method);
    }
  }
  return text;
}

}  // namespace hexcast::cli
