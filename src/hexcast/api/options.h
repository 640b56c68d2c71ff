#pragma once

#include <functional>

#include "hexcast/base/options.h"
#include "hexcast/compiler/settings.h"
#include "hexcast/device/options.h"
#include "hexcast/formats/samples/preprocessing.h"
#include "hexcast/quant/settings.h"

// The options of each command. The help in `declare` tells what a field means.

namespace hexcast {

inline void declare_output_folder(Path& folder, OptionList& options) {
  options.add(&folder, "o output_folder", "Where to write");
}

inline Option& declare_samples(SampleSource& samples, OptionList& options) {
  return options.add(&samples, "i input_list",
                     "A text file with the input files of one sample on each line, or a folder of photos");
}

inline void declare_eval_list(SampleSource& samples, OptionList& options) {
  options.add(&samples, "eval_list", "The samples to measure accuracy on").defaults_to("some of the input list");
}

inline void declare_shapes(InputShapes& shapes, OptionList& options) {
  options.add(&shapes, "shape", "Fix a dynamic input, as in x=1x3x224x224, or an ONNX dimension, as in length=128");
}

inline void declare_method(std::string& method, OptionList& options) {
  options.add(&method, "method", "The .pte's method").defaults_to("the one whose inputs have the samples' shapes");
}

/// A chip by its name, or an unlisted one by its numbers.
struct ChipChoice {
  std::string name = {};
  uint32_t soc_id = 0;
  uint32_t htp_arch = 0;
  uint32_t vtcm_mb = 0;

  bool is_given() const { return !name.empty() || soc_id != 0 || htp_arch != 0 || vtcm_mb != 0; }

  void declare(OptionList& options) {
    options.add(&name, "m soc soc_model", "The chip, such as SM8750");
    options.add(&soc_id, "soc_id", "An unlisted chip's number in QNN");
    options.add(&htp_arch, "htp_arch", "An unlisted chip's NPU version, such as 79");
    options.add(&vtcm_mb, "vtcm_mb", "The NPU's fast memory, in MB");
  }
};

struct QnnOptions {
  Path libraries = {};
  double timeout_seconds = 1800;
  bool verbose = false;

  void declare(OptionList& options) {
    options.add(&libraries, "qnn", "Qualcomm's libraries").defaults_to("QNN_SDK_ROOT, else the wheel onnxruntime-qnn");
    options.add(&timeout_seconds, "timeout", "Seconds for one compile or emulated sample").positive();
    options.add(&verbose, "verbose", "Show what Qualcomm's libraries print");
  }
};

/// A score for the outputs of one sample, which is numbered as in its list. Higher is better.
using Metric = std::function<double(size_t sample, const Tensors& outputs)>;

/// What the measured samples are judged against, and how they are scored beside the SQNR.
struct Scoring {
  LabelSource labels = {};
  Metric metric = nullptr;
  Path expected = {};
  /// The user's own model, from one sample's inputs to its outputs. Without this or `expected`, the graph as imported
  /// is the reference.
  std::function<Tensors(const Tensors& inputs)> reference = nullptr;
  std::string detector = {};
  Path annotations = {};
  std::string class_numbers = {};

  bool names_detector() const { return !detector.empty() || !annotations.empty() || !class_numbers.empty(); }

  void declare(OptionList& options) {
    options.add(&labels, "labels", "The class of each measured sample, one on each line, for top-1");
    options.add(&expected, "expected", "The framework's outputs, as output_<sample>_<index>.pt or .npy");
    options
        .add(&detector, "detector",
             "Measure mAP, with this head: auto, detr, detr_sigmoid, yolov5, yolov8, rows or boxes")
        .one_of({"auto", "detr", "detr_sigmoid", "yolov5", "yolov8", "rows", "boxes"});
    options.add(&annotations, "annotations",
                "The measured photos' objects, for mAP: a COCO file, or a folder of YOLO's");
    options
        .add(&class_numbers, "class_numbers",
             "Whether a detector's classes are the ids or the positions of COCO's categories")
        .one_of({"ids", "positions"});
  }
};

struct QuantizeOptions {
  InputFile model;
  SampleSource input_list;
  Path output_folder = "output_quantized";
  QuantizeSettings settings = {};
  /// Without a chip, the result suits HTP v73 and later.
  ChipChoice chip = {};
  InputShapes shapes = {};
  SampleSource eval_list = {};
  Preprocessing preprocessing = {};
  Scoring scoring = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "The float model (.pt2 or .onnx)").required();
    declare_samples(input_list, options).required();
    declare_eval_list(eval_list, options);
    declare_output_folder(output_folder, options);
    chip.declare(options);
    settings.declare(options);
    options.find("config")->defaults_to("8a8w");
    scoring.declare(options);
    declare_shapes(shapes, options);
    preprocessing.declare(options);
  }
};

struct CompileOptions {
  InputFile model;
  Path output_folder = "output_pte";
  ChipChoice chip = {};
  CompileSettings settings = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
  Preprocessing preprocessing = {};
  std::optional<size_t> emulated_samples = std::nullopt;
  /// A device takes the emulator's place.
  DeviceOptions device = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "A quantized or float .pt2 or .onnx, or a QNN context binary (.bin)").required();
    declare_output_folder(output_folder, options);
    chip.declare(options);
    settings.declare(options);
    declare_shapes(shapes, options);
    options.add(&emulated_samples, "emulate", "0 skips the check on the emulator").defaults_to("1");
    qnn.declare(options);
    preprocessing.declare_normalization(options);
    device.declare(options);
  }
};

struct ExecuteOptions {
  /// A .pt2 runs on the host engine. A .pte, or a language model's bundle, runs on the device, or else on the emulator.
  InputFile model;
  SampleSource input_list;
  Path output_folder = "output_data";
  QnnOptions qnn = {};
  Preprocessing preprocessing = {};
  DeviceOptions device = {};
  int64_t warm_up = 0;
  std::optional<int64_t> iterations = std::nullopt;
  bool profile = false;
  std::string method = {};
  std::string chip = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "The model (.pt2, .onnx or .pte), or a language model's bundle").required();
    declare_samples(input_list, options);
    declare_output_folder(output_folder, options);
    options.add(&warm_up, "warm_up", "Untimed calls for each sample").defaults_to("0");
    options.add(&iterations, "iterations iteration", "Timed calls for each sample")
        .defaults_to("1, or enough for a profile");
    options.add(&profile, "profile", "Time each operator; without samples, on zeros");
    declare_method(method, options);
    options.add(&chip, "m soc soc_model", "Fail unless the .pte was compiled for this chip");
    qnn.declare(options);
    preprocessing.declare(options);
    device.declare(options);
  }
};

/// Any two or three forms of one model.
struct CompareOptions {
  InputFile float_model;
  InputFile quantized;
  InputFile compiled;
  SampleSource input_list;
  Path output_folder = "output_compare";
  std::optional<size_t> emulated_samples = std::nullopt;
  QnnOptions qnn = {};
  bool per_layer = false;
  Preprocessing preprocessing = {};
  Scoring scoring = {};
  /// A device takes the emulator's place, for all samples. Only `per_layer` still uses the emulator.
  DeviceOptions device = {};
  std::string method = {};

  void declare(OptionList& options) {
    declare_samples(input_list, options).required();
    options.add(&float_model, "float", "The float model (.pt2 or .onnx)");
    options.add(&quantized, "quantized", "The quantized model (.pt2 or .onnx)");
    options.add(&compiled, "compiled", "The compiled model (.pte or _qnn.onnx)");
    declare_method(method, options);
    declare_output_folder(output_folder, options);
    options.add(&emulated_samples, "emulate", "How many samples the slow emulator runs").defaults_to("all").within(1);
    options.add(&per_layer, "per_layer", "Measure each layer, and rank those to blame");
    scoring.declare(options);
    qnn.declare(options);
    preprocessing.declare(options);
    device.declare(options);
  }
};

struct InspectOptions {
  InputFile file;
  /// With a chip, the nodes of a .pt2 are checked against it.
  ChipChoice chip = {};
  InputShapes shapes = {};
  QnnOptions qnn = {};
  Path etrecord = {};
  std::string method = {};

  void declare(OptionList& options) {
    options.add(&file, "a artifact", "A .pt2, an .onnx, a .pte, a QNN context binary (.bin) or a profile (.etdp)")
        .required();
    options.add(&method, "method", "The .pte's method to describe").defaults_to("the first, with a list of all");
    options.add(&etrecord, "etrecord", "A profile's op types and modules").defaults_to("etrecord.bin beside it");
    chip.declare(options);
    declare_shapes(shapes, options);
    qnn.declare(options);
  }
};

/// What one of several methods has for itself. For a field that is empty, it takes that of the BuildOptions.
struct MethodOptions {
  std::string name;
  InputFile model = {};
  SampleSource input_list = {};
  SampleSource eval_list = {};
  /// Without shapes, a dynamic model gets those of the method's first sample.
  InputShapes shapes = {};
  Path recipe = {};
  Scoring scoring = {};

  void declare(OptionList& options) {
    options.add(&model, "artifact", "");
    declare_samples(input_list, options);
    declare_eval_list(eval_list, options);
    declare_shapes(shapes, options);
    options.add(&recipe, "recipe", "");
    scoring.declare(options);
  }
};

struct BuildOptions {
  InputFile model;
  SampleSource input_list;
  SampleSource eval_list = {};
  Path output_folder = "output_build";
  ChipChoice chip = {};
  QuantizeSettings quantization = {};
  CompileSettings compilation = {};
  std::optional<size_t> emulated_samples = std::nullopt;
  InputShapes shapes = {};
  QnnOptions qnn = {};
  bool per_layer = false;
  Preprocessing preprocessing = {};
  Scoring scoring = {};
  /// A device takes the emulator's place, as in CompareOptions.
  DeviceOptions device = {};
  /// If there are any, the .pte has these methods in place of `forward`.
  std::vector<MethodOptions> methods = {};
  bool share_weights = true;
  bool frontier = false;

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "The float model (.pt2 or .onnx); for several methods, NAME=M.pt2 for each")
        .required();
    declare_samples(input_list, options).required();
    declare_eval_list(eval_list, options);
    declare_output_folder(output_folder, options);
    chip.declare(options);
    quantization.declare(options);
    options.find("config")->defaults_to("auto");
    options
        .add(&quantization.target.latency_ms, "target_latency",
             "Take the most accurate model whose predicted latency is at most so many ms")
        .positive();
    options.add(&frontier, "frontier", "Also write a few models from the fastest to the most accurate, and a plot");
    scoring.declare(options);
    options.add(&per_layer, "per_layer", "Measure each layer, and rank those to blame");
    compilation.declare(options);
    options
        .add(&share_weights, "no_weight_sharing",
             "Each method gets its own weights, so that the emulator loads the file")
        .inverted();
    options.add(&emulated_samples, "emulate", "How many samples the emulator checks")
        .defaults_to("all if quick, else the most extreme");
    declare_shapes(shapes, options);
    qnn.declare(options);
    preprocessing.declare(options);
    device.declare(options);
  }
};

struct CutOptions {
  InputFile model;
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  Path output_folder = "output_cut";
  InputShapes shapes = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "The ONNX model").required();
    options.add(&inputs, "inputs", "The tensors that become inputs, beside those of the model's own that are needed");
    options.add(&outputs, "outputs", "The tensors that become the outputs").defaults_to("the model's own");
    declare_output_folder(output_folder, options);
    declare_shapes(shapes, options);
  }
};

struct DoctorOptions {
  Path model = {};
  DeviceOptions device = {};
  QnnOptions qnn = {};

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "A .pte, a _qnn.onnx, or a language model's bundle");
    qnn.declare(options);
    device.declare(options);
  }
};

}  // namespace hexcast
