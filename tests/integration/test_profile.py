"""Profiles, judged by ExecuTorch's Inspector."""

import csv
import json
import re
import zipfile
from pathlib import Path

import pytest
import torch
from decoders import Saved, random_model
from harness import Lambda, failure, hexcast, run
from torch import nn

FIGURES = {"p10": "p10", "p50": "p50", "p90": "p90", "mean": "avg", "min": "min", "max": "max"}


def inspector_rows(etdump, etrecord=None):
    from executorch.devtools import Inspector

    inspector = Inspector(etdump_path=str(etdump), etrecord=etrecord and str(etrecord))
    rows = inspector.to_dataframe(include_units=False).to_dict("records")
    return [row for row in rows if row["event_name"] != "OPERATOR_CALL"]


def modules_of(row):
    return {list(stack.values())[-1][0] for stack in row["module_hierarchy"].values() if stack}


def assert_same_table(etdump, etrecord=None):
    ours = hexcast("inspect", etdump)["profile"]
    ours = sorted(ours["totals"] + ours["operators"], key=lambda row: (row["name"], row["min"], row["max"]))
    theirs = sorted(inspector_rows(etdump, etrecord), key=lambda row: (row["event_name"], row["min"], row["max"]))
    assert [row["name"] for row in ours] == [row["event_name"] for row in theirs] != []
    for own, other in zip(ours, theirs, strict=True):
        assert [own[name] for name in FIGURES] == pytest.approx([other[name] for name in FIGURES.values()], 1e-12)
        assert (own["delegated"], own["block"]) == (other["is_delegated_op"], other["event_block_name"])
        assert set(own["op_types"]) == set(other["op_types"])
        assert set(own["modules"]) - {""} == modules_of(other) - {""}
    return theirs


@pytest.fixture(scope="module")
def profile(mixed, tmp_path_factory):
    case, pte = mixed
    out = tmp_path_factory.mktemp("profile")
    return hexcast("execute", "-a", pte, "-i", case.list, "-o", out, "--profile", "--iterations", 3)["profiles"][
        "forward"
    ]


@pytest.mark.slow
def test_inspector_opens_our_files_and_has_our_figures(profile):
    rows = assert_same_table(profile["etdump"], profile["etrecord"])
    found = {(op, *modules_of(row), row["is_delegated_op"]) for row in rows for op in row["op_types"]}
    assert {("aten.convolution.default", "body_layers.2", True), ("aten.tanh.default", "on_cpu", False)} <= found
    assert ("aten.linear.default", "head", True) in found
    assert {len(row["raw"]) for row in rows} == {9}


def test_modules_add_up_their_operators(profile):
    for table in ("modules", "op_types"):
        for unit in ("Mcycles", "ms"):
            totals = [sum(row["mean"] for row in profile[each] if row["unit"] == unit) for each in (table, "operators")]
            assert totals[0] == pytest.approx(totals[1]) and totals[0] > 0


def test_the_table_the_csv_and_the_trace_say_where_they_are_from(profile):
    with open(profile["csv"], newline="") as file:
        rows = list(csv.DictReader(file))
    head = next(row for row in rows if (row["table"], row["name"]) == ("module", "head"))
    assert float(head["p90"]) == next(row["p90"] for row in profile["modules"] if row["name"] == "head")
    assert head["delegated"] == "true" and "do not predict" in head["note"]
    text = run("inspect", profile["etdump"]).stdout
    assert "do not predict" in text and re.search(r"^head .* Mcycles +yes .*aten.linear", text, re.MULTILINE)

    events = json.loads(Path(profile["trace"]).read_text())["traceEvents"]
    assert "do not predict" in events[0]["args"]["name"]
    slices = [each for each in events if each["ph"] == "X"]
    calls = [each for each in slices if each["name"] == "DELEGATE_CALL"]
    on_npu = [each for each in slices if "Mcycles" in each["args"]]
    assert len(calls) == 2 and "head" in {each["args"]["module"] for each in on_npu}
    for each in on_npu:
        assert any(call["ts"] <= each["ts"] <= call["ts"] + call["dur"] - each["dur"] + 1e-6 for call in calls)


def test_a_dump_of_executorchs_own_runtime(stock, tmp_path):
    stock.ask("profile_portably", tmp_path)
    rows = assert_same_table(tmp_path / "etdump.etdp", tmp_path / "etrecord.bin")
    assert any(row["op_types"] and modules_of(row) for row in rows)
    (tmp_path / "etrecord.bin").write_bytes(b"PK")
    assert "is not an ETRecord" in failure("inspect", tmp_path / "etdump.etdp")
    (tmp_path / "etrecord.bin").unlink()
    assert_same_table(tmp_path / "etdump.etdp")
    (tmp_path / "cut.etdp").write_bytes((tmp_path / "etdump.etdp").read_bytes()[:200])
    assert "cut short" in failure("inspect", tmp_path / "cut.etdp")


def test_any_operator_and_any_module_name_reach_inspector(save, tmp_path):
    name = "=a(b"
    parts = {name: nn.Hardswish(inplace=True), "norm": nn.GroupNorm(2, 4)}
    case = save(Lambda(lambda self, x: getattr(self, name)(self.norm(x)), **parts), (torch.randn(1, 4, 6, 6),))
    profile = hexcast("execute", "-a", case.compile(), "-o", tmp_path, "--profile")["profiles"]["forward"]
    rows = assert_same_table(profile["etdump"], profile["etrecord"])
    assert {"aten.group_norm.default", "aten.hardswish_.default"} <= {op for row in rows for op in row["op_types"]}
    assert "\"'=a" in Path(profile["csv"]).read_text()

    graph = json.loads(zipfile.ZipFile(profile["etrecord"]).read("edge_dialect_exported_program/forward"))
    node = next(each for each in graph["graph_module"]["graph"]["nodes"] if "hardswish" in each["target"])
    given = {each["name"] for each in node["inputs"]}
    for operator in re.findall(r"`(\w+)`", run("--operators").stdout):
        packet = getattr(torch.ops.aten, operator, None)
        for schema in packet._schemas.values() if packet else []:
            if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip(".")):
                assert {
                    each.name for each in schema.arguments if not (each.has_default_value() or each.kwarg_only)
                } <= given


@pytest.mark.slow
def test_each_method_of_a_language_model(tmp_path):
    bundle = Saved.of(tmp_path / "model", random_model()).build(tmp_path / "bundle")["bundle"]
    result = hexcast("execute", "-a", bundle, "-o", tmp_path, "--profile")
    assert set(result["profiles"]) == {"kv_forward", "prefill_forward"} and "twin" in result["warnings"][0]
    for profile in result["profiles"].values():
        rows = assert_same_table(profile["etdump"], profile["etrecord"])
        assert {"lm_head", "model.layers.1.mlp.down_proj"} <= {name for row in rows for name in modules_of(row)}
    assert "choose one of kv_forward" in failure("execute", "-a", bundle, "--profile", "--method", "decode")
