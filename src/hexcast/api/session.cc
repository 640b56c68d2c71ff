#include "hexcast/api/session.h"

#include "hexcast/api/program_session.h"
#include "hexcast/engine/engine.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/llm/bundle.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/passes.h"

namespace hexcast::api {
namespace {

/// The IR has fixed shapes, so a model with dynamic ones is imported again whenever a sample's differ.
class HostSession : public Session {
 public:
  explicit HostSession(const Path& path) : path_(path), program_(formats::read_pt2(path)) {
    aten::Shapes shapes;
    for (const aten::Input& input : with_context(path.string(), [&] { return aten::inputs_of(program_); })) {
      inputs_.push_back({input.name, *input.meta.dtype, input.meta.shape, input.meta.dynamic_axes()});
      shapes[input.name] = input.meta.shape;
    }
    if (std::ranges::all_of(inputs_, [](const auto& spec) { return spec.dynamic_axes.empty(); })) prepare(shapes);
  }

  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  std::string place() const override { return "host engine"; }
  Tensors output_parts() const override { return parts_; }

  Tensors run(const Tensors& sample) override {
    aten::Shapes shapes;
    for (size_t i = 0; i < inputs_.size(); ++i) shapes[inputs_[i].name] = sample.at(i).shape();
    if (!engine_ || shapes != shapes_) prepare(shapes);
    return with_context(path_.string(), [&] { return engine_->run(sample); });
  }

 private:
  void prepare(const aten::Shapes& shapes) {
    with_context(path_.string(), [&] {
      ir::Graph graph = passes::simplify(aten::import_program(program_, shapes).graph);
      parts_ = passes::label_output_parts(graph);
      graph = passes::lay_out(passes::hoist_slices(graph));
      if (engine_) graph.initial_state = engine_->state();
      engine_.emplace(graph);
    });
    shapes_ = shapes;
  }

  Path path_;
  torch::Program program_;
  std::vector<formats::InputSpec> inputs_;
  aten::Shapes shapes_;
  Tensors parts_;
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
  if (!is_program(path)) return std::make_unique<HostSession>(path);
  const pte::Program program = pte::read_pte(path);
  if (device != nullptr) device->prepare_for(needs_of(path, program, qnn));
  return with_context(path.string(),
                      [&] { return std::make_unique<ProgramSession>(path, program, qnn, device, RunSettings()); });
}

std::unique_ptr<device::Device> connect(const DeviceOptions& device, const QnnOptions& qnn) {
  return device.is_given() ? std::make_unique<device::Device>(device, resolve(qnn)) : nullptr;
}

}  // namespace hexcast::api
