"""Times what export_onnx.py wrote in ONNX Runtime: time_onnxruntime.py FOLDER CALLS OUTPUT."""

import os
import sys
from pathlib import Path

import numpy
import onnxruntime

from speed.timing import print_times


def main(folder: str, calls: str, output: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, providers=["CPUExecutionProvider"])
    arrays = numpy.load(Path(folder, "inputs.npz")).values()
    inputs = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    print_times(lambda: session.run(None, inputs), int(calls))[0].tofile(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
