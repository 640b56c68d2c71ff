"""Which files are the samples, and in which order."""

import pytest
import torch
from harness import failure, function, hexcast
from PIL import Image


@pytest.fixture
def model(save):
    return save(function(lambda x: x + 0), (torch.zeros(1, 2),)).model


def write_numbered(folder, names):
    """Each sample holds its place in `names`."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        torch.save(torch.tensor([[number, 0.0]]), folder / name)


def order_of(model, samples, **options):
    result = hexcast("execute", "-a", model, "-i", samples, "-o", model.parent / "out", **options)
    assert not result["warnings"]
    return [int(torch.load(path)[0, 0]) for path in result["outputs"]]


@pytest.mark.parametrize(
    "names",
    [
        [f"{number}.pt" for number in range(24)],
        ["output_2_9.pt", "output_2_10.pt", "output_10_0.pt"],
        ["class 2/9.pt", "class 2/10.pt", "class 2-b/0.pt", "class 10/0.pt"],
        ["007.pt", "7.pt", "08.pt", "99999999999999999999.pt", "100000000000000000000.pt", "a.pt"],
    ],
)
def test_numbers_in_names_sort_by_value(model, tmp_path, names):
    write_numbered(tmp_path / "in", names)
    assert order_of(model, tmp_path / "in") == list(range(len(names)))


def test_linked_folders_count_once(model, tmp_path):
    write_numbered(tmp_path, ["in/b/0.pt", "elsewhere/0.pt", "in/d/0.pt", "no_sample.pt"])
    links = {"in/a": "d", "in/c": "../elsewhere", "in/b/self": ".", "in/b/up": "../..", "elsewhere/back": "../in"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert order_of(model, tmp_path / "in") == [0, 1, 2]
    (tmp_path / "in/e").symlink_to("../unmounted")
    assert "in/e is broken" in failure("execute", "-a", model, "-i", tmp_path / "in", "-o", tmp_path / "out")


def test_a_name_in_two_places_must_mean_one_sample(model, tmp_path):
    write_numbered(tmp_path, ["x.pt", "data/x.pt"])
    (tmp_path / "data/list.txt").write_text("x.pt")
    message = failure("execute", "-a", model, "-i", "data/list.txt", cwd=tmp_path)
    assert "both in the working directory and beside the list" in message and "data/x.pt" in message
    assert order_of(model, "list.txt", cwd=tmp_path / "data") == [1]
    (tmp_path / "x.pt").write_bytes((tmp_path / "data/x.pt").read_bytes())
    assert order_of(model, "data/list.txt", cwd=tmp_path) == [1]


def test_a_folder_holds_photos_or_tensors(save, tmp_path):
    case = save(function(torch.neg), (torch.zeros(1, 3, 4, 4),))
    (folder := tmp_path / "in").mkdir()
    Image.new("RGB", (4, 4)).save(folder / "a.png")
    words = ["execute", "-a", case.model, "-i", folder, "--mean", "0.5", "-o", folder]
    for _ in range(2):
        assert len(hexcast(*words)["outputs"]) == 1
    torch.save(case.samples[0], folder / "b.pt")
    assert "both photos" in failure(*words)


def test_a_label_belongs_to_one_file(model, tmp_path):
    write_numbered(tmp_path / "in", ["cats/1.pt", "dogs/1.pt"])
    (tmp_path / "labels.txt").write_text("1.pt 0")
    words = ["compare", "--float", model, "--quantized", model, "-i", "in", "--labels", "labels.txt"]
    assert "in/cats/1.pt or in/dogs/1.pt" in failure(*words, cwd=tmp_path)
