#include "hexcast/api/vision_build.h"

#include "hexcast/api/llm_plan.h"
#include "hexcast/api/method_build.h"
#include "hexcast/api/photos.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/aten/import.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/generate/compiled_decoder.h"
#include "hexcast/tasks/vision/image_answers.h"
#include "hexcast/tasks/vision/own_images.h"
#include "hexcast/tasks/vision/vision_graph.h"

namespace hexcast::api {
namespace {

constexpr const char* kVisionStem = "vision_encoder";
constexpr const char* kReportPrefix = "vision_encoder_";

/// An image has about a thousand patches, so a few tell much, and each takes seconds.
constexpr size_t kImageCount = 12;
constexpr size_t kHoldOutPeriod = 4;

SampleSource samples_of(const std::string& name, const std::vector<generate::Image>& images) {
  std::vector<SampleItem> samples;
  for (const generate::Image& image : images) samples.push_back(tasks::sample_of({image.pixel_values}));
  return {name, std::move(samples)};
}

}  // namespace

OutputFolder::Results vision_encoder_files() {
  const FileNames names{Path(kVisionStem)};
  const FileNames compiled(names.quantized());
  return {{names.recipe({}, {}), compiled.svg(), kReportPrefix + kReportNames[0], kReportPrefix + kReportNames[1]},
          [compiled](const std::string& name) { return compiled.is_of_fault(name); }};
}

ir::Graph read_quantized_vision_encoder(const Path& bundle) {
  return aten::import_program(formats::read_pt2(quantized_method(bundle, kVisionStem))).graph;
}

VisionBuild::VisionBuild(const LlmBuildOptions& options, const llm::Config& config, const generate::Language& language,
                         OutputFolder& folder)
    : options_(options), config_(config), language_(language), folder_(folder) {
  const std::vector<Path> photos = photos_of(options.calibration_images);
  folder.protect(photos);
  const generate::ImageSettings& settings = language.images.value();
  std::set<std::string> seen;
  for (const size_t number : tasks::evenly_spaced(photos.empty() ? kImageCount : photos.size(), kImageCount)) {
    const Tensor pixels = photos.empty() ? tasks::own_image(number, settings.tile_size) : read_photo(photos[number]);
    const generate::Image image = settings.prepare(pixels, std::ssize(seen));
    if (!seen.insert(Digest().add(image.pixel_values.bytes()).text()).second) continue;
    (seen.size() % kHoldOutPeriod == 0 ? held_out_ : calibration_).push_back(image);
  }
  if (held_out_.empty()) fail("calibration needs {} different images or more, but got {}", kHoldOutPeriod, seen.size());
  // This fails before the slow work if an image does not fit the context.
  calibration_prompts();
}

std::vector<generate::Tokens> VisionBuild::calibration_prompts() const {
  std::vector<generate::Tokens> prompts;
  for (size_t i = 0; i < 2 * calibration_.size(); ++i) {
    const generate::Image& image = calibration_[i % calibration_.size()];
    prompts.push_back(tasks::prompt_about(image, tasks::own_question(i), language_, config_.context).tokens);
  }
  return prompts;
}

BuildResult VisionBuild::build_encoder(const llm::Checkpoint& checkpoint, const Digest& model) {
  BuildOptions build = build_options_of({options_.output_folder, options_.chip, "16a8w", std::nullopt,
                                         options_.use_cache, options_.emulated_samples.value_or(1), options_.qnn});
  build.model = InputFile("the vision encoder", Bytes::copy_of(model.text()));
  build.input_list = samples_of("the calibration images", calibration_);
  build.eval_list = samples_of("the held-out images", held_out_);
  build.compilation.performance_mode = options_.performance_mode;

  MethodBuild method(build, ir::kForward, FileNames(Path(kVisionStem)));
  {
    const ir::Graph graph = tasks::vision_encoder(checkpoint, config_.width, can_rotate(config_));
    method.open(folder_, nullptr, &graph);
  }
  method.run(nullptr);
  const CompileResult file = {
      .pte = folder_.path(generate::kVisionEncoderFile),
      .size = save_program(method.compiled().program, method.provenance(), generate::kVisionEncoderFile,
                           {method.compiled_from().file()}, folder_),
      .chip = method.compiler_options().chip.describe()};
  BuildResult result = method.finish(file, kReportPrefix, {});
  result.method = kVisionStem;
  findings_.verdict = result.compared->report.verdict;
  for (std::string& problem : findings_.verdict->problems) problem.insert(0, "in the vision encoder, ");

  const auto encoder = tasks::encoder_on_host(read_quantized_vision_encoder(folder_.staging()));
  encoder->show(calibration_);
  for (const auto& [first_token, rows] : encoder->all()) embeddings_->add(first_token, rows);
  return result;
}

void VisionBuild::check_answers(const llm::Checkpoint& checkpoint, const llm::GraphMaker& quantized) {
  tasks::ImageAnswers answers(config_, float_graphs(config_, float_weights(checkpoint, config_, false)),
                              tasks::vision_encoder(checkpoint, config_.width, false), quantized,
                              read_quantized_vision_encoder(folder_.staging()));
  constexpr int64_t kMostTokens = 48;
  answers.ask_about(held_out_.size(), [&](size_t i) { return held_out_[i]; }, language_, kMostTokens);
  answers.report("held-out image", findings_);
  answers.predictions().judge(has_default_precision(options_), *findings_.verdict);
}

void VisionBuild::complete(analysis::Report& report) const {
  const analysis::Verdict& own = *findings_.verdict;
  analysis::Verdict& verdict = *report.verdict;
  verdict.requirement += format("; and in the vision encoder, {}", own.requirement);
  verdict.size += own.size;
  std::ranges::copy(own.problems, std::back_inserter(verdict.problems));
  std::ranges::copy(own.faults, std::back_inserter(verdict.faults));
  std::ranges::copy(own.on_cpu, std::back_inserter(verdict.on_cpu));
  if (options_.calibration_images.empty())
    verdict.not_checked.push_back(format("real photos; `llm eval` measures those with {}", spelled("image")));
  std::ranges::copy(findings_.figures, std::back_inserter(report.figures));
  std::ranges::copy(findings_.notes, std::back_inserter(report.notes));
}

}  // namespace hexcast::api
