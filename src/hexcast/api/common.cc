#include "hexcast/api/common.h"

#include "hexcast/aten/operators.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/onnx/operators.h"
#include "hexcast/passes/passes.h"
#include "hexcast/quant/quantize.h"

namespace hexcast {
namespace api {

qnn::Chip resolve(const ChipChoice& choice) {
  if (!choice.name.empty()) {
    if (choice.soc_id != 0 || choice.htp_arch != 0)
      throw UsageError(format("name a chip with {}, or with {} and {}, not both", spelled("soc"), spelled("soc_id"),
                              spelled("htp_arch")));
    qnn::Chip chip = qnn::find_chip(choice.name);
    if (choice.vtcm_mb > chip.vtcm_mb)
      fail("{} has {} MB of VTCM, so {} cannot be {}", chip.name, chip.vtcm_mb, spelled("vtcm_mb"), choice.vtcm_mb);
    if (choice.vtcm_mb != 0) chip.vtcm_mb = choice.vtcm_mb;
    return chip;
  }
  if (choice.soc_id == 0 || choice.htp_arch == 0 || choice.vtcm_mb == 0) {
    throw UsageError(format("name the chip, as in {}; or describe it with all of {}, {} and {}",
                            spelled("soc", "SM8750"), spelled("soc_id"), spelled("htp_arch"), spelled("vtcm_mb")));
  }
  return qnn::make_chip(choice.soc_id, choice.htp_arch, choice.vtcm_mb);
}

qnn::Settings resolve(const QnnOptions& options) {
  return {options.libraries, options.timeout_seconds, options.verbose};
}

Cache cache_if(bool is_wanted) { return is_wanted ? Cache::of_user() : Cache(); }

CostEstimate estimate_of(const qnn::Costs& costs) {
  return {costs.read_bytes, costs.written_bytes, costs.microseconds};
}

std::vector<Path> files_of(const InputFile& model) {
  std::vector<Path> files = model.empty() || model.content ? std::vector<Path>() : onnx::external_files(model);
  files.push_back(model.file());
  return files;
}

std::vector<TensorInfo> infos_of(const std::vector<onnx::ValueInfo>& values) {
  std::vector<TensorInfo> infos;
  for (const onnx::ValueInfo& value : values) {
    infos.push_back({value.name, name_of(value.type), value.shape.value_or(Shape()),
                     onnx::is_fixed(value) ? "" : "dynamic: " + describe_shape(value)});
  }
  return infos;
}

InputShapes with_sample_shapes(const InputFile& model, InputShapes shapes, const SampleSource& samples,
                               const Preprocessing& steps) {
  const sessions::ModelFile file(model);
  const std::vector<formats::InputSpec> inputs = with_context(model.string(), [&] { return file.inputs(shapes); });
  const auto is_dynamic = [](const formats::InputSpec& input) {
    return input.has_any_rank || !input.dynamic_axes.empty();
  };
  if (std::ranges::none_of(inputs, is_dynamic)) return shapes;
  const Tensors sample = formats::InputList(samples, inputs, steps).read(0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_dynamic(inputs[i])) shapes[inputs[i].name] = sample[i].shape();
  }
  return shapes;
}

InputShapes onnx_shapes_from_samples(const InputFile& model, const InputShapes& shapes, const SampleSource& samples,
                                     const Preprocessing& steps) {
  if (!onnx::is_onnx(model)) return shapes;
  InputShapes all = with_sample_shapes(model, shapes, samples, steps);
  for (const auto& [name, shape] : all) {
    if (shapes.contains(name)) continue;
    warn(format(
        "the NPU needs fixed shapes, so the dynamic input {} is fixed at {}, from the first sample; {} chooses another",
        name, to_string(shape), spelled("shape")));
  }
  return all;
}

namespace {

bool has_quantized_activations(const ir::Graph& graph) {
  // hexcast marks the nodes that it left in floats.
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    return node.as<ir::Requantize>() != nullptr || node.placement != ir::Unit::Any;
  });
}

pipeline::Model load_legalized(const InputFile& file, const InputShapes& shapes, bool is_for_calibration) {
  std::optional<sessions::ModelFile> source(file);
  return with_context(file.string(), [&] {
    aten::Model model = source->import(source->with_default_shapes(shapes));
    if (source->onnx() != nullptr && quantizes_dynamically(*source->onnx())) {
      warn(format("the model quantizes activations dynamically, which the NPU cannot, so {}",
                  is_for_calibration ? "they are calibrated anew on the samples" : "they stay in fp16"));
    }
    for (const size_t position : model.signature.changed_inputs) {
      warn(format(
          "the model changes its input {} in place; a .pte returns the new value as an extra first output instead",
          model.graph.values[model.graph.inputs[position]].name));
    }
    source.reset();
    std::vector<passes::Pass> passes = pipeline::usual_passes();
    if (is_for_calibration && model.graph.is_quantized() && !has_quantized_activations(model.graph))
      passes.insert(passes.begin(), {"without_weight_encodings", passes::without_weight_encodings});
    return pipeline::rewrite_model(std::move(model), std::move(passes));
  });
}

}  // namespace

pipeline::Model load_for_npu(const InputFile& file, const InputShapes& shapes) {
  return load_legalized(file, shapes, false);
}

pipeline::Model load_for_calibration(const InputFile& file, const InputShapes& shapes) {
  return load_legalized(file, shapes, true);
}

std::map<int, size_t> count_layers_by_bits(const ir::Graph& graph) {
  std::map<int, size_t> counts;
  for (const ir::Node& node : graph.nodes) {
    if (!weight_channel_axis(graph, node)) continue;
    const std::optional<ir::Encoding>& encoding = graph.type(node.inputs[1]).encoding;
    const int float_bits = node.placement == ir::Unit::Cpu ? 32 : 16;
    ++counts[!encoding ? float_bits : (encoding->grid.has_blocks() ? 4 : encoding->grid.bits())];
  }
  return counts;
}

std::vector<formats::InputSpec> input_specs(const ir::Graph& graph) {
  std::vector<formats::InputSpec> specs;
  for (size_t i = 0; i < graph.user_input_count(); ++i) {
    const ir::Value& value = graph.values[graph.inputs[i]];
    specs.push_back({value.name, value.type.dtype, value.type.shape});
  }
  return specs;
}

compiler::Coverage check_for_chip(const ir::Graph& graph, const compiler::Options& target) {
  if (target.chip.has_fp16 || graph.is_quantized()) return compiler::check(graph, target);
  return compiler::check(quant::quantize(graph, {}, {.has_16x16 = target.chip.has_16x16(), .has_fp16 = false}), target);
}

}  // namespace api

std::string qnn_version(const QnnOptions& options) { return qnn::host_release(api::resolve(options)); }

std::string operator_table() {
  const auto table_of = [](std::string_view heading, const auto& families) {
    std::string table = format("| Family | {} |\n|---|---|\n", heading);
    for (const auto& family : families) {
      std::vector<std::string> names;
      for (const auto& each : family.operators) {
        for (const std::string& name : split(each.names, ' ')) names.push_back(format("`{}`", name));
      }
      std::ranges::sort(names);
      table += format("| {} | {} |\n", family.title, join(names, " "));
    }
    return table;
  };
  return table_of("Operators", aten::operator_families()) + "\n" + table_of("ONNX op types", onnx::operator_families());
}

}  // namespace hexcast
