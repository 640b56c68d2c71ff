#include "hexcast/base/context.h"

#include <utility>

#include "hexcast/base/text.h"

namespace hexcast {
namespace {

thread_local const ContextScope* innermost_scope = nullptr;

}  // namespace

ContextScope::ContextScope(Context context)
    : context_(std::move(context)), outer_(std::exchange(innermost_scope, this)) {}

ContextScope::~ContextScope() { innermost_scope = outer_; }

const Context& context() {
  static const Context defaults;
  return innermost_scope != nullptr ? innermost_scope->context_ : defaults;
}

Context helper_context(int threads) {
  const Context& own = context();
  return {.threads = threads, .spell_option = own.spell_option, .qnn_wheel = own.qnn_wheel, .python = own.python};
}

Context without_progress() {
  Context quiet = context();
  quiet.on_progress = nullptr;
  return quiet;
}

std::string spelled(std::string_view name, std::string_view value) {
  if (context().spell_option) return context().spell_option(name, value);
  return format("--{}{}{}", name, value.empty() ? "" : " ", value);
}

}  // namespace hexcast
