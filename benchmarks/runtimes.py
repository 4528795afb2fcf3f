"""The vision tower, which takes most of a caption's time, in other runtimes. One that is not installed is left out."""

import importlib.util
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from harness import Result, timed
from PIL import Image
from torch import Tensor

from threem.config import FeatureConfig
from threem.photos.loading import load_photo, square_pixels
from threem.photos.names import photos_under
from threem.pretrained.smolvlm import open_smolvlm
from threem.pretrained.vision_tower import VisionTower
from threem.runtime import Runtime

Rivals = Iterator[tuple[str, Callable[[], object]]]


@torch.no_grad()
def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    base, photo = open_smolvlm(FeatureConfig()), load_photo(next(iter(photos_under(args.photos))))
    ours, plain = base.tower(runtime), VisionTower(base.config, base._weights(), lambda _, read: read()).float()
    pixels = torch.from_numpy(square_pixels(photo, plain.side, Image.Resampling.LANCZOS))[None] * 2 - 1
    exact = plain(pixels)

    def row(work: Callable[[], object]) -> tuple[float, str]:
        likeness = torch.cosine_similarity(torch.as_tensor(work()).float().cpu(), exact, dim=2).mean()
        return timed(work, 3), f"cosine {likeness:.4f}"

    def freeze_and_pack() -> Tensor:
        with runtime.autocast():
            return ours(pixels.to(runtime.device))

    seconds, likeness = row(freeze_and_pack)
    for name, work in rivals(plain, pixels):
        theirs, their_likeness = row(work)
        yield Result(f"The vision tower, a photo ({likeness})", seconds, f"{name} ({their_likeness})", theirs)


def rivals(plain: VisionTower, pixels: Tensor) -> Rivals:
    yield "PyTorch, fp32", lambda: plain(pixels)
    with torch._inductor.config.patch(freezing=True):
        compiled = torch.compile(plain)
        yield "`torch.compile`, fp32", lambda: compiled(pixels)
    if importlib.util.find_spec("onnxscript"):
        with tempfile.TemporaryDirectory() as scratch:
            torch.onnx.export(plain.eval(), (pixels,), file := Path(scratch, "tower.onnx"), verbose=False)
            for name, load in {"onnxruntime": in_onnx_runtime, "openvino": in_openvino}.items():
                yield from load(file, pixels.numpy()) if importlib.util.find_spec(name) else ()


def in_onnx_runtime(file: Path, pixels: np.ndarray) -> Rivals:
    from onnxruntime import InferenceSession, SessionOptions
    from onnxruntime.quantization import quantize_dynamic

    options, small = SessionOptions(), file.with_name("int8.onnx")
    options.intra_op_num_threads = torch.get_num_threads()
    quantize_dynamic(file, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    for name, path in (("fp32", file), ("int8", small)):
        session = InferenceSession(path, options)
        yield f"ONNX Runtime, {name}", lambda session=session: session.run(None, {"pixels": pixels})[0]


def in_openvino(file: Path, pixels: np.ndarray) -> Rivals:
    sys.modules["openvino_telemetry"] = None  # it then uses a stand-in that sends nothing
    from openvino import Core

    model = Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": torch.get_num_threads()})
    yield "OpenVINO, its own choice of precision", lambda: model(pixels)[0]
