#include <algorithm>
#include <csignal>
#include <cstdio>

#include "hexcast/base/interrupt.h"
#include "hexcast/cli/arguments.h"
#include "hexcast/cli/terminal.h"

namespace hexcast::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kMissedTarget = 3;

volatile std::sig_atomic_t received_signal = 0;

void on_signal(int number) {
  received_signal = number;
  request_interrupt();
}

int run(const std::vector<std::string>& words) {
  const Invocation invocation = parse_arguments(words);
  if (!invocation.command) {
    print(invocation.text);
    return 0;
  }
  set_thread_count(invocation.threads);
  Terminal terminal;
  const Result result = invocation.command();
  print(invocation.json ? to_json(result, terminal.warnings()) : to_text(result));
  if (const auto* checked = std::get_if<DoctorResult>(&result)) return checked->has_problem() ? kFailed : 0;
  return misses_target(result) ? kMissedTarget : 0;
}

int report(const std::string& message, int status, const std::vector<std::string>& words) {
  std::fprintf(stderr, "%s%s\n", error_label().c_str(), message.c_str());
  if (std::ranges::count(words, "--json") > 0) std::fputs(error_to_json(message).c_str(), stdout);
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
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that the caller ignores, as nohup does, stays ignored.
    if (std::signal(number, hexcast::cli::on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  // A write past `ulimit -f` then fails like one to a full disk, and its file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  return hexcast::cli::run_and_report({arguments + 1, arguments + count});
}
