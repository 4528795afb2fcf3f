"""A model of the SmolVLM family on disk. Its two halves load apart: the tower sees, and the language model talks."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
import safetensors
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor, nn

from threem.config import FeatureConfig
from threem.errors import ModelError, SetupError
from threem.photos.loading import square_pixels
from threem.pretrained.hub import fetch
from threem.pretrained.lazy_weights import LazyWeights
from threem.pretrained.llama import EMBEDDINGS, FUSED, NEVER_INT8, Llama, read_projection
from threem.pretrained.prepared import PreparedLayers
from threem.pretrained.vision_tower import VisionTower
from threem.runtime import Runtime
from threem.text.subwords import Subwords

FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
FAMILY = ("idefics3", "smolvlm")
IMAGE_OPEN = "<fake_token_around_image><global-img>"
IMAGE_CLOSE = "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"


class Mergeable(Protocol):
    """A LoRA adapter."""

    def merge_into(self, layer: int, name: str, linear: nn.Linear) -> None: ...

    def fingerprint(self) -> str: ...


class SmolVLM:
    """`name` is a Hugging Face repository or a folder."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name = name
        self.folder = fetch(name, FILES, revision)
        self.revision = self.folder.name
        self._towers = WeakValueDictionary[Runtime, VisionTower]()
        try:
            self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
        except ValueError as error:
            raise self._damaged(error) from error
        if (kind := self.config.get("model_type")) not in FAMILY:
            raise ModelError(f"{name} is a {kind!r} model, and threem needs one of the SmolVLM family.")
        self.width: int = self.config["text_config"]["hidden_size"]
        official = name.startswith("HuggingFaceTB/SmolVLM")
        self.terms = f"{name.rpartition('/')[2]}: {'Apache-2.0' if official else 'the terms on its model card'}."

    @cached_property
    def tokenizer(self) -> Tokenizer:
        try:
            return Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing narrower
            raise self._damaged(error) from error

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.tokenizer, self.config["text_config"]["vocab_size"])

    def ids(self, text: str) -> list[int]:
        """The tokens of a piece of our own prompt, in which special tokens are meant."""
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def tower(self, runtime: Runtime) -> VisionTower:
        """Models on one base share it."""
        if tower := self._towers.get(runtime):
            return tower
        prepared = PreparedLayers("tower", self._files(), runtime)
        tower = VisionTower(self.config, self._weights(), partial(prepared.linear, int8=True))
        return self._towers.setdefault(runtime, runtime.freeze_and_pack(tower))

    def language(self, runtime: Runtime, *, int8: bool = True, adapter: Mergeable | None = None) -> Llama:
        """With `adapter` merged in. Its layers are ready for `runtime`, and the caller still packs its head."""
        weights = self._weights()
        prepared = PreparedLayers("language", self._files() | {"adapter": adapter and adapter.fingerprint()}, runtime)

        def read(layer: int, name: str) -> nn.Linear:
            linear = read_projection(weights, layer, name)
            if adapter:
                adapter.merge_into(layer, name, linear)
            return linear

        def projection(layer: int, name: str) -> nn.Module:
            return prepared.linear(f"{name}.{layer}", partial(read, layer, name), int8=int8 and name not in NEVER_INT8)

        return Llama(self.config["text_config"], weights, projection)

    def embeddings(self) -> Tensor:
        return self._weights()[EMBEDDINGS]

    def projection_widths(self) -> dict[str, int]:
        """The outputs of each of a layer's projections, as transformers splits them."""
        weights = self._weights()
        parts = [part for fused in FUSED.values() for part in fused]
        return {part: len(weights[f"model.text_model.layers.0.{part}_proj.weight"]) for part in parts}

    def _files(self) -> dict[str, object]:
        """What tells these weights from any others, since a folder's may be replaced."""
        found = {str(path): path.stat() for path in self.folder.glob(FILES[-1])}
        return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in found.items()}

    def _weights(self) -> Mapping[str, Tensor]:
        try:
            return LazyWeights(sorted(self.folder.glob(FILES[-1])), mapped=[EMBEDDINGS])  # few of its rows are used
        except safetensors.SafetensorError as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> SetupError:
        return SetupError(f"The copy of {self.name} in {self.folder} is damaged ({error}). Delete it, and run again.")


@lru_cache(maxsize=2)
def _open(name: str, revision: str | None, _working_folder: str) -> SmolVLM:
    return SmolVLM(name, revision)


def open_smolvlm(config: FeatureConfig) -> SmolVLM:
    return _open(config.describer, config.describer_revision, os.getcwd())


@torch.inference_mode()
def see(tower: VisionTower, images: Sequence[Image.Image], runtime: Runtime) -> np.ndarray:
    """The photos' image tokens, (photos, cells, width) in fp16. A whole photo is one tile."""
    pixels = torch.from_numpy(np.stack([square_pixels(one, tower.side, Image.Resampling.LANCZOS) for one in images]))
    with runtime.autocast():
        tokens: np.ndarray = tower(pixels.to(runtime.device) * 2 - 1).half().cpu().numpy()
    return tokens
