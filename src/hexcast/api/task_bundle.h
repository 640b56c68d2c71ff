#pragma once

#include "hexcast/analysis/report.h"
#include "hexcast/api/task_options.h"
#include "hexcast/base/json.h"
#include "hexcast/tasks/encoder_decoder.h"

// What the bundles of all tasks have in common. A bundle's description is the file, such as embed.json, that makes a
// folder a bundle.

namespace hexcast::api {

/// Fails on a folder whose files a bundle would replace: a checkpoint, or the bundle of another task.
void require_folder_for_bundle(const Path& folder, std::string_view description);

/// Fails if the folder is a bundle that `hexcast COMMAND` does not run, and names the command that does.
void refuse_bundle_of_other_command(const Path& folder, std::string_view command);

/// The options of the build of a task's methods. The target counts unless the user chose one, or a fixed precision.
BuildOptions build_options_of(const BundleOptions& options, std::optional<double> target_db = std::nullopt,
                              const Path& recipe = {});

/// Gives a build an encoder's and a decoder's samples, and their settings. Messages call the encoder's samples `noun`.
void add_encoder_and_decoder(const tasks::EncoderDecoderSamples& samples, const std::string& noun, BuildOptions& build);

/// Compares the quantized methods in `folder` with the float model on whole answers, and adds that to the report.
void check_whole_answers(drivers::EncoderDecoder& floats, const std::vector<tasks::WholeAnswer>& answers,
                         bool is_strict, const Path& folder, analysis::Report& report);

/// Fails on options that make no sense, before a task downloads its checkpoint.
void check_bundle_options(const BuildOptions& options, std::string_view description);

/// Returns what a bundle records of its checkpoint, without any absolute path. `model` is what the user named.
Json record_checkpoint(const std::string& model, const Path& checkpoint_folder, const std::string& hash,
                       const Path& bundle_folder);

/// A model that the user named to run, which is a bundle unless it is to run in floats.
class NamedModel {
 public:
  /// Fails if the options contradict each other, or if a bundle is needed and is not named.
  NamedModel(const TaskModel& options, std::string_view description);

  bool is_bundle() const;

  /// Opens the named checkpoint; for a bundle, the `given` checkpoint, or else the recorded one. It must be the one
  /// that the bundle was built from.
  template <class Checkpoint>
  Checkpoint float_model(Checkpoint (*open)(const std::string&), const std::string& given = {}) const {
    if (!is_bundle()) return open(name_);
    const std::string name = given.empty() ? recorded_checkpoint() : given;
    Checkpoint checkpoint = open(name);
    require_same_checkpoint(name, checkpoint.hash);
    return checkpoint;
  }

 private:
  std::string recorded_checkpoint() const;
  void require_same_checkpoint(const std::string& name, const std::string& hash) const;

  std::string name_;
  Path description_;
};

/// A bundle's quantized encoder and decoder, on the host engine.
drivers::EncoderDecoder open_quantized_methods(const Path& bundle);

/// The quantized .pt2 of one of a bundle's methods, which the host engine runs.
Path quantized_method(const Path& bundle, const std::string& method);

}  // namespace hexcast::api
