#include "hexcast/cli/manual.h"

#include "hexcast/base/text.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/quant/scheme.h"

namespace hexcast::cli {
namespace {

using Words = std::vector<std::string>;

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App*) { return true; });
}

/// Itself first.
std::vector<const CLI::App*> tree_of(const CLI::App& app) {
  std::vector<const CLI::App*> tree = {&app};
  for (const CLI::App* command : commands_of(app)) std::ranges::copy(tree_of(*command), std::back_inserter(tree));
  return tree;
}

/// "hexcast llm build"
std::string full_name(const CLI::App& app) {
  return app.get_parent() == nullptr ? app.get_name() : full_name(*app.get_parent()) + " " + app.get_name();
}

/// Not those that are only there for ExecuTorch's command lines.
std::vector<const CLI::Option*> flags_of(const CLI::App& app) {
  return app.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

Words long_names(const CLI::App& app) {
  Words names;
  for (const CLI::Option* flag : flags_of(app)) {
    for (const std::string& name : flag->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

Words command_names(const CLI::App& app) {
  Words names;
  for (const CLI::App* command : commands_of(app)) names.push_back(command->get_name());
  return names;
}

template <class Named>
std::string names_in(const Named& list) {
  Words names;
  for (const auto& each : list) names.push_back(each.name);
  return join(names, " ");
}

std::string table_row(const CLI::Option& flag) {
  Words names;
  for (const std::string& name : flag.get_snames()) names.push_back(format("`-{}`", name));
  for (const std::string& name : flag.get_lnames()) names.push_back(format("`--{}`", name));
  return format("| {} | {} |\n", join(names, ", "), flag.get_description());
}

constexpr std::string_view kCompletion = R"sh(_hexcast() {
  local command=hexcast word words
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$command $word" in @COMMANDS@) command="$command $word" ;; esac
  done
  case "${COMP_WORDS[COMP_CWORD-1]}" in
    -m|--soc|--soc_model) words="@CHIPS@" ;;
    -c|--config|--scheme) words="auto @SCHEMES@" ;;
    *) case "$command" in
@WORDS@    esac ;;
  esac
  # A file's name is the shell's to complete.
  [[ ${COMP_WORDS[COMP_CWORD]} != -* && $words == --* ]] && words=
  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _hexcast hexcast
)sh";

}  // namespace

std::string reference_of(const CLI::App& app) {
  std::string text = "# Command reference\n\n`hexcast --reference` writes this page. Defaults are in brackets.\n";
  for (const CLI::App* command : tree_of(app)) {
    text += format("\n## {}\n\n{}\n", full_name(*command), command->get_description());
    std::string rows;
    for (const CLI::Option* flag : flags_of(*command)) rows += flag != command->get_help_ptr() ? table_row(*flag) : "";
    if (!rows.empty()) text += "\n| Flag | Meaning |\n|---|---|\n" + rows;
  }
  return text;
}

std::string completion_script(const CLI::App& app, const std::string& shell) {
  Words commands;
  std::string cases;
  for (const CLI::App* command : tree_of(app)) {
    commands.push_back(format("\"{}\"", full_name(*command)));
    Words words = command_names(*command);
    std::ranges::copy(long_names(*command), std::back_inserter(words));
    cases += format("      {}) words=\"{}\" ;;\n", commands.back(), join(words, " "));
  }
  std::string script = replaced(replaced(kCompletion, "@COMMANDS@", join(commands, "|")), "@WORDS@", cases);
  script = replaced(replaced(script, "@CHIPS@", names_in(qnn::known_chips())), "@SCHEMES@", names_in(quant::schemes()));
  return shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" + script : script;
}

std::string explain(const CLI::App& app, const Words& words, const CLI::ParseError& error) {
  const CLI::App* chosen = &app;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
  const Words commands = command_names(*chosen);
  const Words strays = app.remaining(true);
  std::string fault = error.what();
  for (const std::string& word : words) {
    if (std::ranges::count(strays, word) == 0 || (!word.starts_with("--") && commands.empty())) continue;
    const std::string name = word.substr(0, word.find('='));
    fault = word.starts_with("--") ? format("unknown flag {}{}", name, suggestion(name, long_names(*chosen)))
                                   : format("unknown command {}{}", word, suggestion(word, commands));
    break;
  }
  return format("{}; see `{} --help`", fault, full_name(*chosen));
}

}  // namespace hexcast::cli
