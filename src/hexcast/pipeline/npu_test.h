#pragma once

#include "hexcast/analysis/errors.h"
#include "hexcast/formats/pte/program.h"
#include "hexcast/quant/samples.h"

namespace hexcast::pipeline {

/// Runs a program's main method on the samples in order, on the emulator or on a device. It gives real values.
using RunProgram = std::function<std::vector<Tensors>(const pte::Program&, const quant::Samples&)>;

/// Tells whether a compiled model lies further from the right answers than the host engine's rounding explains.
class NpuTest {
 public:
  /// `on_host` has the errors on these samples at `positions`, and perhaps on further ones. No sample that reaches
  /// `good_enough_db` is suspect.
  NpuTest(quant::Samples samples, std::vector<Tensors> answers, analysis::Errors on_host, std::vector<size_t> positions,
          double good_enough_db);

  /// For a graph without a float model: the answers are its own, without any rounding.
  static NpuTest of_graph(const ir::Graph& graph, const quant::Samples& samples);

  /// Made-up inputs may take a tensor out of its range, where the NPU need not clip just as the host engine does.
  void allow_for_saturation(const ir::Graph& graph);

  const quant::Samples& samples() const { return samples_; }

  /// For each sample: the noise of its worst output, as a multiple of what is allowed.
  std::vector<double> excesses(const std::vector<Tensors>& outputs) const;
  double excess(size_t sample, const Tensors& outputs) const;
  /// Of a sample's worst output.
  double sqnr_db(size_t sample, const Tensors& outputs) const;

 private:
  std::vector<double> shares_of(size_t sample, const Tensors& outputs) const;
  double excess_of(size_t sample, const std::vector<double>& shares) const;

  quant::Samples samples_;
  std::vector<Tensors> answers_;
  analysis::Errors on_host_;
  std::vector<size_t> positions_;
  /// By sample and output, as shares of noise.
  std::vector<std::vector<double>> allowed_;
};

}  // namespace hexcast::pipeline
