#include "hexcast/analysis/reference_engine.h"
#include "hexcast/base/error.h"
#include "hexcast/passes/passes.h"
#include "hexcast/sessions/model_file.h"
#include "hexcast/sessions/session.h"

namespace hexcast::sessions {
namespace {

engine::Engine fast_engine(const ir::Graph& graph) {
  return engine::Engine(passes::lay_out(passes::hoist_slices(passes::simplify(graph))));
}

class GraphSession : public Session {
 public:
  explicit GraphSession(const ir::Graph& graph) : engine_(fast_engine(graph)) {
    for (const ir::ValueId id : std::span(graph.inputs).first(graph.user_input_count()))
      inputs_.push_back({graph.values[id].name, graph.type(id).dtype, graph.type(id).shape});
  }

  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  std::string place() const override { return "host engine"; }
  Tensors run(const Tensors& sample) override { return engine_.run(sample); }

 private:
  engine::Engine engine_;
  std::vector<formats::InputSpec> inputs_;
};

/// The IR has fixed shapes, so a model with dynamic ones is imported again whenever a sample's differ.
class HostSession : public Session {
 public:
  HostSession(const InputFile& file, bool is_as_imported)
      : name_(file.string()), is_as_imported_(is_as_imported), model_(file) {
    inputs_ = with_context(name_, [&] { return model_.inputs(); });
    const auto is_fixed = [](const formats::InputSpec& spec) {
      return spec.dynamic_axes.empty() && !spec.has_any_rank;
    };
    aten::Shapes shapes;
    for (const formats::InputSpec& input : inputs_) shapes[input.name] = input.shape;
    if (std::ranges::all_of(inputs_, is_fixed)) prepare(shapes);
  }

  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  std::string place() const override { return "host engine"; }
  std::vector<analysis::OutputTraits> output_traits() const override {
    return analysis::traits_of_outputs(passes::simplify(model_.import(shapes_).graph));
  }
  size_t changed_input_count() const override { return changed_input_count_; }
  double least_agreement_db() const override { return least_agreement_db_; }

  Tensors run(const Tensors& sample) override {
    aten::Shapes shapes;
    for (size_t i = 0; i < inputs_.size(); ++i) shapes[inputs_[i].name] = sample.at(i).shape();
    if (!engine_ || shapes != shapes_) prepare(shapes);
    return with_context(name_, [&] { return engine_->run(sample); });
  }

 private:
  void prepare(const aten::Shapes& shapes) {
    with_context(name_, [&] {
      // A plain run computes what the file says. A reference is what a build starts from.
      auto [imported, signature] =
          model_.import(shapes, is_as_imported_ ? onnx::DynamicRounding::Dropped : onnx::DynamicRounding::Kept);
      changed_input_count_ = signature.changed_inputs.size();
      if (engine_) imported.initial_state = engine_->state();
      least_agreement_db_ = analysis::least_agreement_db(imported);
      engine_.emplace(is_as_imported_ ? analysis::plain_engine(imported) : fast_engine(imported));
    });
    shapes_ = shapes;
  }

  std::string name_;
  bool is_as_imported_;
  ModelFile model_;
  std::vector<formats::InputSpec> inputs_;
  aten::Shapes shapes_;
  size_t changed_input_count_ = 0;
  double least_agreement_db_ = 0;
  std::optional<engine::Engine> engine_;
};

}  // namespace

std::unique_ptr<Session> open_on_host(const InputFile& file) { return std::make_unique<HostSession>(file, false); }

std::unique_ptr<Session> open_graph(const ir::Graph& graph) { return std::make_unique<GraphSession>(graph); }

std::unique_ptr<Session> open_as_imported(const InputFile& file) { return std::make_unique<HostSession>(file, true); }

}  // namespace hexcast::sessions
