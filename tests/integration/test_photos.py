"""Photos as samples, labels, and .pte files that take pixels."""

import pytest
import torch
from harness import CHIP, Case, failure, function, hexcast, sqnr
from PIL import ExifTags, Image, ImageOps
from torch import nn
from torchvision import transforms

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALIZE = transforms.Normalize(MEAN, DEVIATION)
SIDE = 28
PHOTOS = {
    "a.jpg": ("RGB", (90, 61)),
    "b.JPEG": ("L", (40, 77)),
    "c.png": ("RGBA", (33, 33)),
    "more/d.png": ("P", (19, 24)),
    "more/e.jpg": ("CMYK", (50, 45)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("photos")
    (folder / "more").mkdir()
    for name, (mode, size) in PHOTOS.items():
        coarse = transforms.functional.to_pil_image(torch.rand(3, 9, 9))
        coarse.resize(size).convert(mode).save(folder / name)
    return folder


def tensors_by(folder, *steps):
    return [transforms.Compose(steps)(Image.open(folder / name).convert("RGB"))[None] for name in PHOTOS]


def imagenet_tensors(folder):
    return tensors_by(folder, transforms.Resize(32), transforms.CenterCrop(SIDE), transforms.ToTensor(), NORMALIZE)


def execute(model, folder, out, *flags):
    hexcast("execute", "-a", model, "-i", folder, "-o", out, *flags)
    return [torch.load(out / f"output_{number}_0.pt") for number in range(len(PHOTOS))]


def letterbox(photo):
    fitted = ImageOps.contain(photo, (SIDE, SIDE), Image.BILINEAR)
    canvas = Image.new("RGB", (SIDE, SIDE), (114, 114, 114))
    canvas.paste(fitted, ((SIDE - fitted.width) // 2, (SIDE - fitted.height) // 2))
    return canvas


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (
            "--preprocess imagenet",
            [transforms.Resize(32), transforms.CenterCrop(SIDE), transforms.ToTensor(), NORMALIZE],
        ),
        (
            "--resize 28x28 --mean 0.5 --std 0.5",
            [transforms.Resize((SIDE, SIDE)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)],
        ),
        (
            "--crop 28 --mean 0.485,0.456,0.406 --std 0.229 0.224 0.225",
            [transforms.CenterCrop(SIDE), transforms.ToTensor(), NORMALIZE],
        ),
        ("--letterbox", [letterbox, transforms.ToTensor()]),
    ],
)
def test_photos_give_torchvisions_tensors(save, folder, flags, steps):
    case = save(function(torch.neg), (torch.zeros(1, 3, SIDE, SIDE),))
    for found, wanted in zip(
        execute(case.model, folder, case.folder, *flags.split()), tensors_by(folder, *steps), strict=True
    ):
        # Pillow's releases differ in which axis they resize first, and so by one grey level.
        levels = 1 if "28x28" in flags else 0
        torch.testing.assert_close(-found, wanted, atol=1e-5 + levels * 2 / 255, rtol=0)


@pytest.mark.parametrize("kind", ["jpg", "png"])
def test_photos_are_turned_as_their_exif_says(save, tmp_path, kind):
    folder = tmp_path / "photos"
    folder.mkdir()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ExifTags.Base.Orientation] = orientation
        photo = transforms.functional.to_pil_image(torch.rand((3, 8, 12) if orientation < 5 else (3, 12, 8)))
        photo.save(folder / f"{orientation}.{kind}", exif=exif)
    case = save(function(lambda x: x + 0), (torch.zeros(1, 3, 8, 12),))
    outputs = hexcast("execute", "-a", case.model, "-i", folder, "-o", tmp_path / "out")["outputs"]
    for photo, output in zip(sorted(folder.iterdir()), outputs, strict=True):
        expected = transforms.functional.to_tensor(ImageOps.exif_transpose(Image.open(photo)))
        assert (torch.load(output)[0] - expected).abs().max() < 1.5 / 255, photo.name


def comparison_with_labels(text, save, folder):
    """The model gives the two samples the classes 2 and 1."""
    case = save(function(lambda x: x * 2), (torch.zeros(1, 3),))
    for number, best in enumerate([2, 1]):
        torch.save(torch.eye(3)[best], folder / f"{number}.pt")
    case.list.write_text("0.pt\n1.pt")
    (folder / "labels.csv").write_bytes(text.encode())
    forms = ["--float", case.model, "--quantized", case.quantize("8a8w")]
    return ["compare", "-i", case.list, *forms, "--labels", folder / "labels.csv", "-o", folder]


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffile,label\r\n0.pt,2\r\n1.pt,0\r\n,\r\n",
        '"1.pt";"0"\n"0.pt";"2"\n',
        "label\n2.0\n0.0\n",
        "0.pt\t2\t\r1.pt\t0\t\r",
        "2.000000000000000000e+00\n0.000000000000000000e+00\n",
        "Class,File\n0,1.pt\n2,0.pt\n",
        ',path,label,note,fold\n0,1.pt,0,"blurred, dark",1\n1,0.pt,2,,1\n',
        "sep=;\nValidation set of 2026\nfile;target\n0.pt;2\n1.pt;0\n",
        ",label\n0,2\n1,0\n",
        "file,class,label\n0.pt,cat,2\n1.pt,dog,0\n",
        "label,,\n2,,\n0,,\n",
    ],
)
def test_labels_from_spreadsheets(save, tmp_path, text):
    assert hexcast(*comparison_with_labels(text, save, tmp_path))["top1"]["float"]["percent"] == 50


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,fold\n2,1\n0,1\n", "none names a file"),
        ("file,label,target\n0.pt,2,2\n1.pt,0,1\n", "give different classes"),
        ("id,fold,label\n7,1,2\n8,1,0\n", "none names a file"),
        (",label\n1,0\n0,2\n", "has no line for"),
        ("file,label,fold\n0.pt,cat,1\n1.pt,dog,1\n", 'line 2 needs a class number under "label"'),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(save, tmp_path, text, cause):
    assert cause in failure(*comparison_with_labels(text, save, tmp_path))


def test_a_photo_of_the_wrong_size_or_a_cut_one_is_named(save, folder):
    case = save(function(torch.neg), (torch.zeros(1, 3, SIDE, SIDE),))
    words = ["execute", "-a", case.model, "-o", case.folder / "out", "-i"]
    assert "a.jpg" in (message := failure(*words, folder)) and "--preprocess imagenet" in message
    for name in ("a.jpg", "c.png"):
        (case.folder / name).mkdir()
        whole = (folder / name).read_bytes()
        (case.folder / name / name).write_bytes(whole[: len(whole) * 3 // 4])
        assert name in failure(*words, case.folder / name, "--preprocess", "imagenet")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory, folder):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 50))
    return Case.export(tmp_path_factory.mktemp("classifier"), module, [(x,) for x in imagenet_tensors(folder)])


@pytest.mark.parametrize("by_name", [False, True])
def test_labels_give_top1(classifier, folder, tmp_path, by_name):
    classes = [int(scores.argmax()) for [scores] in classifier.expected()]
    classes[1] = (classes[1] + 1) % 50
    lines = (
        [f"{name},{label}" for name, label in zip(PHOTOS, classes, strict=True)][::-1] if by_name else map(str, classes)
    )
    (tmp_path / "labels.txt").write_text("\r\n".join(lines))
    files = [
        "--float",
        classifier.model,
        "--quantized",
        classifier.quantize("16a16w"),
        "--labels",
        tmp_path / "labels.txt",
    ]
    result = hexcast("compare", "-i", folder, "--preprocess", "imagenet", *files, "-o", tmp_path)
    assert result["top1"] == {form: {"percent": 80, "samples": 5} for form in ("float", "quantized")}


@pytest.mark.parametrize(
    ("scheme", "chip", "floor"), [("8a8w", "QCM6490", 30), ("16a8w", CHIP, 40), ("fp16", CHIP, 50)]
)
@pytest.mark.parametrize("flags", ["--input_uint8", "--input_channels_last", "--input_uint8 --input_channels_last"])
@pytest.mark.slow
def test_the_pte_takes_pictures_as_a_camera_gives_them(classifier, folder, stock, tmp_path, scheme, chip, floor, flags):
    words = ["-a", classifier.model, "-i", folder, "--preprocess", "imagenet", "-m", chip, "-c", scheme, "-o", tmp_path]
    result = hexcast("build", *words, *flags.split())
    assert result["sqnr_db"]["float_vs_compiled"] > floor and result["on_cpu"] == result["warnings"] == []

    pictures = imagenet_tensors(folder)
    if "uint8" in flags:
        pictures = tensors_by(folder, transforms.Resize(32), transforms.CenterCrop(SIDE), transforms.PILToTensor())
    if "channels_last" in flags:
        pictures = [each.permute(0, 2, 3, 1).contiguous() for each in pictures]
    outputs = stock.run(result["pte"], [(each,) for each in pictures])
    assert sqnr(classifier.expected(), outputs) > floor
    assert sqnr(outputs, [[each] for each in execute(result["pte"], folder, tmp_path, "--preprocess", "imagenet")]) > 60
