#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/analysis/profile.h"
#include "hexcast/analysis/report.h"
#include "hexcast/base/error.h"
#include "hexcast/base/file.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/tensor.h"
#include "hexcast/device/options.h"
#include "hexcast/formats/samples/preprocessing.h"
#include "hexcast/ir/note.h"

// The public library: one function for each command. They throw Error for bad input or a failed step, and print
// nothing; a Listener (base/progress.h) hears their progress and warnings. A model that was written but not shown to
// be right is no Error: ask `has_passed` of the verdict in the result's report.

namespace hexcast {

/// A chip by its name, or an unlisted one by its numbers.
struct ChipChoice {
  std::string name = {};
  uint32_t soc_id = 0;
  uint32_t htp_arch = 0;
  uint32_t vtcm_mb = 0;

  bool is_given() const { return !name.empty() || soc_id != 0 || htp_arch != 0 || vtcm_mb != 0; }
};

struct QnnOptions {
  /// Qualcomm's libraries. If empty: QNN_SDK_ROOT, else the wheel onnxruntime-qnn.
  Path libraries = {};
  /// The limit for one compile or one emulated sample.
  double timeout_seconds = 1800;
  bool verbose = false;
};

/// By input name: the shape to fix a dynamic input at. Others keep that of the archive's sample inputs.
using InputShapes = std::map<std::string, Shape>;

/// A score for the outputs of one sample, which is numbered as in its list. Higher is better.
using Metric = std::function<double(size_t sample, const Tensors& outputs)>;

/// What the measured samples are judged against, and how they are scored beside the SQNR.
struct Scoring {
  /// A text file with each sample's class, for top-1.
  Path labels = {};
  Metric metric = nullptr;
  /// The right answers for the measured list, as output_<sample>_<index>.pt or .npy.
  Path expected = {};
  /// Or the user's own model, from one sample's inputs to its outputs. Without either, the graph as imported is the
  /// reference.
  std::function<Tensors(const Tensors& inputs)> reference = nullptr;
};

/// What the scheme "auto" must reach. If nothing is set, that is 30 dB.
struct AccuracyTarget {
  std::optional<double> sqnr_db = std::nullopt;
  /// How far below the float model's the top-1 may lie, in points; or else the mean of the caller's metric.
  std::optional<double> top1_drop = std::nullopt;
  std::optional<double> metric_drop = std::nullopt;

  bool is_given() const { return sqnr_db || top1_drop || metric_drop; }
};

/// What is set here overrides the recipe.
struct QuantizeSettings {
  /// A scheme, or "auto". If empty: "auto" with a target; else the recipe's; else "auto" for `build`, and "8a8w".
  std::string scheme = {};
  /// If empty, MinMaxObserver; or what `refine` chooses.
  std::string observer = {};
  bool per_channel = true;
  bool per_channel_embedding = false;
  bool symmetric_activations = false;
  /// The least scale.
  double epsilon = 0;
  /// More passes over the samples, for less error. If empty, it is on for "auto" and for weights under 8 bits.
  std::optional<bool> refine = std::nullopt;
  Path recipe = {};
  AccuracyTarget target = {};
  /// Takes from the cache what an earlier run learned from the same model and samples.
  bool use_cache = true;
};

struct QuantizeOptions {
  Path model;
  /// An input list, or a folder of photos.
  Path input_list;
  Path output_folder = "output_quantized";
  QuantizeSettings settings = {};
  /// Without one, the result suits HTP v73 and later.
  ChipChoice chip = {};
  InputShapes shapes = {};
  /// The samples to judge on. If empty, "auto" keeps every fourth of `input_list` out of calibration for that.
  Path eval_list = {};
  Preprocessing preprocessing = {};
  Scoring scoring = {};
};

/// What the scheme "auto" found.
struct SearchResult {
  /// It gives the same model again.
  Path recipe;
  AccuracyTarget target;
  /// Whether the verdict is a pass.
  bool is_met = false;
  /// On the host engine. The drop is in the target's unit.
  size_t sample_count = 0;
  double sqnr_db = 0;
  double drop = 0;
  /// How many layers have each scheme, and how many conversions lie between unlike ones.
  std::map<std::string, size_t> layers = {};
  size_t conversion_count = 0;
  /// If the target is out of reach: the layers in the way, the worst first.
  std::vector<analysis::Layer> obstacles = {};
};

struct QuantizeResult {
  Path quantized;
  uint64_t size = 0;
  std::string scheme;
  size_t sample_count = 0;
  std::optional<SearchResult> search = std::nullopt;
  /// Empty unless there was a search or a repair.
  Path recipe = {};
  /// With the verdict. In a BuildResult it is empty, as that has one report for all.
  std::optional<analysis::Report> report = std::nullopt;
};

QuantizeResult quantize(const QuantizeOptions& options);

struct CompileSettings {
  bool allow_fallback = true;
  /// Leaves the memory of inputs and outputs to the app, which can then share it with the NPU.
  bool shared_buffer = false;
  /// Picture inputs become uint8 pixels, which the .pte normalizes by the preprocessing's mean and deviation.
  bool input_uint8 = false;
  /// Picture inputs become [batch, height, width, channels].
  bool input_channels_last = false;
  /// Takes from the cache what an earlier run compiled.
  bool use_cache = true;
  /// Compiles the model in several forms, and keeps the one that the compiler estimates to be cheapest.
  bool tune = false;
};

struct CompileOptions {
  /// A quantized .pt2, a float one for fp16, or a QNN context binary.
  Path model;
  Path output_folder = "output_pte";
  ChipChoice chip = {};
  CompileSettings settings = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
  Preprocessing preprocessing = {};
  /// With 0, the compiled model is not checked.
  std::optional<size_t> emulated_samples = std::nullopt;
  /// It takes the emulator's place.
  DeviceOptions device = {};
};

/// The compiler's figures for one inference. Nothing ran.
struct CostEstimate {
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  std::optional<uint64_t> microseconds = std::nullopt;
};

/// One form of the model that tuning compiled.
struct TuningTrial {
  std::string form;
  /// Empty if the compiler failed on it.
  std::optional<CostEstimate> estimate;
  bool is_kept = false;
};

struct CompileResult {
  Path pte;
  Path svg;
  uint64_t size = 0;
  std::string chip;
  /// The oldest QNN runtime that loads the file; empty if it has no delegate.
  std::string oldest_runtime;
  size_t node_count = 0;
  size_t delegate_count = 0;
  /// Buffers that change between calls.
  size_t buffer_count = 0;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  std::optional<CostEstimate> estimate;
  std::vector<TuningTrial> trials = {};
  /// As in QuantizeResult.
  std::optional<analysis::Report> report = std::nullopt;
};

CompileResult compile(const CompileOptions& options);

struct ExecuteOptions {
  /// A .pt2 runs on the host engine. A .pte, or a language model's bundle, runs on the device, or else on the emulator.
  Path model;
  /// A profile can do without, and then runs on zeros.
  Path input_list;
  Path output_folder = "output_data";
  QnnOptions qnn = {};
  Preprocessing preprocessing = {};
  DeviceOptions device = {};
  /// Calls for each sample: untimed, and then timed. The latter are 1 by default, or enough for a profile.
  int64_t warm_up = 0;
  std::optional<int64_t> iterations = std::nullopt;
  bool profile = false;
  /// If empty, `forward`; a profile on zeros of a file without that takes each method.
  std::string method = {};
  /// If it is given, the .pte must have been compiled for this chip.
  std::string chip = {};
};

struct ProfileResult {
  std::string method;
  analysis::Profile table;
  Path etdump;
  Path etrecord;
  Path csv;
  Path trace;
};

struct ExecuteResult {
  std::string ran_on;
  size_t sample_count = 0;
  /// output_<sample>_<index>.pt. The new values of inputs that the model changes follow its own outputs.
  std::vector<Path> files;
  /// Then the times are no guide to a device.
  bool is_emulated = false;
  /// Of one call, in milliseconds, by method. With a count of 0, the runner told only the mean.
  std::map<std::string, analysis::Spread> latencies = {};
  std::vector<ProfileResult> profiles = {};
};

ExecuteResult execute(const ExecuteOptions& options);

/// Any two or three forms of one model.
struct CompareOptions {
  Path float_model;
  Path quantized;
  Path compiled;
  Path input_list;
  Path output_folder = "output_compare";
  /// The emulator is slow, so it may see only the first samples.
  std::optional<size_t> emulated_samples = std::nullopt;
  QnnOptions qnn = {};
  bool per_layer = false;
  Preprocessing preprocessing = {};
  Scoring scoring = {};
  /// It takes the emulator's place, for all samples. Only `per_layer` still uses the emulator.
  DeviceOptions device = {};
};

struct CompareResult {
  analysis::Report report;
  Path html;
  Path json;
  /// Whether a verdict that is no pass counts as a failure of `compare`. It does if there were expected outputs.
  bool is_binding = false;
};

CompareResult compare(const CompareOptions& options);

struct InspectOptions {
  /// A .pt2, a .pte, a QNN context binary or an ETDump.
  Path file;
  /// With a chip, the nodes of a .pt2 are checked against it.
  ChipChoice chip = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
  /// For an ETDump's op types and modules. If empty, the etrecord.bin beside it, if there is one.
  Path etrecord = {};
};

struct TensorInfo {
  std::string name;
  std::string dtype;
  Shape shape;
  /// Which axes are dynamic, or how the tensor is quantized.
  std::string note;
};

struct InspectResult {
  std::string kind;
  uint64_t size = 0;
  std::string chip;
  std::string oldest_runtime;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// How often each operator occurs.
  std::map<std::string, size_t> operators;
  /// For a .pt2: how many elements its weights have, by type.
  std::map<std::string, uint64_t> weights;
  NodeNotes on_cpu;
  NodeNotes in_fp16;
  NodeNotes refused;
  std::optional<analysis::Profile> profile = std::nullopt;
};

InspectResult inspect(const InspectOptions& options);

struct BuildOptions {
  Path model;
  Path input_list;
  /// The samples to measure on. If empty: those of `input_list` that calibration left out, or else all of them.
  Path eval_list = {};
  Path output_folder = "output_build";
  ChipChoice chip = {};
  QuantizeSettings quantization = {};
  CompileSettings compilation = {};
  /// If empty: all samples if the emulator is quick on them, and else the most extreme ones.
  std::optional<size_t> emulated_samples = std::nullopt;
  InputShapes shapes = {};
  QnnOptions qnn = {};
  bool per_layer = false;
  Preprocessing preprocessing = {};
  Scoring scoring = {};
  /// As in CompareOptions.
  DeviceOptions device = {};
};

struct BuildResult {
  /// Empty for fp16.
  std::optional<QuantizeResult> quantized;
  CompileResult compiled;
  /// Its report has the verdict.
  std::optional<CompareResult> compared;
  /// Then the figures flatter the model.
  bool is_measured_on_calibration = false;
  /// Empty unless there was a search or a repair.
  Path recipe = {};
};

BuildResult build(const BuildOptions& options);

struct DoctorOptions {
  /// A .pte or a bundle, if one is to be checked.
  Path model = {};
  DeviceOptions device = {};
  QnnOptions qnn = {};
};

struct DoctorResult {
  /// In the order in which they must be fixed.
  std::vector<Finding> findings;

  bool has_problem() const;
};

/// What stands in the way of a run is a finding, and no exception.
DoctorResult doctor(const DoctorOptions& options);

/// Such as "2.51.0".
std::string qnn_version(const QnnOptions& options = {});

/// A Markdown table of the ATen operators that import knows.
std::string operator_table();

}  // namespace hexcast
