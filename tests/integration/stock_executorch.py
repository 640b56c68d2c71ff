"""Serves harness.StockRuntime: pickled calls on standard input, and their results on standard output."""

import os
import pickle
import sys
import traceback
from pathlib import Path


def run(pte, samples, name):
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)
    method = program.load_method(name)
    return [[each.clone() for each in method.execute([x.contiguous() for x in sample])] for sample in samples]


def run_decoder(*arguments):
    sys.path.append(str(Path(__file__).parents[2] / "bench"))
    import stock_decoder

    return stock_decoder.run_decoder(*arguments)


def constants(pte, names):
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)
    return [program.load_method(name).execute([])[0] for name in names]


def profile_portably(folder):
    """Writes ExecuTorch's own ETDump and ETRecord of a model that runs on its CPU kernels."""
    import torch
    from executorch import exir
    from executorch.runtime import Runtime

    model, sample = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU()), (torch.randn(2, 4),)
    lowered = exir.to_edge_transform_and_lower(
        torch.export.export(model, sample), generate_etrecord=True
    ).to_executorch()
    lowered.get_etrecord().save(str(folder / "etrecord.bin"))
    program = Runtime.get().load_program(lowered.buffer, enable_etdump=True, debug_buffer_size=1 << 20)
    method = program.load_method("forward")
    for _ in range(5):
        method.execute(sample)
    program.write_etdump_result_to_file(str(folder / "etdump.etdp"), str(folder / "debug.bin"))


def cpu_kernels(pte):
    from executorch.exir._serialize._program import deserialize_pte_binary

    plans = deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan
    return sorted(kernel.name for plan in plans for kernel in plan.operators)


def compile_specs(pte):
    """For each delegate of the first method: its settings as ExecuTorch reads them."""
    from executorch.backends.qualcomm.serialization.qc_schema_serialize import flatbuffer_to_option
    from executorch.exir._serialize._program import deserialize_pte_binary

    found = []
    for delegate in deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan[0].delegates:
        options = flatbuffer_to_option(delegate.compile_specs[0].value)
        htp = options.backend_options.htp_options
        own = {"shared_buffer": options.shared_buffer, "performance_mode": htp.performance_mode.name}
        found.append(own | {"use_multi_contexts": htp.use_multi_contexts, "max_sf_buf_size": htp.max_sf_buf_size})
    return found


def cli(*words):
    from executorch.examples.qualcomm.util_scripts import cli as program

    # Its picture of the graph needs Graphviz, and no test looks at it.
    program.draw_graph = lambda *arguments: None
    sys.argv = ["cli", *words]
    program.main()


def serve():
    # Qualcomm's libraries print to standard output.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[name](*arguments), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
