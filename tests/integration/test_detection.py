"""The mAP of detectors, against pycocotools."""

import json
import random
import shutil

import pytest
from detectors import CATEGORIES, save_detector, save_photos
from harness import CHIP, failure, hexcast
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

PHOTO_FLAGS = ["--letterbox", "--mean", 0]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detection")
    save_photos(folder, 24)
    save_detector(folder / "yolo.pt2", "yolov8")
    return folder


def compare_words(model, data, out, *flags):
    return ["compare", "--float", model, "--quantized", model, "-i", data / "photos", "-o", out, *PHOTO_FLAGS, *flags]


def by_pycocotools(annotations, folder, form):
    truth = COCO(annotations)
    truth.dataset["info"] = {}
    found = json.loads((folder / "report_detections.json").read_text())[form]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.params.imgIds = sorted({each["image_id"] for each in found})
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return pytest.approx({"map": evaluation.stats[0], "map50": evaluation.stats[1]}, abs=1e-9)


def figures_of(result, form):
    return {key: result["map"][form][key] for key in ("map", "map50")}


@pytest.mark.parametrize("head", ["detr", "detr_sigmoid", "yolov5", "yolov8", "rows", "boxes"])
@pytest.mark.slow
def test_each_head_finds_the_objects_in_the_photos_own_pixels(data, tmp_path, head):
    words = compare_words(save_detector(tmp_path / "model.pt2", head), data, tmp_path / "out")
    named = ["--detector", head] if head == "detr_sigmoid" else []
    if head in ("rows", "boxes"):
        assert "give --class_numbers ids or" in failure(*words, "--annotations", data / "coco.json")
        named = ["--class_numbers", "positions"]
    result = hexcast(*words, *named, "--annotations", data / "coco.json")
    assert result["detector"] == head
    assert result["map"]["float"]["map50"] > 0.99 and 0.6 < result["map"]["float"]["map"] < 0.95
    assert figures_of(result, "float") == by_pycocotools(data / "coco.json", tmp_path / "out", "float")


def test_crowds_and_wrong_annotations_count_as_in_pycocotools(data, tmp_path):
    coco, choose = json.loads((data / "coco.json").read_text()), random.Random(1)
    for each in list(coco["annotations"]):
        each["iscrowd"] = int(choose.random() < 0.2)
        if choose.random() < 0.2:
            each["category_id"] = choose.choice(CATEGORIES)
        if choose.random() < 0.3:
            near = [value + choose.uniform(-8, 8) for value in each["bbox"]]
            coco["annotations"].append(each | {"bbox": near, "iscrowd": 0, "id": len(coco["annotations"]) + 1})
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    result = hexcast(*compare_words(data / "yolo.pt2", data, tmp_path / "out", "--annotations", tmp_path / "coco.json"))
    assert result["map"]["float"]["map50"] < 0.9
    assert figures_of(result, "float") == by_pycocotools(tmp_path / "coco.json", tmp_path / "out", "float")


def test_yolos_labels_and_roboflows_file_give_the_map_of_cocos_file(data, tmp_path):
    words = compare_words(data / "yolo.pt2", data, tmp_path)
    coco = json.loads((data / "coco.json").read_text())
    coco["categories"] = [{"id": 0, "name": "all"}, *({"id": each, "supercategory": "all"} for each in CATEGORIES)]
    (tmp_path / "roboflow.json").write_text(json.dumps(coco))
    wanted = figures_of(hexcast(*words, "--annotations", data / "coco.json"), "float")
    assert figures_of(hexcast(*words, "--annotations", tmp_path / "roboflow.json"), "float") == wanted
    words = ["quantize", "-a", data / "yolo.pt2", "-i", data / "photos", *PHOTO_FLAGS, "-c", "16a8w", "-o", tmp_path]
    assert figures_of(hexcast(*words, "--annotations", data / "labels"), "float") == pytest.approx(wanted)


@pytest.mark.slow
def test_a_build_aims_at_the_float_models_detections_and_draws_them(data, tmp_path):
    words = ["build", "-a", data / "yolo.pt2", "-i", data / "photos", *PHOTO_FLAGS, "-m", CHIP, "-o", tmp_path]
    result = hexcast(*words, "--target_map_drop", 1)
    assert result["map"]["float"]["map"] == pytest.approx(1)
    assert result["map"]["compiled"]["map"] >= 0.99 and result["map"]["compiled"]["samples"] == 6
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/jpeg;base64,/9j/") == 6 and page.count('<rect class="tested"') == 12


def test_annotations_that_do_not_fit_are_refused(data, tmp_path):
    words = compare_words(data / "yolo.pt2", data, tmp_path / "out")

    def refusal(change):
        coco = json.loads((data / "coco.json").read_text())
        change(coco)
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        return failure(*words, "--annotations", tmp_path / "coco.json")

    def shift_classes(coco):
        for each in coco["annotations"]:
            each["category_id"] = CATEGORIES[CATEGORIES.index(each["category_id"]) - 1]

    assert "no image whose file_name" in refusal(lambda coco: coco["images"][3].update(file_name="other.png"))
    assert "but the photo is 160 by 120" in refusal(lambda coco: coco["images"][0].update(width=60))
    assert "the model's classes go from 0 to 2" in refusal(lambda coco: coco["categories"].append({"id": 0}))
    assert "number their classes as the model does" in refusal(shift_classes)
    shutil.copytree(data / "labels", tmp_path / "labels")
    (tmp_path / "labels/2.txt").write_text("1 50 60 20 20\n")
    assert "2.txt, line 1: needs a class" in failure(*words, "--annotations", tmp_path / "labels")
    (tmp_path / "labels/more").mkdir()
    (tmp_path / "labels/2.txt").rename(tmp_path / "labels/more/2.txt")
    assert "lies in another sub-folder" in failure(*words, "--annotations", tmp_path / "labels")
    assert "has no .txt file for any photo" in failure(*words, "--annotations", data / "photos")
    assert "the ranges of the head detr" in failure(*words, "--detector", "detr")
    assert not (tmp_path / "out").exists()
