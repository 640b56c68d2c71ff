#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "hexcast/base/interrupt.h"
#include "hexcast/base/os.h"
#include "hexcast/cli/arguments.h"
#include "hexcast/commands/json_output.h"
#include "hexcast/commands/terminal.h"

namespace hexcast::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kMissedTarget = 3;

volatile std::sig_atomic_t received_signal = 0;
std::atomic<bool> is_signal_pending = false;

void on_signal(int number) {
  received_signal = number;
  is_signal_pending = true;
}

int run(const std::vector<std::string>& words) {
  commands::Terminal terminal;
  // A signal interrupts once, so that the clean-up after it can run commands on a device.
  Context context = {.is_cancelled = [] { return is_signal_pending.exchange(false); }};
  terminal.listen_to(context);
  const ContextScope scope(context);
  const Invocation invocation = parse_arguments(words);
  if (!invocation.call) {
    commands::print(invocation.text);
    return 0;
  }
  if (auto* chat = std::get_if<LlmRunOptions>(&invocation.call->values())) {
    if (chat->prompts.empty()) chat->next_prompt = commands::read_prompt;
    if (!invocation.json) chat->on_text = commands::print;
  }
  const commands::Result result = invocation.call->run();
  commands::print(invocation.json ? json_text(commands::to_json(result, terminal.warnings()))
                                  : commands::to_text(result));
  if (const auto* checked = std::get_if<DoctorResult>(&result)) return checked->has_problem() ? kFailed : 0;
  return commands::misses_target(result) ? kMissedTarget : 0;
}

int report(const std::string& message, int status, const std::vector<std::string>& words) {
  std::fprintf(stderr, "%s%s\n", commands::error_label().c_str(), message.c_str());
  if (std::ranges::count(words, "--json") > 0) std::fputs(commands::error_to_json(message).c_str(), stdout);
  return status;
}

int run_and_report(const std::vector<std::string>& words) {
  try {
    return run(words);
  } catch (const Interrupted&) {
    // All is cleaned up. Dying of the signal tells a calling shell to stop too.
    std::signal(received_signal, SIG_DFL);
    std::raise(received_signal);
    return kFailed;
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage, words);
  } catch (const Error& error) {
    return report(error.what(), kFailed, words);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailed, words);
  } catch (const std::exception& error) {
    return report(format("a file is damaged, or hexcast has a fault: {}", error.what()), kFailed, words);
  }
}

}  // namespace
}  // namespace hexcast::cli

int main(int count, char** arguments) {
  hexcast::os::handle_stop_signals(hexcast::cli::on_signal);
  return hexcast::cli::run_and_report({arguments + 1, arguments + count});
}
