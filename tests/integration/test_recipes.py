import pytest
import torch
from harness import CHIP, Case, Lambda, failure, hexcast, run_in_pytorch, sqnr
from models import chain, rows
from torch import nn, randn


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    torch.manual_seed(0)
    return Case.export(tmp_path_factory.mktemp("recipes"), chain(), rows(4))


def words_for(case, text, command="build"):
    recipe = case.folder / "recipe.toml"
    recipe.write_bytes(text.encode())
    return [command, "-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / "out", "--recipe", recipe]


def layers_of(result):
    return {layer["module"]: layer for layer in result["layers"] if layer["op"] == "linear"}


def test_rules_set_schemes_by_module_and_op_and_a_later_one_wins(case, stock):
    text = """version = 1
        scheme = "8a8w"
        rule = [
          {op = "linear", scheme = "16a8w"},
          {module = "[24]", scheme = "16a16w"},
          {module = "4", scheme = "fp16"},
        ]"""
    result = hexcast(*words_for(case, text), "--per_layer")
    types = {name: (layer["activation_type"], layer["weight_type"]) for name, layer in layers_of(result).items()}
    assert types == {"0": ("u16", "i8"), "2": ("u16", "i16"), "4": ("fp16", "fp16"), "6": ("u16", "i8")}
    assert sqnr(run_in_pytorch(result["quantized"], case.samples), stock.run(result["pte"], case.samples)) > 40
    assert stock.cpu_kernels(result["pte"]) == []


def test_a_rule_puts_a_layer_on_the_cpu(case, stock):
    result = hexcast(*words_for(case, 'version = 1\nscheme = "16a8w"\n[[rule]]\nmodule = "2"\ncpu = true'))
    assert {note["module"] for note in result["on_cpu"]} == {"2"}
    assert stock.cpu_kernels(result["pte"]) != []
    assert sqnr(case.expected(), stock.run(result["pte"], case.samples)) > 40


def test_a_rule_fixes_a_range(case):
    result = hexcast(*words_for(case, 'version = 1\n[[rule]]\nmodule = "6"\nrange = [0, 0.05]', "quantize"), status=3)
    [[output], *_] = run_in_pytorch(result["quantized"], case.samples)
    assert (float(output.min()), float(output.max())) == pytest.approx((0, 0.05))


@pytest.mark.parametrize(("mode", "is_fine"), [("share", False), ("requantize", True)])
def test_a_rule_decides_whether_a_cat_shares(save, mode, is_fine):
    def body(m, x):
        fine = m.layer(x)
        return torch.cat([fine, 100 * x]).neg(), fine.abs()

    case = save(Lambda(body, layer=nn.Linear(8, 8)), (randn(32, 8),))
    result = hexcast(
        *words_for(case, f'version = 1\n[[rule]]\nop = "cat"\ncat = "{mode}"', "quantize"), status=0 if is_fine else 3
    )
    assert (sqnr(case.expected(), run_in_pytorch(result["quantized"], case.samples)) > 30) == is_fine


def test_the_search_keeps_the_rules_that_it_is_given(case):
    text = '\ufeffversion = 1\r\n[[rule]]\r\nmodule = "0"\r\nscheme = "fp16"\r\n'
    result = hexcast(*words_for(case, text, "quantize"), "--target_sqnr", 20, status=None)
    assert result["search"]["layers"]["fp16"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('version = 1\n[[rule]]\nmodule = "decoder.*"\ncpu = true', 'line 2: module = "decoder.*" matches nothing'),
        ('version = 1\n[[rule]]\nop = "conv"\ncpu = true', 'op = "conv" matches nothing'),
        ('version = 1\n[[rule]]\nmodule = "0"\nsheme = "fp16"', "line 4: unknown key sheme"),
        ('version = 1\n[[rule]]\nmodule = "0"\nrange = [3, 1]', "two rising numbers"),
        ('version = 1\nscheme = "7a7w"', "line 2: unknown scheme 7a7w"),
        ('scheme = "8a8w"', "lacks its version"),
        ("version = 3", "upgrade hexcast"),
        ("version = ", "a recipe is TOML"),
        ("version = 1\n[/rule]", "line 2"),
        ("version = 1\nscheme = é", "line 2"),
        ('\ufeffversion = 1\r\nscheme = "7a7w"\r\n', "line 2: unknown scheme 7a7w"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_cause(case, text, message):
    assert message in failure(*words_for(case, text, "quantize"))


def test_a_recipe_may_name_a_tensor_that_a_rewrite_has_replaced(tmp_path):
    model = Lambda(lambda m, x: m.out(x).softmax(-1).log(), out=nn.Linear(8, 4))
    case = Case.save(tmp_path, torch.export.export(model, (randn(2, 8),)), [(randn(2, 8),)])
    rule = 'version = 1\nscheme = "16a8w"\n[[rule]]\ntensor = "{}"\nscheme = "fp16"'
    assert hexcast(*words_for(case, rule.format("softmax"), "quantize"))["scheme"] == "16a8w"
    assert "matches nothing" in failure(*words_for(case, rule.format("softmux"), "quantize"))
