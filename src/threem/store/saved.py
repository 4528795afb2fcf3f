"""The one place that reads and writes a whole model."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from threem.errors import ModelError
from threem.files import write_file
from threem.models.base import ModelSpec, Network
from threem.store.manifest import MANIFEST, VOCABULARY, WEIGHTS, Manifest, read_json, read_manifest, write_manifest
from threem.store.tensors import checksum, from_int8, read_tensors, to_int8, write_tensors
from threem.text.subwords import Subwords
from threem.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Model:
    """A network, with all that gives its numbers a meaning."""

    manifest: Manifest
    vocabulary: Vocabulary | Subwords
    network: Network

    @classmethod
    def untrained(cls, manifest: Manifest, vocabulary: Vocabulary | Subwords) -> Self:
        sizes = (manifest.neutral, manifest.pooled_width, manifest.grid_width, manifest.adapters)
        spec = ModelSpec(manifest.config, vocabulary, manifest.style_names, *sizes)
        return cls(manifest, vocabulary, manifest.architecture.network_class(spec))

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        words = read_json(folder / VOCABULARY)
        network_class = manifest.architecture.network_class
        tensors, written_for = read_tensors(folder / WEIGHTS)
        actual = cls.meaning(manifest, words)
        if changed := [key for key, value in written_for.items() if actual.get(key) != value]:
            raise ModelError(
                f"{folder} was edited, or mixes two models: {', '.join(changed)} in {MANIFEST} or {VOCABULARY} "
                f"is not what {WEIGHTS} was trained with."
            )
        vocabulary = network_class.load_vocabulary(manifest.config, words)
        try:
            with torch.device("meta"):  # no time or random numbers are spent on weights that are about to be replaced
                model = cls.untrained(manifest, vocabulary)
            model.network.load_state_dict(from_int8(tensors), assign=True)
        except (RuntimeError, ValueError, TypeError) as error:
            raise ModelError(f"{folder / WEIGHTS} does not fit {MANIFEST}: {error}") from error
        model.network.eval()
        return model

    def save(self, folder: Path, *, int8: bool = False) -> None:
        """Each file appears whole, and the manifest last. Saving a later epoch over an earlier one is safe."""
        words = list(self.vocabulary.words)
        tensors = self.network.state_dict()
        write_tensors(folder / WEIGHTS, to_int8(tensors) if int8 else tensors, self.meaning(self.manifest, words))
        write_file(folder / VOCABULARY, json.dumps(words, indent=0, ensure_ascii=False) + "\n")
        write_manifest(folder, self.manifest)

    def fingerprint(self) -> str:
        return checksum(self.network.state_dict(), json.dumps([self.manifest.style_names, self.vocabulary.words]))

    @staticmethod
    def meaning(manifest: Manifest, words: Any) -> dict[str, Any]:
        """What the weights depend on. Decoding defaults, terms and scores may be edited; these may not.

        Only the keys that a model was saved with are compared, so a later release may add settings, but must not
        reword a key. The describer's name is left out, since its folder may move; its revision is in.
        """
        settings = {
            key: value
            for key, value in manifest.config.flat().items()
            if key.startswith(("arch", "model.", "features.")) and value is not None and key != "features.describer"
        }
        for at, adapter in enumerate(manifest.adapters):
            settings |= {f"adapters.{at}.{key}": value for key, value in adapter.model_dump(mode="json").items()}
        return settings | {
            "styles": manifest.style_names,
            "the number of adapters": len(manifest.adapters),
            "widths": [manifest.pooled_width, manifest.grid_width],
            "the word list": hashlib.sha256(json.dumps(words).encode()).hexdigest(),
        }
