#include "hexcast/api/cached_check.h"
#include "hexcast/api/quantize_step.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/torch/pt2.h"

namespace hexcast {
namespace {

/// Whether the file is in the form that `quantize` writes, and not one with fake quantizers.
bool is_converted(const InputFile& file) {
  if (onnx::is_onnx(file)) return false;
  return std::ranges::any_of(formats::read_pt2(file).graph.nodes, [](const torch::Node& node) {
    return node.target.starts_with("quantized_decomposed.dequ");
  });
}

}  // namespace

QuantizeResult quantize(const QuantizeOptions& given) {
  api::Plan plan = api::make_plan(given, "8a8w");
  QuantizeOptions options = given;
  options.shapes = api::onnx_shapes_from_samples(given.model, given.shapes, given.input_list, given.preprocessing);
  OutputFolder folder(options.output_folder, api::FileNames(options.model).of_quantize(options),
                      api::inputs_of(options));
  pipeline::Model model = api::load_for_calibration(options.model, options.shapes);
  const bool is_as_given = model.rewritten.graph.is_quantized();
  if (is_as_given && is_converted(options.model)) {
    fail("{}: is already quantized; pass it to `hexcast compile` or `hexcast build`, or start from the float model",
         options.model.string());
  }
  if (is_as_given) api::keep_as_given(options, plan);

  api::SampleLists lists(model.rewritten.graph, options, plan.settings().hold_out.value_or(0));
  if (is_as_given) lists.dataset.calibration.clear();
  api::require_photos_for(options.preprocessing, {&lists.input_list, &lists.measured_list});
  folder.protect(lists.files());
  api::QuantizeStep quantizer(model, options, plan, lists, folder, api::FileNames(options.model));
  const bool measures_all = plan.target || !options.eval_list.empty() || !options.scoring.labels.empty() ||
                            options.scoring.metric || options.scoring.names_detector();
  const auto make_checker = [&] {
    return api::make_checker(std::exchange(model, {}), lists, options, plan, {measures_all}, nullptr);
  };
  QuantizeResult result = quantizer.run_on_host(make_checker, api::digest_of_check(options, plan, lists));
  result.report->files = {{"float", options.model.string()}, {"quantized", result.quantized.string()}};
  result.report->input_list = api::measured_list_of(options).string();
  result.report->verdict->size = result.size;
  folder.commit();
  return result;
}

}  // namespace hexcast
