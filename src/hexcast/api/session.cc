#include "hexcast/api/session.h"

#include "hexcast/api/program_session.h"
#include "hexcast/engine/engine.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/pipeline/audit.h"

namespace hexcast::api {
namespace {

/// The IR has fixed shapes, so a model with dynamic ones is imported again whenever a sample's differ.
class HostSession : public Session {
 public:
  HostSession(const Path& path, bool is_as_imported)
      : path_(path), is_as_imported_(is_as_imported), program_(formats::read_pt2(path)) {
    aten::Shapes shapes;
    for (const aten::Input& input : with_context(path.string(), [&] { return aten::inputs_of(program_); })) {
      inputs_.push_back({input.name, *input.meta.dtype, input.meta.shape, input.meta.dynamic_axes()});
      shapes[input.name] = input.meta.shape;
    }
    if (std::ranges::all_of(inputs_, [](const auto& spec) { return spec.dynamic_axes.empty(); })) prepare(shapes);
  }

  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  std::string place() const override { return "host engine"; }
  std::vector<analysis::OutputTraits> output_traits() const override { return traits_; }
  double least_agreement_db() const override { return least_agreement_db_; }

  Tensors run(const Tensors& sample) override {
    aten::Shapes shapes;
    for (size_t i = 0; i < inputs_.size(); ++i) shapes[inputs_[i].name] = sample.at(i).shape();
    if (!engine_ || shapes != shapes_) prepare(shapes);
    return with_context(path_.string(), [&] { return engine_->run(sample); });
  }

 private:
  void prepare(const aten::Shapes& shapes) {
    with_context(path_.string(), [&] {
      ir::Graph imported = aten::import_program(program_, shapes).graph;
      if (engine_) imported.initial_state = engine_->state();
      const ir::Graph simplified = passes::simplify(imported);
      traits_ = analysis::traits_of_outputs(simplified);
      least_agreement_db_ = pipeline::least_agreement_db(imported);
      engine_.emplace(is_as_imported_ ? pipeline::plain_engine(imported)
                                      : engine::Engine(passes::lay_out(passes::hoist_slices(simplified))));
    });
    shapes_ = shapes;
  }

  Path path_;
  bool is_as_imported_;
  torch::Program program_;
  std::vector<formats::InputSpec> inputs_;
  aten::Shapes shapes_;
  std::vector<analysis::OutputTraits> traits_;
  double least_agreement_db_ = 0;
  std::optional<engine::Engine> engine_;
};

}  // namespace

const pte::Method& main_method(const pte::Program& program) {
  auto method = std::ranges::find(program.methods, "forward", &pte::Method::name);
  if (method == program.methods.end()) {
    method = std::ranges::find_if(program.methods, [](const pte::Method& each) { return !each.instructions.empty(); });
  }
  if (method == program.methods.end()) fail("has no method that computes anything");
  return *method;
}

Path model_file(const Path& path) { return llm::is_bundle(path) ? llm::read_bundle(path).pte() : path; }

bool is_program(const Path& path) { return pte::is_pte(map_file(path)) || path.extension() == ".pte"; }

std::unique_ptr<Session> open_session(const Path& path, const QnnOptions& qnn, device::Device* device) {
  if (!is_program(path)) return std::make_unique<HostSession>(path, false);
  const pte::Program program = pte::read_pte(path);
  if (device != nullptr) device->prepare_for(needs_of(path, program, qnn));
  return with_context(path.string(),
                      [&] { return std::make_unique<ProgramSession>(path, program, qnn, device, RunSettings()); });
}

std::unique_ptr<Session> open_as_imported(const Path& path) { return std::make_unique<HostSession>(path, true); }

std::unique_ptr<device::Device> connect(const DeviceOptions& device, const QnnOptions& qnn) {
  return device.is_given() ? std::make_unique<device::Device>(device, resolve(qnn)) : nullptr;
}

}  // namespace hexcast::api
