"""Time of `hexcast quantize -c auto` beside that of ExecuTorch's plain `quantize`, both on 16 samples."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from tools import EXECUTORCH, hexcast, qnn_environment, spread_list


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a float .pt2")
    parser.add_argument("samples", type=Path, help="an input list, with absolute paths")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = spread_list(options.samples, 16, folder)
        words = ["quantize", "-a", str(options.model.resolve()), "-i", str(samples), "-o", name, "-m", "SM8750"]
        start = time.perf_counter()
        search = hexcast(*words, "-c", "auto")["search"]
        middle = time.perf_counter()
        plain = [*EXECUTORCH, *words, "-c", "use_8a8w", "--per_channel", "--per_row"]
        subprocess.run(plain, env=qnn_environment(folder), cwd=folder, capture_output=True, check=True)
        ours, theirs = middle - start, time.perf_counter() - middle
    print(f"hexcast {ours:.0f} s for {search['sqnr_db']:.1f} dB; ExecuTorch {theirs:.0f} s; ratio {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
