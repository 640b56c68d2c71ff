#include "hexcast/cli/arguments.h"

#include <regex>
#include <set>

#include "hexcast/cli/manual.h"
#include "hexcast/cli/stubs.h"

namespace hexcast::cli {
namespace {

using commands::Call;
using Words = std::vector<std::string>;

/// Splits "short=a.pt2", or "short:x=1x16" for a shape, into a method's name and its value. The name is empty for a
/// plain value, and for a file that has such a name.
std::pair<std::string, std::string> split_method(const Option& option, const std::string& word) {
  const char separator = option.type() == Option::Type::Shapes ? ':' : '=';
  const size_t end = word.find(separator);
  std::error_code missing;
  if (end == std::string::npos || std::filesystem::exists(word, missing)) return {"", word};
  // TensorFlow's converters name inputs as in "input:0".
  if (separator == ':' && std::regex_search(word, std::regex(R"(^[^:]*:\d+=)"))) return {"", word};
  const std::string name = word.substr(0, end);
  if (!std::regex_match(name, std::regex(R"([\w-]+)"))) return {"", word};
  return {name, word.substr(end + 1)};
}

void set_from_words(Call& call, Option& option, const Words& words) {
  if (option.takes_several()) return option.set(words);
  const bool is_per_method = call.is_per_method(option);
  std::set<std::string> methods;
  for (const std::string& word : words) {
    const auto [method, value] = is_per_method ? split_method(option, word) : std::pair(std::string(), word);
    if (!methods.insert(method).second && option.type() != Option::Type::Shapes) {
      const bool lacks_name = is_per_method && method.empty();
      throw UsageError(
          format("--{} is given twice{}", option.name(), method.empty() ? "" : " for the method " + method),
          lacks_name ? "for several methods, put each one's NAME= before its value" : "");
    }
    if (method.empty()) {
      option.set(value);
    } else {
      options_of(call.method(method)).find(option.name())->set(value);
    }
  }
}

std::string placeholder_of(const Option& option) {
  switch (option.type()) {
    case Option::Type::Integer: return "N";
    case Option::Type::Real: return "NUMBER";
    case Option::Type::Text: return "TEXT";
    case Option::Type::Sizes: return "SIZES";
    case Option::Type::Reals: return "NUMBERS";
    case Option::Type::Texts: return "TEXT ...";
    case Option::Type::Shapes: return "INPUT=SIZES";
    default: return "PATH";
  }
}

void add_flag_for(Option& option, Call& call, CLI::App& command) {
  Words names = option.letter.empty() ? Words() : Words{"-" + option.letter};
  for (const std::string& name : option.names) names.push_back("--" + name);
  if (std::holds_alternative<InspectOptions>(call.values()) && option.name() == "artifact") names.emplace_back("file");
  const std::string help = option.description() + (option.is_required ? " (required)" : "");
  CLI::Option* flag = nullptr;
  if (option.type() == Option::Type::Switch) {
    flag = command.add_flag_function(join(names, ","), [&option](int64_t count) { option.set(count > 0); }, help);
  } else {
    flag = command.add_option_function<Words>(
        join(names, ","), [&](const Words& words) { set_from_words(call, option, words); }, help);
    flag->allow_extra_args(option.takes_several())->option_text(placeholder_of(option));
  }
  if (option.is_hidden || !option.group.empty()) flag->group(option.is_hidden ? "" : option.group);
}

void add_command(const commands::Command& command, CLI::App& parent, Invocation& invocation) {
  CLI::App& app = *parent.add_subcommand(split(command.name, ' ').back(), command.summary);
  app.footer("Examples:\n" + command.examples);
  const auto call = std::make_shared<Call>(command.name);
  for (Option& option : call->options().all()) add_flag_for(option, *call, app);
  app.add_flag("--json", invocation.json, "Print the result as one JSON object");
  app.final_callback([&invocation, call] { invocation.call = call; });
}

void add_commands(CLI::App& app, Invocation& invocation) {
  for (const commands::Command& command : commands::all_commands()) {
    const Words words = split(command.name, ' ');
    CLI::App* parent = words.size() > 1 ? app.get_subcommand_no_throw(words[0]) : &app;
    if (parent == nullptr) {
      parent = app.add_subcommand(words[0], commands::summary_of_group(words[0]));
      parent->footer(format("`hexcast {} COMMAND --help` shows a command's flags.", words[0]));
      parent->require_subcommand(1);
    }
    add_command(command, *parent, invocation);
  }
}

/// CLI11 takes "[a, b]" for a list, unless each character is doubled.
std::string as_one_text(const std::string& text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return text;
  std::string doubled;
  for (const char character : text) doubled.append(2, character);
  return doubled;
}

/// --per-tensor is --per_tensor, and a prompt in brackets stays as it is.
void respell(std::vector<std::string>& words) {
  std::string flag;
  for (std::string& word : words) {
    size_t value = 0;
    if (word.starts_with('-')) {
      const size_t end = std::min(word.find('='), word.size());
      if (word.starts_with("--")) std::replace(word.begin() + 2, word.begin() + end, '-', '_');
      flag = word.substr(0, end);
      value = std::min(end + 1, word.size());
    }
    if (flag == "--prompt" || ((flag == "--text" || flag == "--query") && words.front() == "embed"))
      word = word.substr(0, value) + as_one_text(word.substr(value));
  }
}

std::string versions() {
  try {
    return format("hexcast {}\nQNN SDK {}", HEXCAST_VERSION, qnn_version());
  } catch (const Error& error) {
    return format("hexcast {}\nQNN SDK not found: {}", HEXCAST_VERSION, error.what());
  }
}

/// Flags that print a text, and run no command.
void add_texts(CLI::App& app) {
  const auto show = [](const std::string& text) { throw CLI::CallForVersion(text, 0); };
  app.add_flag_callback("--version", [=] { show(versions()); }, "Show the versions of hexcast and of Qualcomm's SDK");
  app.add_flag_callback(
      "--operators", [=] { show(operator_table()); }, "List the PyTorch and ONNX operators that hexcast knows");
  app.add_flag_callback("--reference", [=, &app] { show(reference_of(app)); }, "Describe all commands, in Markdown");
  app.add_flag_callback("--stubs", [=] { show(python_stubs()); })->group("");
  app.add_option_function<std::string>(
         "--completion", [=, &app](const std::string& shell) { show(completion_script(app, shell)); },
         "Print a script that completes commands, as in: source <(hexcast --completion bash)")
      ->check(CLI::IsMember({"bash", "zsh"}));
}

}  // namespace

Invocation parse_arguments(std::vector<std::string> words) {
  Invocation invocation;
  CLI::App app("Takes a PyTorch model to the Hexagon NPU of a Snapdragon chip, and says how accurate it is.",
               "hexcast");
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Example:\n  hexcast build -a model.pt2 -i samples.txt -m SM8750\n\n`hexcast COMMAND --help` shows a command's "
      "flags.");
  add_texts(app);
  app.require_subcommand(0, 1);
  add_commands(app, invocation);

  respell(words);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion& request) {
    return {.text = std::string(trim(request.what())) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(explain(app, words, error));
  }
  if (!invocation.call)
    throw UsageError(
        "name a command: build, quantize, compile, execute, compare, inspect, doctor, llm, embed or speech; see "
        "`hexcast --help`");
  return invocation;
}

}  // namespace hexcast::cli
