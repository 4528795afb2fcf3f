"""Where 3M looked for each word of a caption."""

from dataclasses import dataclass

import torch

from threem.bundle.manifest import Manifest
from threem.engine import Caption, Engine
from threem.models.base import DENSE_WORDS, Inputs
from threem.models.three_m import ThreeM
from threem.text.vocabulary import PAD, START, caption_words
from threem.vision.features import DENSE_CAPTIONS, PhotoFeatures


@dataclass(frozen=True)
class AttendedWord:
    word: str
    grid: list[float]  # a weight for each cell of the photo, row by row; empty with no visual branch
    dense: list[float]  # a weight for each word of the dense captions, one caption after another


@dataclass(frozen=True)
class Attention:
    dense_captions: list[list[str]]
    words: list[AttendedWord]


def has_attention(manifest: Manifest) -> bool:
    return manifest.config.arch in ("3m", "updown")


@torch.inference_mode()
def attention_of(engine: Engine, photo: PhotoFeatures, caption: Caption) -> Attention | None:
    """It reads the caption again in its own style, so these are the weights of equation 4 before any push."""
    network, vocabulary, device = engine.model.network, engine.model.vocabulary, engine.runtime.device
    if not isinstance(network, ThreeM):
        return None
    inputs, words = Inputs.of([photo], vocabulary, device), []
    row, style = torch.tensor([[0], [engine.styles.index(caption.style)]], device=device)
    with engine.runtime.autocast():
        state = network.start(network.encode(inputs), row, style)
        for word, before in zip(caption_words(caption.text), [START, *vocabulary.encode(caption.text)], strict=False):
            _, state = state.step(row + before)
            dense = state.attention[0][0, inputs.dense.flatten() != PAD] if network.config.use_text else row[:0]
            grid = state.attention[-1][0] if network.config.use_visual else row[:0]
            words.append(
                AttendedWord(word, *([round(weight, 4) for weight in each.tolist()] for each in (grid, dense)))
            )
    return Attention([caption_words(text)[:DENSE_WORDS] for text in photo.dense[:DENSE_CAPTIONS]], words)
