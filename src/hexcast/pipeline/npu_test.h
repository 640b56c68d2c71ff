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
  /// `on_host` holds the host engine's errors, with these samples at `positions`, and perhaps further samples. A sample
  /// that reaches `good_enough_db` always passes.
  NpuTest(quant::Samples samples, std::vector<Tensors> answers, analysis::Errors on_host, std::vector<size_t> positions,
          double good_enough_db);

  /// Makes the test for a graph without a float model. The answers are the graph's own outputs, without any rounding.
  static NpuTest of_graph(const ir::Graph& graph, const quant::Samples& samples);

  /// Made-up inputs may take a tensor out of its range, where the NPU need not clip just as the host engine does.
  void allow_for_saturation(const ir::Graph& graph);

  const quant::Samples& samples() const { return samples_; }

  /// For each sample: the noise of its worst output, as a multiple of what is allowed.
  std::vector<double> excesses(const std::vector<Tensors>& outputs) const;
  double excess(size_t sample, const Tensors& outputs) const;
  /// Returns the SQNR of a sample's worst output.
  double sqnr_db(size_t sample, const Tensors& outputs) const;

 private:
  std::vector<double> shares_of(size_t sample, const Tensors& outputs) const;
  double excess_of(size_t sample, const std::vector<double>& shares) const;

  quant::Samples samples_;
  std::vector<Tensors> answers_;
  analysis::Errors on_host_;
  std::vector<size_t> positions_;
  /// The allowed noise as a share of the signal, indexed by sample and output.
  std::vector<std::vector<double>> allowed_;
};

}  // namespace hexcast::pipeline
