"""One check for a model in all its forms."""

import torch
from harness import Case, sqnr


def check_everywhere(module, samples, folder, stock, floors, flags=("--no_fallback",)):
    """On the host before and after decomposition, and compiled in each scheme that has a floor."""
    program = torch.export.export(module.eval(), samples[0])
    case = Case.save(folder / "default", program, samples)
    expected = case.expected()
    assert sqnr(expected, case.execute()) > 90
    core = Case.save(folder / "core", program.run_decompositions(), samples)
    assert sqnr(core.expected(), core.execute()) > 90
    for scheme, floor in floors.items():
        assert sqnr(expected, stock.run(case.compile(scheme, *flags), samples)) > floor
