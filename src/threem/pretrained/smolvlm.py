"""A model of the SmolVLM family on disk. Its two halves load apart: the tower sees, and the language model talks."""

import json
import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import safetensors
import safetensors.torch
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor

from threem.config import FeatureConfig
from threem.errors import ModelError, SetupError
from threem.photos.loading import square_pixels
from threem.pretrained.hub import fetch
from threem.pretrained.llama import FUSED, Llama
from threem.pretrained.vision_tower import VisionTower
from threem.runtime import Runtime
from threem.text.subwords import Subwords

FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
FAMILY = ("idefics3", "smolvlm")
IMAGE_OPEN = "<fake_token_around_image><global-img>"
IMAGE_CLOSE = "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"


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
        tower = self._towers.get(runtime) or runtime.freeze_and_pack(VisionTower(self.config, self._weights()))
        return self._towers.setdefault(runtime, tower)

    def language(self) -> Llama:
        return Llama(self.config["text_config"], self._weights())

    def embeddings(self) -> Tensor:
        return self._weights()["model.text_model.embed_tokens.weight"]

    def projection_widths(self) -> dict[str, int]:
        """The outputs of each of a layer's projections, as transformers splits them."""
        weights = self._weights()
        parts = [part for fused in FUSED.values() for part in fused]
        return {part: len(weights[f"model.text_model.layers.0.{part}_proj.weight"]) for part in parts}

    def _weights(self) -> dict[str, Tensor]:
        """They are mapped, so a half reads only its own."""
        weights: dict[str, Tensor] = {}
        for file in sorted(self.folder.glob(FILES[-1])):
            try:
                weights |= safetensors.torch.load_file(file)
            except safetensors.SafetensorError as error:
                raise self._damaged(error) from error
        return weights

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
