#pragma once

#include "hexcast/commands/results.h"

// The table of commands, which the command line and the Python module share.

namespace hexcast::commands {

using AnyOptions =
    std::variant<BuildOptions, QuantizeOptions, CompileOptions, ExecuteOptions, CompareOptions, InspectOptions,
                 CutOptions, DoctorOptions, LlmBuildOptions, LlmRunOptions, LlmEvalOptions, EmbedBuildOptions,
                 EmbedRunOptions, EmbedEvalOptions, SpeechBuildOptions, SpeechRunOptions, SpeechEvalOptions>;

struct Command {
  /// "build", or "llm build"
  std::string name;
  std::string summary;
  std::string examples;
  AnyOptions defaults;
};

const std::vector<Command>& all_commands();

/// The summary of a group of commands, such as "llm".
std::string summary_of_group(const std::string& name);

/// One use of a command. A front end sets the options, and then runs it.
class Call {
 public:
  explicit Call(const std::string& command);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  OptionList& options() { return options_; }
  /// The fields of the options, among them the functions that only a program can give.
  AnyOptions& values() { return values_; }

  /// Whether the option may have another value for each method.
  bool is_per_method(const Option& option) const;
  /// Adds the method if it is new. The reference holds until the next method is added.
  MethodOptions& method(const std::string& name);

  /// Runs the command in the current context, with the call's own threads.
  Result run();

 private:
  void declare_executorch_options();

  AnyOptions values_;
  OptionList options_;
  int threads_ = 0;
  bool dumps_ir_ = false;
  std::string backend_;
  std::string decoder_model_;
  bool compiles_only_ = false;
  /// The values of options that are parsed only so that the error can say why they have no effect.
  std::deque<std::vector<std::string>> unused_;
};

}  // namespace hexcast::commands
