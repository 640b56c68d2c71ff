#include <cstdlib>

#include "hexcast/base/child_process.h"
#include "hexcast/base/progress.h"
#include "hexcast/llm/checkpoint/checkpoint.h"

namespace hexcast::llm {
namespace {

/// The script prints one line: "+" and the folder, or "-" and the cause of the failure.
constexpr const char* kScript = R"(
import os, sys
try:
    from huggingface_hub import snapshot_download
    wanted = ["*.json", "*.jinja", "model*.safetensors", "*/model.safetensors"]
    # The only sub-folders that count are those of sentence-transformers' modules, such as 1_Pooling.
    answer = "+" + snapshot_download(sys.argv[1], allow_patterns=wanted, ignore_patterns="[!0-9]*/*")
except ImportError:
    answer = "-a hub name needs `pip install huggingface_hub` for " + sys.executable
except Exception as error:
    answer = "-" + " ".join(str(error).split())
sys.stdout.buffer.write(os.fsencode(answer) + b"\n")
)";

/// The Python launcher names its own interpreter. `make` puts one beside the programs' folder.
std::string python_program() {
  if (!context().python.empty()) return context().python.string();
  if (std::string named = from_environment("HEXCAST_PYTHON"); !named.empty()) return named;
  const Path beside = program_folder().parent_path() / "python";
  return exists(beside) ? (canonical(beside) / "bin" / "python").string() : "python3";
}

}  // namespace

Path fetch_from_hub(const std::string& name) {
  Progress progress("Downloading", 1);
  ChildProcess client({.name = "Hugging Face's client",
                       .command = {python_program(), "-P", "-c", kScript, name},
                       .stall_limit = std::chrono::minutes(5)});
  client.set_time_limit(std::chrono::hours(24));
  std::string answer;
  while (!answer.ends_with('\n')) client.read(std::as_writable_bytes(std::span(&answer.append(1, ' ').back(), 1)));
  progress.step();
  std::string text = answer.substr(1, answer.size() - 2);
  if (answer[0] != '+') fail("{}: is not a local folder, and cannot be downloaded from the hub: {}", name, text);
  return text;
}

}  // namespace hexcast::llm
