#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hexcast/analysis/report.h"
#include "hexcast/base/error.h"
#include "hexcast/base/file.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/shape.h"
#include "hexcast/ir/note.h"

// The public library: one function for each command. They throw Error for bad input or a failed step, and print
// nothing; a Listener (base/progress.h) hears their progress and warnings.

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

struct QuantizeSettings {
  std::string scheme = "8a8w";
  std::string observer = "MinMaxObserver";
  bool per_channel = true;
  bool per_channel_embedding = false;
  bool symmetric_activations = false;
  /// The least scale.
  double epsilon = 0;
};

struct QuantizeOptions {
  Path model;
  Path input_list;
  Path output_folder = "output_quantized";
  QuantizeSettings settings = {};
  /// Without one, the result suits HTP v73 and later.
  ChipChoice chip = {};
  InputShapes shapes = {};
};

struct QuantizeResult {
  Path quantized;
  uint64_t size = 0;
  std::string scheme;
  size_t sample_count = 0;
};

QuantizeResult quantize(const QuantizeOptions& options);

struct CompileSettings {
  bool allow_fallback = true;
  /// Leaves the memory of inputs and outputs to the app, which can then share it with the NPU.
  bool shared_buffer = false;
};

struct CompileOptions {
  /// A quantized .pt2, a float one for fp16, or a QNN context binary.
  Path model;
  Path output_folder = "output_pte";
  ChipChoice chip = {};
  CompileSettings settings = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
};

/// The compiler's figures for one inference. Nothing ran.
struct CostEstimate {
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  std::optional<uint64_t> microseconds = std::nullopt;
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
};

CompileResult compile(const CompileOptions& options);

struct ExecuteOptions {
  /// A .pt2 runs on the host engine, a .pte on the emulator.
  Path model;
  Path input_list;
  Path output_folder = "output_data";
  QnnOptions qnn = {};
};

struct ExecuteResult {
  std::string ran_on;
  size_t sample_count = 0;
  /// output_<sample>_<index>.pt. The new values of inputs that the model changes follow its own outputs.
  std::vector<Path> files;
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
};

struct CompareResult {
  analysis::Report report;
  Path html;
  Path json;
};

CompareResult compare(const CompareOptions& options);

struct InspectOptions {
  /// A .pt2, a .pte or a QNN context binary.
  Path file;
  /// With a chip, the nodes of a .pt2 are checked against it.
  ChipChoice chip = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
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
};

InspectResult inspect(const InspectOptions& options);

struct BuildOptions {
  Path model;
  Path input_list;
  /// The samples to measure on; if empty, those of `input_list`.
  Path eval_list = {};
  Path output_folder = "output_build";
  ChipChoice chip = {};
  /// The scheme may also be "fp16".
  QuantizeSettings quantization = {};
  CompileSettings compilation = {};
  size_t emulated_samples = 2;
  InputShapes shapes = {};
  QnnOptions qnn = {};
};

struct BuildResult {
  /// Empty for fp16.
  std::optional<QuantizeResult> quantized;
  CompileResult compiled;
  /// Empty if there was nothing to compare.
  std::optional<CompareResult> compared;
};

BuildResult build(const BuildOptions& options);

/// A Markdown table of the ATen operators that import knows.
std::string operator_table();

}  // namespace hexcast
