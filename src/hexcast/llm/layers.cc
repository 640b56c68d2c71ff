#include "hexcast/llm/layers.h"

#include "hexcast/base/text.h"

namespace hexcast::llm {

using namespace ir;

std::string tensor_name(size_t layer, std::string_view part) { return format("block{}_{}", layer, part); }

std::string output_name(const Config& config, Role role) {
  const std::string module = config.module_of(role);
  return module.substr(module.find('.') + 1);
}

void Layers::enter(const std::string& module, std::string_view op) {
  std::string path = layer_ ? format("model.layers.{}", *layer_) : "model";
  if (!module.empty()) path += "." + module;
  builder_.set_origin(origin_in_module(module == "lm_head" ? module : path, op), placement_);
}

void Layers::place(Unit placement) {
  placement_ = placement;
  builder_.set_placement(placement);
}

Var Layers::named(Var x, const std::string& name) {
  builder_.set_name(x, layer_ ? tensor_name(*layer_, name) : name);
  return x;
}

std::optional<Value> Layers::find(Role role, bool is_bias) const {
  return weights_(id_of(role, is_bias), config_.shape_of(id_of(role, is_bias)));
}

Var Layers::weight(Role role) { return builder_.add_value(find(role).value()); }

Var Layers::weight(Role role, const Shape& shape) {
  return builder_.add_value(weights_(id_of(role, false), shape).value());
}

Var Layers::add_layer(Role role, std::string_view op_name, Op op, const Vars& inputs) {
  enter(config_.module_of(role), op_name);
  return named(builder_.add(std::move(op), inputs), output_name(config_, role));
}

Var Layers::norm(Role role, Var x) {
  // The delta rule leaves the factor on its queries out, so the epsilon of the norm after it grows with the result.
  const auto factor = static_cast<double>(role == Role::MixerNorm ? config_.delta_net.key_size : 1);
  return add_layer(role, "rms_norm.default", RmsNorm{config_.epsilon * factor}, {x, weight(role)});
}

Var Layers::plain_norm(Var x, double epsilon, double gain) {
  return builder_.add(RmsNorm{epsilon}, {x, full(builder_, DType::F32, {x.size(-1)}, gain)});
}

Var Layers::project(Role role, Var x) {
  Vars inputs = {x, weight(role)};
  if (const std::optional<Value> bias = find(role, true)) inputs.push_back(builder_.add_value(*bias));
  return add_layer(role, "linear.default", MatMul{true}, inputs);
}

Var Layers::scaled(Var x, double factor) { return x * full(builder_, DType::F32, Shape(x.rank(), 1), factor); }

Var Layers::activated(Var x, const std::string& prefix) {
  enter(prefix.empty() ? "mlp.act_fn" : "act_fn", config_.uses_gelu ? "gelu.default" : "silu.default");
  const Var result = config_.uses_gelu ? apply(kGeluTanh, x) : x * named(apply(kSigmoid, x), prefix + "sigmoid");
  return named(result, prefix + "opened");
}

Var Layers::capped(Var x, double cap) { return scaled(named(apply(kTanh, x), "tanh"), cap); }

}  // namespace hexcast::llm
