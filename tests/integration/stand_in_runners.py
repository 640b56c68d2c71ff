"""Stand-ins for ExecuTorch's two runners, which cannot be built without Qualcomm's headers.

Each takes only the flags that its original has, and writes its files in the original's form. hexcast-run computes.
"""

import argparse
import array
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Those of the tests' bundle.
CONTEXT, PREFILL = 64, 8
COMMON = "model_path performance_output_path"
FLAGS = {
    "qnn_executor_runner": f"{COMMON} input_list_path output_folder_path iteration warm_up method_index etdump_path "
    "profile_level htp_performance_mode",
    "qnn_llama_runner": f"{COMMON} decoder_model_version tokenizer_path tokenized_prompt output_path seq_len eval_mode "
    "temperature dump_logits_path",
}


def run_llama(runner, flags):
    # This is the tokenizer that the original links.
    from pytorch_tokenizers import CppHFTokenizer

    if "CANNOT_LOAD" in os.environ:
        return print("E executorch:QnnManager.cpp Fail to configure Qnn context")
    tokenizer = CppHFTokenizer()
    tokenizer.load(flags.tokenizer_path)
    assert flags.decoder_model_version == "llama3" and flags.shared_buffer
    assert flags.eval_mode == "0" or not flags.dump_logits_path
    assert flags.eval_mode == "0" or Path(flags.tokenized_prompt).stat().st_size // 8 <= CONTEXT - PREFILL
    with tempfile.TemporaryDirectory() as scratch:
        command = [runner, "--output_path", f"{scratch}/ids", "--logits_path", f"{scratch}/logits"]
        for name in ("model_path", "performance_output_path", "tokenized_prompt", "seq_len", "eval_mode"):
            command += [f"--{name}", getattr(flags, name)]
        stop = ["--stop_tokens", f"{tokenizer.eos_tok()},{tokenizer.encode('<|eot_id|>', 0, 0)[0]}"]
        lines = subprocess.run([*command, *stop], check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        print(lines[-1])
        ids = map(int, Path(scratch, "ids").read_text().split())
        Path(flags.output_path).write_text(flags.tokenized_prompt + "".join(map(tokenizer.decode, ids)))
        if flags.dump_logits_path:
            subprocess.run([*command, "--scored_tail", "0"], check=True)
            scale, zero = map(float, os.environ["LOGITS_ENCODING"].split())
            reals = array.array("f", Path(scratch, "logits").read_bytes())
            Path(flags.dump_logits_path).write_bytes(array.array("H", [round(x / scale + zero) for x in reals]))


def main():
    _, runner, name, *words = sys.argv
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    parser.add_argument("--shared_buffer", action="store_true")
    for flag in FLAGS[name].split():
        parser.add_argument(f"--{flag}")
    flags = parser.parse_args(words)
    assert Path(os.environ["ADSP_LIBRARY_PATH"], "libqnn_executorch_backend.so").exists()
    if name == "qnn_llama_runner":
        return run_llama(runner, flags)

    # The original needs its output folder, and times its warm-up too.
    assert Path(flags.output_folder_path).is_dir()
    words[words.index("--iteration") + 1] = str(int(flags.iteration) + int(flags.warm_up))
    subprocess.run([runner, *words], check=True)
    if "NO_EVENT_TRACER" in os.environ:
        Path(flags.etdump_path).unlink()


main()
