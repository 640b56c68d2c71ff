"""Builds Whisper models, measures them against transformers and against their float models, and fails past its bars."""

import argparse
import sys
from pathlib import Path

import soundfile
import transformers
from tools import hexcast, measured_hexcast, misses

RATE = 16000


def texts_of_transformers(name: str, files: list[str]) -> list[str]:
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    texts = []
    for file in files:
        samples, rate = soundfile.read(file, dtype="float32")
        is_long = len(samples) > 30 * RATE
        padding = {"truncation": False, "padding": "longest"} if is_long else {}
        features = processor(samples, sampling_rate=rate, return_tensors="pt", **padding).input_features
        tokens = model.generate(features, return_timestamps=is_long)
        texts.append(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())
    return texts


def measure(size: str, options: argparse.Namespace) -> bool:
    name, bundle = f"openai/whisper-{size}", options.work.resolve() / size
    missed = False
    if not (bundle / "speech.json").exists():
        flags = ["-m", "SM8750", "-i", options.calibration.resolve(), *([] if options.emulate else ["--emulate", "0"])]
        result, cost = measured_hexcast(options.work, "speech", "build", "-a", name, "-o", bundle, *flags)
        print(f"{size}: {result['pte_bytes'] / 1e6:.1f} MB, {cost}")
        missed = misses(f"{size}: problems of the verdict", len(result["check"]["problems"]), most=0)
    figures = hexcast("speech", "eval", "-a", bundle, "-i", options.evaluation)
    transcripts = figures["transcripts"]
    print(f"{size}: {len(transcripts)} recordings, {figures['float_words']} words")
    for each in transcripts:
        if each["text"] != each["float_text"]:
            print(f"{each['file']}: the float model has {each['float_text']!r}, and the bundle {each['text']!r}")
    missed |= misses(f"{size}: words that differ from the float model's, %", 100 * figures["wer_vs_float"], most=3)
    wanted = texts_of_transformers(name, [each["file"] for each in transcripts])
    differing = [(text, each) for text, each in zip(wanted, transcripts, strict=True) if text != each["float_text"]]
    for text, each in differing:
        print(f"{each['file']}: transformers has {text!r}, and hexcast in floats {each['float_text']!r}")
    return missed | misses(f"{size}: float texts that differ from transformers'", len(differing), most=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calibration", type=Path, help="a folder of recordings")
    parser.add_argument("evaluation", type=Path, help="a folder of mono recordings at 16 kHz, of other speakers")
    parser.add_argument("work", type=Path, help="a folder for the bundles; one that is there already is used as it is")
    parser.add_argument("--sizes", nargs="+", default=["tiny", "base"])
    parser.add_argument("--emulate", action="store_true", help="let each build check its methods on the emulator")
    options = parser.parse_args()
    sys.exit(sum(measure(size, options) for size in options.sizes) > 0)


if __name__ == "__main__":
    main()
