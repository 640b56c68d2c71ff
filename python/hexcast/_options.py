"""The keywords of each command. `make reference` writes this file from the options' declarations."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

PathLike: TypeAlias = str | os.PathLike[str]
Real: TypeAlias = float
Labels: TypeAlias = PathLike | Sequence[int]
Shapes: TypeAlias = Mapping[str, Sequence[int]]


class Build(TypedDict, total=False):
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    config: str
    scheme: str
    target_sqnr: Real
    target_top1_drop: Real
    target_map_drop: Real
    recipe: PathLike | Mapping[str, PathLike]
    no_cache: bool
    refine: bool
    no_refine: bool
    mixed: bool
    hold_out: int
    blocks: int
    activation_observer: str
    per_tensor: bool
    per_channel: bool
    per_row: bool
    per_channel_embedding: bool
    act_symmetric: bool
    eps: Real
    target_latency: Real
    frontier: bool
    labels: Labels | Mapping[str, Labels]
    expected: PathLike | Mapping[str, PathLike]
    detector: str | Mapping[str, str]
    annotations: PathLike | Mapping[str, PathLike]
    class_numbers: str | Mapping[str, str]
    per_layer: bool
    format: str
    no_fallback: bool
    shared_buffer: bool
    input_uint8: bool
    input_channels_last: bool
    quantized_io: bool
    num_sharding: int
    htp_performance_mode: int
    tune: bool
    no_weight_sharing: bool
    emulate: int
    shape: Shapes | Mapping[str, Shapes]
    qnn: PathLike
    timeout: Real
    verbose: bool
    preprocess: str
    mean: Real | Sequence[Real]
    std: Real | Sequence[Real]
    resize: int | Sequence[int]
    crop: int | Sequence[int]
    letterbox: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    threads: int
    dump_ir: bool


class Quantize(TypedDict, total=False):
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    config: str
    scheme: str
    target_sqnr: Real
    target_top1_drop: Real
    target_map_drop: Real
    recipe: PathLike
    no_cache: bool
    refine: bool
    no_refine: bool
    mixed: bool
    hold_out: int
    blocks: int
    activation_observer: str
    per_tensor: bool
    per_channel: bool
    per_row: bool
    per_channel_embedding: bool
    act_symmetric: bool
    eps: Real
    labels: Labels
    expected: PathLike
    detector: str
    annotations: PathLike
    class_numbers: str
    shape: Shapes
    preprocess: str
    mean: Real | Sequence[Real]
    std: Real | Sequence[Real]
    resize: int | Sequence[int]
    crop: int | Sequence[int]
    letterbox: bool
    threads: int
    dump_ir: bool


class Compile(TypedDict, total=False):
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    format: str
    no_fallback: bool
    shared_buffer: bool
    input_uint8: bool
    input_channels_last: bool
    quantized_io: bool
    num_sharding: int
    htp_performance_mode: int
    tune: bool
    no_cache: bool
    shape: Shapes
    emulate: int
    qnn: PathLike
    timeout: Real
    verbose: bool
    preprocess: str
    mean: Real | Sequence[Real]
    std: Real | Sequence[Real]
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    threads: int
    dump_ir: bool


class Execute(TypedDict, total=False):
    output_folder: PathLike
    warm_up: int
    iterations: int
    iteration: int
    profile: bool
    method: str
    soc: str
    soc_model: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    preprocess: str
    mean: Real | Sequence[Real]
    std: Real | Sequence[Real]
    resize: int | Sequence[int]
    crop: int | Sequence[int]
    letterbox: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    threads: int
    dump_ir: bool


class Compare(TypedDict, total=False):
    method: str
    output_folder: PathLike
    emulate: int
    per_layer: bool
    labels: Labels
    expected: PathLike
    detector: str
    annotations: PathLike
    class_numbers: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    preprocess: str
    mean: Real | Sequence[Real]
    std: Real | Sequence[Real]
    resize: int | Sequence[int]
    crop: int | Sequence[int]
    letterbox: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    threads: int
    dump_ir: bool


class Inspect(TypedDict, total=False):
    method: str
    etrecord: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    shape: Shapes
    qnn: PathLike
    timeout: Real
    verbose: bool
    threads: int
    dump_ir: bool


class Cut(TypedDict, total=False):
    inputs: Sequence[str]
    outputs: Sequence[str]
    output_folder: PathLike
    shape: Shapes
    threads: int


class Doctor(TypedDict, total=False):
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    threads: int


class LlmBuild(TypedDict, total=False):
    lora: PathLike
    checkpoint: PathLike
    params: PathLike
    tokenizer_model: PathLike
    model_size: str
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    ptq: str
    target_sqnr: Real
    target_perplexity_rise: Real
    target_size: Real
    recipe: PathLike
    kv_bits: int
    calibration: PathLike
    calibration_tokens: int
    calibration_images: Sequence[str]
    model_mode: str
    prefill_ar_len: int
    prefill_seq_len: int
    max_seq_len: int
    kv_seq_len: int
    max_context_len: int
    shorter_contexts: int | Sequence[int]
    no_weight_sharing: bool
    num_sharding: int
    shared_buffer: bool
    htp_performance_mode: int
    no_cache: bool
    qnn: PathLike
    timeout: Real
    verbose: bool
    emulate: int
    threads: int
    dump_ir: bool


class LlmRun(TypedDict, total=False):
    image: Sequence[str]
    system_prompt: str
    raw: bool
    on: str
    temperature: Real
    top_p: Real
    seed: int
    seq_len: int
    ignore_eos: bool
    save_logits: PathLike
    speculate: bool
    draft: PathLike
    lora: PathLike
    checkpoint: PathLike
    params: PathLike
    tokenizer_model: PathLike
    model_size: str
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    ptq: str
    target_sqnr: Real
    target_perplexity_rise: Real
    target_size: Real
    recipe: PathLike
    kv_bits: int
    calibration: PathLike
    calibration_tokens: int
    calibration_images: Sequence[str]
    model_mode: str
    prefill_ar_len: int
    prefill_seq_len: int
    max_seq_len: int
    kv_seq_len: int
    max_context_len: int
    shorter_contexts: int | Sequence[int]
    no_weight_sharing: bool
    num_sharding: int
    shared_buffer: bool
    htp_performance_mode: int
    no_cache: bool
    qnn: PathLike
    timeout: Real
    verbose: bool
    pre_gen_pte: PathLike
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    threads: int


class LlmEval(TypedDict, total=False):
    eval_methods: Sequence[str]
    prompt: str
    text: PathLike
    image: Sequence[str]
    float: PathLike
    no_emulate: bool
    lora: PathLike
    checkpoint: PathLike
    params: PathLike
    tokenizer_model: PathLike
    model_size: str
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    ptq: str
    target_sqnr: Real
    target_perplexity_rise: Real
    target_size: Real
    recipe: PathLike
    kv_bits: int
    calibration: PathLike
    calibration_tokens: int
    calibration_images: Sequence[str]
    model_mode: str
    prefill_ar_len: int
    prefill_seq_len: int
    max_seq_len: int
    kv_seq_len: int
    max_context_len: int
    shorter_contexts: int | Sequence[int]
    no_weight_sharing: bool
    num_sharding: int
    shared_buffer: bool
    htp_performance_mode: int
    no_cache: bool
    qnn: PathLike
    timeout: Real
    verbose: bool
    pre_gen_pte: PathLike
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    threads: int


class EmbedBuild(TypedDict, total=False):
    query: Sequence[str]
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    config: str
    scheme: str
    target_sqnr: Real
    no_cache: bool
    emulate: int
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    lengths: int | Sequence[int]
    recipe: PathLike
    no_weight_sharing: bool
    threads: int
    dump_ir: bool


class EmbedRun(TypedDict, total=False):
    on: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    query: Sequence[str]
    prompt: str
    prompt_name: str
    output_folder: PathLike
    threads: int


class EmbedEval(TypedDict, total=False):
    on: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    query: Sequence[str]
    prompt: str
    prompt_name: str
    float: PathLike
    threads: int


class SpeechBuild(TypedDict, total=False):
    output_folder: PathLike
    soc: str
    soc_model: str
    soc_id: int
    htp_arch: int
    vtcm_mb: int
    config: str
    scheme: str
    target_sqnr: Real
    no_cache: bool
    emulate: int
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    executorch_runner: bool
    threads: int
    dump_ir: bool


class SpeechRun(TypedDict, total=False):
    on: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    language: str
    task: str
    timestamps: bool
    output_folder: PathLike
    srt: bool
    threads: int


class SpeechEval(TypedDict, total=False):
    on: str
    qnn: PathLike
    timeout: Real
    verbose: bool
    device: str
    host: str
    target: str
    build_folder: PathLike
    runner: PathLike
    device_folder: str
    htp_performance_mode: int
    shared_buffer: bool
    language: str
    task: str
    timestamps: bool
    references: PathLike
    float: PathLike
    threads: int
