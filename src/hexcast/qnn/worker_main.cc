// hexcast-worker: the only process of the host's commands that loads Qualcomm's libraries. It serves the requests of
// qnn/worker.h.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/qnn/direct/backend.h"
#include "hexcast/qnn/wire.h"

namespace hexcast::qnn {
namespace {

/// The pipes to the parent: standard input, and the original standard output. Qualcomm's libraries print to standard
/// output, so it is redirected to standard error.
class ParentPipe {
 public:
  static void read(std::span<std::byte> data) {
    if (!data.empty() && std::fread(data.data(), data.size(), 1, stdin) != 1) std::_Exit(0);
  }

  void write(std::span<const std::byte> data) {
    if (!data.empty() && std::fwrite(data.data(), data.size(), 1, replies_) != 1) std::_Exit(0);
  }

  void flush() { std::fflush(replies_); }

 private:
  std::FILE* replies_ = os::take_standard_output();
};

/// Ends this process as soon as the parent is gone, even in the middle of a long compile.
void watch_parent() {
  os::wait_until_input_closes();
  std::_Exit(0);
}

bool has_blockwise_weights(const Graph& graph) {
  return std::ranges::any_of(graph.tensors,
                             [](const TensorSpec& tensor) { return !tensor.quantization.block_multiples.empty(); });
}

class Server {
 public:
  void serve_one() {
    const auto request = receive<Request>(pipe_);
    try {
      answer(request);
    } catch (const std::exception& error) {
      send(pipe_, std::string(error.what()));
    }
    pipe_.flush();
  }

 private:
  template <class T>
  T argument() {
    return receive<T>(pipe_);
  }

  template <class T>
  void reply(const T& result) {
    send(pipe_, std::string());
    send(pipe_, result);
  }

  void open() {
    folder_ = argument<std::string>();
    const auto chip = argument<Chip>();
    Library::echo_log(argument<bool>());
    if (chip.soc_model != 0) backend_ = std::make_unique<Backend>(folder_, chip, Backend::Use::Compile);
    reply(true);
  }

  void answer(Request request) {
    switch (request) {
      case Request::Open: open(); break;
      case Request::Validate: reply(backend_->validate(argument<Graph>())); break;
      case Request::BeginBinary:
        backend_->begin_binary(argument<bool>());
        reply(true);
        break;
      case Request::AddGraph: {
        Graph graph = argument<Graph>();
        // With blockwise weights, what Qualcomm's compiler makes depends on what fresh heap memory holds.
        os::fill_allocations_with_zeros(has_blockwise_weights(graph));
        reply(backend_->add_graph(std::move(graph)));
        os::fill_allocations_with_zeros(false);
        break;
      }
      case Request::FinishBinary: {
        // The binary is copied several times over, so this is the peak of memory. Compiling has left much of it free.
        os::release_free_memory();
        const Bytes binary = backend_->finish_binary();
        reply(Compiled{binary, describe_binary(folder_, binary)});
        break;
      }
      case Request::Describe: reply(describe_binary(folder_, argument<Bytes>())); break;
      case Request::Load: {
        const auto options = argument<LoadOptions>();
        loaded_ = backend_->load(argument<Bytes>(), options);
        reply(loaded_->info());
        break;
      }
      case Request::Profile: reply(loaded_->last_profile()); break;
      case Request::Release: reply(Library::open_backend(folder_).release()); break;
      case Request::Execute: {
        const auto graph = argument<std::string>();
        reply(loaded_->execute(graph, argument<std::vector<Bytes>>()));
        break;
      }
    }
  }

  ParentPipe pipe_;
  Path folder_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<LoadedBinary> loaded_;
};

}  // namespace
}  // namespace hexcast::qnn

int main() {
  if (hexcast::os::is_terminal(stdin)) {
    std::fputs("hexcast-worker is started by hexcast; run that instead\n", stderr);
    return 2;
  }
  // Ctrl-C reaches the whole process group. The parent decides what to stop, as it may be a Python that keeps running.
  std::signal(SIGINT, SIG_IGN);
  std::thread(hexcast::qnn::watch_parent).detach();
  hexcast::qnn::Server server;
  while (true) server.serve_one();
}
