"""SmolLM2 on the host with 8-bit weights, in hexcast and in llama.cpp."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from cost import measure
from tools import HEXCAST, UNCHECKED, hexcast

from .setup import HERE, Setup, run_script, say
from .table import Table, median_and_spread, rounded

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 512
NEW_TOKENS = 128
# A model goes on repeating this, by so wide a margin that rounding changes no token. So the right text is known.
VERSE = " The ferry leaves the harbour at dawn, passes three green islands, and is back before the market closes."
PROMPT = "Copy:" + VERSE * 12


@dataclass
class Run:
    prompt_tokens: int
    prefill_rate: float
    decode_rate: float
    megabytes: float
    text: str


def prepare(setup: Setup) -> Path:
    """Returns a folder with hexcast's `bundle` and llama.cpp's q8_0.gguf."""
    folder = setup.work / "smollm2"
    if not (folder / "q8_0.gguf").exists():
        say("converting SmolLM2")
        run_script(HERE / "write_gguf.py", MODEL, folder)
        measure(["llama-quantize", "f32.gguf", "q8_0.gguf", "Q8_0"], os.environ, folder)
    say("building SmolLM2")
    # Calibration changes the values, and not the work.
    flags = ["-m", "SM8650", "--ptq", "16a8w", "--max_seq_len", CONTEXT, "--calibration_tokens", CONTEXT]
    flags += UNCHECKED
    hexcast("llm", "build", "-a", folder / "checkpoint", "-o", folder / "bundle", *flags)
    return folder


def run_llama_cpp(folder: Path, setup: Setup) -> Run:
    flags = ["-m", "q8_0.gguf", "-p", PROMPT, "-n", NEW_TOKENS, "-c", CONTEXT, "-t", setup.threads, "--temp", 0]
    plain = ["--ignore-eos", "-no-cnv", "--no-display-prompt"]
    cost = measure(["llama-completion", *flags, *plain], os.environ, folder, poll=False)
    timings = re.findall(r"eval time =.*/ *(\d+) .* ([\d.]+) tokens per second", (folder / "log.txt").read_text())
    (prompt_tokens, prefill_rate), (_, decode_rate) = timings
    text = (folder / "output.txt").read_text().rstrip("\n")
    return Run(int(prompt_tokens), float(prefill_rate), float(decode_rate), cost.megabytes, text)


def run_hexcast(folder: Path, length: int) -> Run:
    flags = ["-a", "bundle", "--prompt", PROMPT, "--seq_len", length, "--temperature", 0, "--raw", "--ignore_eos"]
    cost = measure([HEXCAST, "llm", "run", *flags, "--json"], os.environ, folder, poll=False)
    answer = json.loads((folder / "output.txt").read_text())["answers"][0]
    prefill_rate, decode_rate = (answer["timings"][f"{step}_token_per_sec"] for step in ("prefill", "decode"))
    return Run(len(answer["prompt_tokens"]), prefill_rate, decode_rate, cost.megabytes, answer["text"])


def add_row(table: Table, tool: str, runs: list[Run]) -> None:
    prefill = median_and_spread([run.prefill_rate for run in runs])
    decode = median_and_spread([run.decode_rate for run in runs])
    table.rows.append([tool, prefill, decode, rounded(max(run.megabytes for run in runs))])
    for run in runs:
        table.check(VERSE in run.text and (VERSE * NEW_TOKENS).startswith(run.text), f"{tool} wrote {run.text!r}")


def measure_all(setup: Setup) -> Table:
    folder = prepare(setup)
    ours, theirs = [], []
    for _ in range(setup.runs):
        theirs.append(run_llama_cpp(folder, setup))
        ours.append(run_hexcast(folder, theirs[0].prompt_tokens + NEW_TOKENS))

    columns = ["Tool", f"Prefill of {ours[0].prompt_tokens}, tokens/s", f"Decode of {NEW_TOKENS}, tokens/s", "Peak, MB"]
    table = Table("SmolLM2 on the host", columns)
    add_row(table, "hexcast, 16a8w", ours)
    add_row(table, "llama.cpp, Q8_0", theirs)
    table.check(ours[0].prompt_tokens == theirs[0].prompt_tokens, "the prompts differ in length")
    prefill = median(run.prefill_rate for run in ours) / median(run.prefill_rate for run in theirs)
    decode = median(run.decode_rate for run in ours) / median(run.decode_rate for run in theirs)
    table.target("Ratio in prefill", prefill, least=1)
    table.target("Ratio in decode", decode, least=1)
    return table
