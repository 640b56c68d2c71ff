"""Writes a small model with the PyTorch that runs it, and its input and output beside it.

The files here came from conda-forge's CPU builds. Run it in this folder, so that no other path is recorded.
"""

import numpy as np
import torch
from torch import nn


class Model(nn.Module):
    """It has a parameter that is used twice, buffers of both kinds, a constant, and a view among its weights."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("gain", torch.randn(4, 2)[:, 1], persistent=False)
        self.shift = torch.randn(4)

    def forward(self, x):
        hidden = self.first(self.layers(x).flatten(1)) * self.gain + self.shift
        return self.second(nn.functional.gelu(hidden)).clamp(min=-torch.inf, max=3).softmax(-1)


if __name__ == "__main__":
    torch.manual_seed(0)
    model, x = Model().eval(), torch.randn(2, 3, 6, 6)
    name = "torch-" + ".".join(torch.__version__.split(".")[:2])
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("batch", max=16)}])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, f"{name}.pt2")
    np.savez(f"{name}.npz", x=x.numpy(), y=model(x).detach().numpy())
