"""The keywords of each command, which are its long flags. `hexcast COMMAND --help` says what each means."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

PathLike: TypeAlias = str | os.PathLike[str]


class Common(TypedDict, total=False):
    threads: int


class Output(Common, total=False):
    output_folder: PathLike


class Chip(TypedDict, total=False):
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int


class Shapes(TypedDict, total=False):
    shape: Mapping[str, Sequence[int]]


class Libraries(TypedDict, total=False):
    qnn: PathLike
    timeout: float
    verbose: bool


class Cache(TypedDict, total=False):
    no_cache: bool


class Emulation(TypedDict, total=False):
    emulate: int


class SharedBuffer(TypedDict, total=False):
    shared_buffer: bool


class Normalization(TypedDict, total=False):
    preprocess: str
    mean: float | Sequence[float]
    std: float | Sequence[float]


class Measured(Normalization, total=False):
    labels: PathLike | Sequence[int]
    expected: PathLike
    resize: int | Sequence[int]
    crop: int | Sequence[int]
    letterbox: bool


class Device(SharedBuffer, total=False):
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int


class Quantize(Output, Chip, Shapes, Cache, Measured, total=False):
    config: str
    scheme: str
    target_sqnr: float
    target_top1_drop: float
    recipe: PathLike
    refine: bool
    activation_observer: str
    per_tensor: bool
    per_channel_embedding: bool
    act_symmetric: bool
    eps: float


class Compile(Output, Chip, Shapes, Cache, Libraries, Normalization, Emulation, Device, total=False):
    no_fallback: bool
    input_uint8: bool
    input_channels_last: bool
    tune: bool


class Compare(Output, Libraries, Measured, Emulation, Device, total=False):
    per_layer: bool


class Build(Quantize, Compile, Compare, total=False):
    pass


class Inspect(Common, Chip, Shapes, Libraries, total=False):
    etrecord: PathLike


class LlmSettings(Output, Chip, Cache, Libraries, SharedBuffer, total=False):
    ptq: str
    kv_bits: int
    calibration: PathLike
    calibration_tokens: int
    model_mode: str
    prefill_ar_len: int
    max_seq_len: int
    no_weight_sharing: bool
    num_sharding: int
    lora: PathLike
    checkpoint: PathLike
    params: PathLike
    tokenizer_model: PathLike
    model_size: str


class LlmBuild(LlmSettings, Emulation, total=False):
    pass


class LlmChoice(LlmSettings, Device, total=False):
    pre_gen_pte: PathLike


class LlmRun(LlmChoice, total=False):
    system_prompt: str
    raw: bool
    on: str
    temperature: float
    top_p: float
    seed: int
    seq_len: int
    ignore_eos: bool
    save_logits: PathLike


class LlmEval(LlmChoice, total=False):
    eval_methods: Sequence[str]
    prompt: str
    text: PathLike
    no_emulate: bool
    float: PathLike
