// Takes a model to the NPU, and prints how accurate it is there: to_npu MODEL.pt2 SAMPLES CHIP

#include <hexcast/api/hexcast.h>

#include <iostream>

int main(int count, char** arguments) {
  try {
    if (count != 4) throw hexcast::UsageError("usage: to_npu MODEL.pt2 SAMPLES CHIP");
    const hexcast::BuildResult result =
        hexcast::build({.model = arguments[1], .input_list = arguments[2], .chip = {arguments[3]}});
    std::cout << result.compiled.pte.string() << '\n';
    for (const auto& comparison : result.compared->report.comparisons)
      std::cout << comparison.key() << ' ' << comparison.sqnr_db() << " dB\n";
    const hexcast::analysis::Verdict& verdict = *result.compared->report.verdict;
    std::cout << verdict.summary() << '\n';
    return verdict.has_passed() ? 0 : 3;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
