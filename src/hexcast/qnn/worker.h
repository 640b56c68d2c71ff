#pragma once

#include <memory>

#include "hexcast/base/child_process.h"
#include "hexcast/base/file.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/qnn/chips.h"
#include "hexcast/qnn/loaded_binary.h"

namespace hexcast::qnn {

enum class Request : uint8_t;

struct Settings {
  /// Qualcomm's libraries, or the root of an SDK. If empty: QNN_SDK_ROOT, else the wheel onnxruntime-qnn.
  Path libraries;
  /// The limit for one compile or one emulated sample.
  double timeout_seconds = 1800;
  /// Passes on to standard error what the libraries print.
  bool verbose = false;
};

/// Qualcomm's libraries for x86 hold an emulator. Those for Arm have none, and run a model on the board's own NPU.
#ifdef __aarch64__
inline constexpr bool kHostHasNpu = true;
#else
inline constexpr bool kHostHasNpu = false;
#endif
/// Where a compiled model runs if no device is named.
inline constexpr const char* kHostPlace = kHostHasNpu ? "NPU of this machine" : "emulator";

/// The given folder, else QNN_SDK_ROOT; empty if there is neither.
Path named_sdk(const Path& given);

/// The folder that holds the host's libQnnHtp.so.
Path locate_libraries(const Path& given);

/// The unpacked wheel onnxruntime-qnn for 64-bit Arm Linux: the named SDK if that is one, or else the folder that
/// `make runner-aarch64-linux` fills. It is empty if there is none.
Path locate_arm_wheel(const Path& given);

/// The x86 libraries of an SDK need LLVM's C++ runtime, which few systems have. In that case this returns a folder of
/// links to the wheel's copy, for the loader's path. Otherwise it returns null.
std::unique_ptr<TemporaryFolder> lend_cxx_runtime(const Path& libraries);

/// The program that a Worker starts.
Path worker_program();

/// Qualcomm's libraries in a process of their own, so that a crash or a hang becomes an Error. Only the first
/// compile of a process is reproducible: use one Worker for each binary.
class Worker {
 public:
  /// Without a chip, the worker can only describe binaries.
  Worker(const Settings& settings, const std::optional<Chip>& chip, std::string_view role);

  /// Returns, for each operation, why Qualcomm's validator refuses it, or an empty string if it is accepted.
  std::vector<std::string> validate(const Graph& graph);
  /// Compiles all the graphs into one context binary. A binary with shared weights cannot be loaded on x86.
  Compiled compile(std::vector<Graph> graphs, bool share_weights);
  /// Compiles for the costs alone, which saves the time and memory of the binary.
  std::vector<Costs> estimate(std::vector<Graph> graphs, bool share_weights);
  BinaryInfo describe(const Bytes& binary);
  BinaryInfo load(const Bytes& binary, LoadOptions options = {});
  std::vector<Bytes> execute(const std::string& graph, const std::vector<Bytes>& inputs);
  std::vector<ProfileEvent> last_profile();
  /// Returns the libraries' release, as in "2.51.0".
  std::string release();

 private:
  template <class Result, class... Args>
  Result ask(Request request, const Args&... arguments);

  double timeout_seconds_;
  Path libraries_;
  std::unique_ptr<TemporaryFolder> cxx_runtime_;
  ChildProcess process_;
};

// Each of these functions starts a worker of its own.
std::string host_release(const Settings& settings);
BinaryInfo describe_on_host(const Settings& settings, const Bytes& binary);
std::unique_ptr<LoadedBinary> load_on_emulator(const Settings& settings, const Chip& chip, const Bytes& binary,
                                               LoadOptions options = {});

}  // namespace hexcast::qnn
