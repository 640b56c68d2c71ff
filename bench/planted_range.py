"""Plants a bad range in one layer at a time, and checks that the report ranks that layer first."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from tools import hexcast, spread_list

# Too narrow and too wide, in turn. Sixteen bits take far more width to spoil.
FACTORS = {"8a8w": (1 / 30, 100), "16a8w": (1 / 30, 30000)}


def ranked_layers(options: argparse.Namespace, rule: str, out: Path) -> list[Any]:
    case = options.case
    model = case / f"{case.name}.pt2"
    recipe = out / "recipe.toml"
    recipe.write_text(f'version = 1\nscheme = "{options.scheme}"\n{rule}')
    samples = spread_list(case / "calibration.txt", options.samples, out)
    quantized = hexcast("quantize", "-a", model, "-i", samples, "--recipe", recipe, "-o", out)["quantized"]
    unseen = spread_list(case / "evaluation.txt", 1, out)
    hexcast("compare", "-i", unseen, "--float", model, "--quantized", quantized, "--per_layer", "-o", out)
    return list(json.loads((out / "report.json").read_text())["layers"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a case folder")
    parser.add_argument("--scheme", default="8a8w", choices=FACTORS)
    parser.add_argument("--every", type=int, default=1, help="try only each so many layers")
    parser.add_argument("--samples", type=int, default=128, help="to calibrate on; too few leave other bad ranges")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        layers = sorted(ranked_layers(options, "", Path(name)), key=lambda each: each["depth"])
        for layer in layers:
            if "far too" in layer["cause"]:
                print(f"{layer['tensor']} competes with what is planted: {layer['cause']}")
        tried = [layer for layer in layers if layer["op"] not in ("input", "conversion")][:: options.every]
        found = 0
        for number, layer in enumerate(tried):
            factor = FACTORS[options.scheme][number % 2]
            rule = f'[[rule]]\ntensor = "{layer["tensor"]}"\nrange = {[end * factor for end in layer["range"]]}\n'
            first = ranked_layers(options, rule, Path(name))[0]["tensor"]
            found += first == layer["tensor"]
            print(f"{layer['tensor']} ({layer['module']}) x {factor:.3g}: {first} ranks first", flush=True)
    print(f"{found} of {len(tried)} found")


if __name__ == "__main__":
    main()
