"""Safetensors files with a checksum, and int8 storage for those that must be small."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from threem.errors import ModelError
from threem.files import replacing

_SCALE = ":scale"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Any) -> None:
    """`about` is any JSON value. It lies in the same file, so the two are replaced as one."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(about)
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors makes files that only their owner can read
        try:
            # One key only: safetensors writes several in an order that differs from run to run.
            safetensors.torch.save_file(plain, scratch, {"threem": f"{checksum(plain, text)} {text}"})
        except safetensors.SafetensorError as error:  # a full disk, for one
            raise OSError(f"Cannot write {path}: {error}") from error
        scratch.chmod(mode)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            written, _, text = (file.metadata() or {}).get("threem", "").partition(" ")
    except FileNotFoundError:
        raise ModelError(f"{path} is missing.") from None
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{path} is damaged or cut short: {error}.") from error
    if written != checksum(tensors, text):
        raise ModelError(f"{path} is damaged or was edited: its checksum does not match.")
    return tensors, json.loads(text)


def to_int8(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each large matrix as int8, with a scale for each row."""
    stored = dict(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and tensor.numel() > 4096:
            scale = tensor.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            stored[name] = (tensor / scale).round().to(torch.int8)
            stored[name + _SCALE] = scale
    return stored


def from_int8(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    names = (name for name in stored if not name.endswith(_SCALE))
    return {name: stored[name] * stored[name + _SCALE] if name + _SCALE in stored else stored[name] for name in names}


def checksum(tensors: Mapping[str, Tensor], text: str) -> str:
    crc = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name}{tuple(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
