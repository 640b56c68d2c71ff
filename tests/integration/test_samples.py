"""Tensor files and input lists, as users save them."""

import os
import pickle

import numpy as np
import pytest
import torch
from harness import failure, function, sqnr
from torch import randn

X = torch.arange(24.0).view(2, 3, 4)

WRITERS = {
    "transposed.pt": lambda path: torch.save(X.permute(2, 0, 1).contiguous().permute(1, 2, 0), path),
    "slice.pt": lambda path: torch.save(torch.cat([X + 1, X], 2)[..., 4:], path),
    "parameter.pt": lambda path: torch.save(torch.nn.Parameter(X), path),
    "tuple.pt": lambda path: torch.save((X,), path),
    "half.pt": lambda path: torch.save(X.half(), path),
    "plain.npy": lambda path: np.save(path, X.numpy()),
    "double.npy": lambda path: np.save(path, X.double().numpy()),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X.numpy())),
    "bytes.raw": lambda path: X.numpy().tofile(path),
}


@pytest.fixture
def case(save):
    return save(function(lambda x: x + 1), (X,))


def refusal(case):
    return failure("execute", "-a", case.model, "-i", case.list, "-o", case.folder / "out")


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_tensor_file(case, name):
    WRITERS[name](case.folder / name)
    case.list.write_text(name)
    assert sqnr(case.expected(), case.execute()) > 100


@pytest.mark.parametrize(
    "text", ['\ufeff"my x.pt"\r\n\r\n', "# one\rmy x.pt\r", '# samples\n\t"my x.pt" \n', "my x.pt"]
)
def test_lists_from_editors(case, text):
    torch.save(X, case.folder / "my x.pt")
    case.list.write_bytes(text.encode())
    assert sqnr(case.expected(), case.execute()) > 100


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no sample"),
        ("gone.pt", "gone.pt"),
        ("input_0_0.pt input_0_0.pt", "1 input"),
        ("other:=input_0_0.pt", "other"),
    ],
)
def test_a_wrong_list_is_named(case, text, words):
    case.list.write_text(text)
    assert words in refusal(case) and "samples.txt" in refusal(case)


def test_a_sample_of_the_wrong_shape_names_both_shapes(case):
    torch.save(randn(3, 4), case.folder / "input_0_0.pt")
    message = refusal(case)
    assert "input_0_0.pt" in message and "[2, 3, 4]" in message and "[3, 4]" in message


def test_a_pickle_never_runs_code(case):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(case.folder / "made"),)

    for write in [torch.save, lambda value, path: path.write_bytes(pickle.dumps(value))]:
        write(Payload(), case.folder / "input_0_0.pt")
        assert "input_0_0.pt" in refusal(case)
        assert not (case.folder / "made").exists()


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_files_that_are_cut_short_are_named(case, share):
    for path in [case.compile(), case.folder / "input_0_0.pt", case.model]:
        data = path.read_bytes()
        path.write_bytes(data[: int(len(data) * share)])
        model = case.model if path.suffix == ".pt" else path
        assert path.name in failure("execute", "-a", model, "-i", case.list, "-o", case.folder / "out")
