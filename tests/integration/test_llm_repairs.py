"""`llm build` finds and repairs a fault of the NPU whose workaround is left out."""

import json
import subprocess
from pathlib import Path

import pytest
from decoders import Saved, random_model
from harness import PROGRAM, hexcast

CONFORMANCE = Path(PROGRAM).with_name("hexcast-conformance")


@pytest.mark.slow
def test_wrong_layers_are_repaired_in_both_methods(tmp_path):
    saved, bundle = Saved.of(tmp_path / "model", random_model("qwen3", num_hidden_layers=1)), tmp_path / "bundle"
    command = [CONFORMANCE, "--without", "blockwise_linear", "--planted_llm", saved.folder, bundle, "16a4w_block"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "the NPU computes it wrongly" in done.stdout, done.stdout + done.stderr
    # This fault differs from one compilation to the next, so a layer may go wrong only after the last search.
    assert done.returncode == (3 if "which rounding does not explain" in done.stdout else 0), done.stdout
    description = json.loads((bundle / "bundle.json").read_text())
    repaired = [tensor for repair in description["repairs"] for tensor in repair["tensors"]]
    assert all(tensor.endswith("_proj") or tensor == "rare_logits" for tensor in repaired), repaired
    assert (bundle / "model_fault_1/case.pt2").exists()
    figures = hexcast("llm", "eval", "-a", bundle, "--prompt", "the model")["sqnr_db"]
    assert figures["quantized_vs_compiled"] > 30
