"""Tensor files and input lists, as users save them."""

import os
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from harness import Case, failure, function, hexcast, sqnr
from torch import randn

X = torch.arange(24.0).view(2, 3, 4)


def save_as_on_a_gpu(tensor, path):
    """The place of a storage is only a tag in the pickle."""
    with mock.patch("torch.serialization.location_tag", return_value="cuda:0"):
        torch.save(tensor, path)
    assert b"cuda:0" in path.read_bytes()


WRITERS = {
    "transposed.pt": lambda path: torch.save(X.permute(2, 0, 1).contiguous().permute(1, 2, 0), path),
    "slice.pt": lambda path: torch.save(torch.cat([X + 1, X], 2)[..., 4:], path),
    "parameter.pt": lambda path: torch.save(torch.nn.Parameter(X), path),
    "tuple.pt": lambda path: torch.save((X,), path),
    "half.pt": lambda path: torch.save(X.half(), path),
    "plain.npy": lambda path: np.save(path, X.numpy()),
    "double.npy": lambda path: np.save(path, X.double().numpy()),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X.numpy())),
    "double.pt": lambda path: torch.save(X.double(), path),
    "bfloat.pt": lambda path: torch.save(X.bfloat16(), path),
    "dict.pt": lambda path: torch.save({"any name": X}, path),
    "gpu.pt": lambda path: save_as_on_a_gpu(X, path),
    "big_endian.npy": lambda path: np.save(path, X.numpy().astype(">f4")),
    "plain.npz": lambda path: np.savez(path, X.numpy()),
    "compressed.npz": lambda path: np.savez_compressed(path, x=X.numpy()),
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
    "text",
    [
        '\ufeff"my x.pt"\r\n\r\n',
        "# one\rmy x.pt\r",
        '# samples\n\t"my x.pt" \n',
        "my x.pt",
        "'my x.pt'",
        "my x.pt  # the first",
        "my x.pt,\r\n,\r\n",
        ".\\my x.pt",
    ],
)
def test_lists_from_editors(case, text):
    torch.save(X, case.folder / "my x.pt")
    case.list.write_bytes(text.encode())
    assert sqnr(case.expected(), case.execute()) > 100


def test_a_list_in_utf16_is_named(case):
    case.list.write_text("input_0_0.pt", encoding="utf-16")
    assert "UTF-16" in refusal(case) and "samples.txt" in refusal(case)


class Weigh(torch.nn.Module):
    def forward(self, pixels, mask):
        return pixels * 2 - mask


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Three samples of a model with two inputs that could be mistaken for each other."""
    torch.manual_seed(0)
    return Case.export(
        tmp_path_factory.mktemp("pair"), Weigh(), [(randn(1, 3, 4, 5), randn(1, 3, 4, 5)) for _ in range(3)]
    )


def outputs_for(case, samples, folder, **options):
    result = hexcast("execute", "-a", case.model, "-i", samples, "-o", folder / "out", **options)
    return [[torch.load(path)] for path in result["outputs"]], result["warnings"]


def savez(value, path):
    with path.open("wb") as file:
        np.savez(file, **value) if isinstance(value, dict) else np.savez(file, *value)


LAYOUTS = {
    "tuple": lambda pixels, mask: (pixels, mask),
    "dict": lambda pixels, mask: {"mask": mask, "pixels": pixels},
    "no batch axis": lambda pixels, mask: (pixels[0], mask[0]),
    "channels last in memory": lambda pixels, mask: (pixels.contiguous(memory_format=torch.channels_last), mask),
}


@pytest.mark.parametrize("write", [torch.save, savez])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_inputs_in_one_file(pair, tmp_path, write, layout):
    for number, sample in enumerate(pair.samples):
        write(LAYOUTS[layout](*sample), tmp_path / f"{number}.{'npz' if write is savez else 'pt'}")
    (tmp_path / "list.txt").write_text("\n".join(sorted(path.name for path in tmp_path.iterdir())))
    for samples in (tmp_path, tmp_path / "list.txt"):
        outputs, warnings = outputs_for(pair, samples, tmp_path)
        assert sqnr(pair.expected(), outputs) > 100 and not warnings


@pytest.mark.parametrize("join", [torch.cat, torch.stack])
def test_a_batch_is_its_samples(pair, tmp_path, join):
    pixels, masks = map(join, zip(*pair.samples, strict=True))
    torch.save(pixels[:2], tmp_path / "pixels.pt")
    np.save(tmp_path / "masks.npy", masks[:2])
    torch.save((pixels[2:], masks[2:]), tmp_path / "rest.pt")
    (tmp_path / "list.txt").write_text("pixels.pt masks.npy\nrest.pt")
    assert sqnr(pair.expected(), outputs_for(pair, tmp_path / "list.txt", tmp_path)[0]) > 100
    quantize = ["quantize", "-a", pair.model, "-o", tmp_path]
    clean = Path(hexcast(*quantize, "-i", pair.list)["quantized"]).read_bytes()
    assert Path(hexcast(*quantize, "-i", tmp_path / "list.txt")["quantized"]).read_bytes() == clean


@pytest.mark.parametrize(
    "layout",
    [
        lambda pixels, mask: (pixels, mask, torch.tensor([7])),
        lambda pixels, mask: {"labels": torch.tensor([7]), "pixels": pixels, "mask": mask},
        lambda pixels, mask: (pixels[0].permute(1, 2, 0), mask),
    ],
)
def test_what_has_one_reading_needs_no_warning(pair, tmp_path, layout):
    torch.save(layout(*pair.samples[0]), tmp_path / "sample.pt")
    outputs, warnings = outputs_for(pair, tmp_path / "sample.pt", tmp_path)
    assert sqnr(pair.expected()[:1], outputs) > 100 and not warnings


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        (lambda x: {"image": x, "mask": x}, "(image, mask), but the model takes 2 inputs (pixels, mask)"),
        (lambda x: (x, x, x), "holds 3 tensors"),
        (lambda x: x, "holds 1 tensor"),
        (lambda x: (x, torch.cat([x, x])), "has 2 samples for the input mask, but 1 for pixels"),
        (lambda x: (x, x.to(torch.uint8)), "uint8"),
    ],
)
def test_a_file_that_fits_no_way_is_refused(pair, tmp_path, layout, words):
    torch.save(layout(pair.samples[0][0]), tmp_path / "sample.pt")
    message = failure("execute", "-a", pair.model, "-i", tmp_path / "sample.pt", "-o", tmp_path)
    assert words in message and "sample.pt" in message


@pytest.mark.parametrize(
    "line",
    [
        '"größe 1.pt" "遮罩 1.pt"',
        'mask:="遮罩 1.pt"\tpixels:="größe 1.pt"',
        "größe 1.pt\t遮罩 1.pt",
        "größe 1.pt,遮罩 1.pt",
        '"größe 1.pt";"遮罩 1.pt"',
    ],
)
@pytest.mark.parametrize("beside_the_list", [True, False])
def test_lines_of_two_files(pair, tmp_path, line, beside_the_list):
    (tmp_path / "here").mkdir()
    for name, tensor in zip(["größe 1.pt", "遮罩 1.pt"], pair.samples[0], strict=True):
        torch.save(tensor, tmp_path / ("." if beside_the_list else "here") / name)
    (tmp_path / "list.txt").write_text(line, encoding="utf-8")
    assert sqnr(pair.expected()[:1], outputs_for(pair, tmp_path / "list.txt", tmp_path, cwd=tmp_path / "here")[0]) > 100


def test_nan_stops_calibration_and_is_a_warning_in_a_run(case):
    torch.save(X.where(X != 5, torch.nan), case.folder / "broken.pt")
    case.list.write_text("input_0_0.pt\nbroken.pt")
    words = ["-a", case.model, "-i", case.list, "-o", case.folder / "out"]
    for message in (failure("quantize", *words), hexcast("execute", *words)["warnings"][0]):
        assert "broken.pt" in message and "NaN" in message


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


def test_a_longer_sequence_is_not_cut_into_samples(save, tmp_path):
    case = save(function(lambda x: x.cumsum(0)), (randn(8, 1, 16),))
    x = randn(16, 1, 16)
    torch.save(x, case.folder / "input_0_0.pt")
    assert "2 samples or one longer sequence; stack samples as [2, 8, 1, 16]" in refusal(case)
    torch.save(x.view(2, 8, 1, 16), case.folder / "input_0_0.pt")
    assert sqnr([[part.cumsum(0)] for part in x.split(8)], outputs_for(case, case.list, tmp_path)[0]) > 100


@pytest.mark.parametrize("shape", [(3, 8, 8), (3, 3, 8)])
def test_channels_last_is_refused_where_the_sizes_allow_another_reading(save, shape):
    case = save(function(torch.neg), (randn(1, *shape),))
    torch.save(randn(shape).movedim(0, -1), case.folder / "input_0_0.pt")
    assert "movedim(-1, -3)" in refusal(case)


def test_a_list_of_unequal_batches_loses_none_silently(save):
    case = save(function(torch.neg), (randn(1, 4),))
    torch.save([randn(8, 4), randn(3, 4)], case.folder / "input_0_0.pt")
    assert "stack samples into one tensor" in refusal(case)


def test_int64_values_must_fit_the_npu(save):
    case = save(function(lambda ids: ids + 1), (torch.tensor([[-(2**31), 2**31 - 2]]),))
    pte = case.compile()
    assert sqnr(case.expected(), case.execute(pte)) > 100
    torch.save(torch.tensor([[0, 2**32 + 5]]), case.folder / "input_0_0.pt")
    assert case.execute()[0][0].tolist() == [[1, 2**32 + 6]]
    for command, model in [("execute", pte), ("quantize", case.model)]:
        assert "holds 4294967301" in failure(command, "-a", model, "-i", case.list, "-o", case.folder / "out")


def test_int64_values_from_a_cpu_kernel_must_fit_the_npu(save):
    case = save(function(lambda ids: (ids ^ (1 << 40)) + ids), (torch.tensor([[1, 2]]),))
    pte = case.compile("fp16", "--emulate", 0)
    assert "32 bits" in failure("execute", "-a", pte, "-i", case.list, "-o", case.folder / "out")


@pytest.mark.parametrize(
    "flags", ["--mean 0.5", "--preprocess imagenet", "--profile", "--verbose", "--shared_buffer", "--host lab"]
)
def test_a_flag_without_an_effect_is_refused(case, flags):
    message = failure("execute", "-a", case.model, "-i", case.list, *flags.split(), status=2, cwd=case.folder)
    assert f"{flags.split()[0]} has no effect" in message
