"""Where 3M looked for each word of a caption."""

from dataclasses import dataclass

import torch

from threem.errors import PhotoError
from threem.features.photo_features import DENSE_CAPTIONS, PhotoFeatures
from threem.models.base import DENSE_WORDS, Inputs
from threem.models.three_m import ThreeM
from threem.photos.loading import Photo
from threem.text.vocabulary import PAD, START, caption_words
from threem.writers.base import Caption, Writer
from threem.writers.local.base import LocalWriter


@dataclass(frozen=True)
class AttendedWord:
    word: str
    grid: list[float]  # a weight for each cell of the photo, row by row; empty with no visual branch
    dense: list[float]  # a weight for each word of the dense captions, one caption after another


@dataclass(frozen=True)
class Attention:
    dense_captions: list[list[str]]
    words: list[AttendedWord]


@torch.inference_mode()
def attention_of(writer: Writer, photo: Photo | PhotoFeatures, caption: Caption) -> Attention:
    """For a writer with the ability `attention`. These are the weights of equation 4, before any guidance."""
    assert isinstance(writer, LocalWriter) and isinstance(writer.model.network, ThreeM)
    network = writer.model.network
    vocabulary = writer.model.vocabulary
    features = photo if isinstance(photo, PhotoFeatures) else writer.extractor.extract([photo])[0]
    if isinstance(features, PhotoError):
        raise features
    inputs = Inputs.of([features], vocabulary, writer.runtime.device)
    row = torch.tensor([0], device=writer.runtime.device)
    style = row.new_tensor([writer.manifest.style_names.index(caption.style)])
    previous_tokens = [START, *vocabulary.encode(caption.text)]
    words = []
    with writer.runtime.autocast():
        state = network.start(network.encode(inputs), row, style)
        for word, previous in zip(caption_words(caption.text), previous_tokens, strict=False):
            _, state = state.step(row.new_tensor([previous]))
            dense = _rounded(state.attention[0][0, inputs.dense.flatten() != PAD]) if network.config.use_text else []
            grid = _rounded(state.attention[-1][0]) if network.config.use_visual else []
            words.append(AttendedWord(word, grid, dense))
    return Attention([caption_words(text)[:DENSE_WORDS] for text in features.dense[:DENSE_CAPTIONS]], words)


def _rounded(weights: torch.Tensor) -> list[float]:
    return [round(weight, 4) for weight in weights.tolist()]
