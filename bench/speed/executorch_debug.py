"""ExecuTorch's CLI, with the compile spec that makes Qualcomm's compiler log the bytes that a graph moves."""

from functools import partial

from executorch.examples.qualcomm.util_scripts import cli

if __name__ == "__main__":
    cli.generate_qnn_executorch_compiler_spec = partial(cli.generate_qnn_executorch_compiler_spec, debug=True)
    cli.main()
