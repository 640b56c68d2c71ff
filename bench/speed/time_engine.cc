// Times a .pt2 on the host engine. Prints the seconds of each call, and writes the first output's bytes.

#include <chrono>
#include <iostream>

#include "hexcast/api/open_model.h"

namespace hexcast {
namespace {

constexpr int kWarmUpCalls = 3;

void print_times(const Path& model, const Path& samples, int calls, const Path& output) {
  const auto session = api::open_session(model, {}, nullptr);
  const Tensors inputs = formats::InputList(samples, session->inputs()).read(0);
  Tensors outputs;
  for (int call = -kWarmUpCalls; call < calls; ++call) {
    const auto start = std::chrono::steady_clock::now();
    outputs = session->run(inputs);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (call >= 0) std::cout << took.count() << '\n';
  }
  write_file(output, outputs.at(0).bytes().text());
}

}  // namespace
}  // namespace hexcast

int main(int argc, char** argv) {
  try {
    if (argc != 5) hexcast::fail("usage: hexcast-time-engine MODEL SAMPLES CALLS OUTPUT");
    hexcast::print_times(argv[1], argv[2], std::stoi(argv[3]), argv[4]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
