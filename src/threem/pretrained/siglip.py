"""SigLIP 2 (Tschannen et al., 2025): a photo and the words that describe it get nearly the same embedding."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import safetensors
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize, unfold

from threem.batching import batches
from threem.errors import SetupError
from threem.photos.loading import square_pixels
from threem.pretrained.encoder import Block, Norm, Prepare, Weights, read_linear
from threem.pretrained.hub import fetch
from threem.pretrained.lazy_weights import LazyWeights
from threem.pretrained.prepared import PreparedLayers
from threem.runtime import Runtime
from threem.runtime.onednn import frozen_linear

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
WEIGHTS = "model.safetensors"
WORD_EMBEDDINGS = "embeddings.token_embedding.weight"
SIDE, PATCH, LAYERS, HEADS, EPSILON = 224, 16, 12, 12, 1e-6
TOKENS = 64  # it was trained on texts that are padded to this length, and it reads the padding


def _blocks(weights: Weights, prepare: Prepare) -> nn.Sequential:
    return nn.Sequential(*(Block(weights, f"encoder.layers.{n}", HEADS, EPSILON, prepare) for n in range(LAYERS)))


class AttentionPool(nn.Module):
    """One learned query attends to the patches."""

    keep_fp32 = ("keys_and_values", "out", "up", "down")
    query: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        weight, bias = weights("head.attention.in_proj_weight"), weights("head.attention.in_proj_bias")
        width = weight.shape[1]
        query = weight[:width] @ weights("head.probe").flatten() + bias[:width]
        self.register_buffer("query", query.view(HEADS, -1) / (width // HEADS) ** 0.5)
        self.keys_and_values = frozen_linear(weight[width:], bias[width:])
        self.out = read_linear(weights, "head.attention.out_proj")
        self.norm = Norm(weights, "head.layernorm", EPSILON)
        self.up, self.down = (read_linear(weights, f"head.mlp.fc{n}") for n in (1, 2))

    def forward(self, patches: Tensor) -> Tensor:
        """(photos, patches, width) to (photos, width)."""
        keys, values = self.keys_and_values(patches).float().unflatten(2, (2, HEADS, -1)).unbind(2)
        attention = (keys * self.query).sum(3, keepdim=True).softmax(1)  # (photos, patches, heads, 1)
        x: Tensor = self.out((attention * values).sum(1).flatten(1)).float()
        x += self.down(gelu(self.up(self.norm(x)), approximate="tanh"))
        return x


class ImageTower(nn.Module):
    keep_fp32 = ("patches",)
    positions: Tensor

    def __init__(self, weights: Weights, prepare: Prepare) -> None:
        super().__init__()
        self.patches = read_linear(weights, "embeddings.patch_embedding")
        self.register_buffer("positions", weights("embeddings.position_embedding.weight"))
        self.blocks = _blocks(weights, prepare)
        self.norm = Norm(weights, "post_layernorm", EPSILON)
        self.pool = AttentionPool(weights)

    def forward(self, pixels: Tensor) -> Tensor:
        """(photos, 3, side, side) in -1..1 to (photos, width), of unit length."""
        x = self.patches(unfold(pixels, PATCH, stride=PATCH).mT.contiguous()) + self.positions
        return normalize(self.pool(self.norm(self.blocks(x))))


class TextTower(nn.Module):
    def __init__(self, weights: Weights, prepare: Prepare) -> None:
        super().__init__()
        self.words = weights(WORD_EMBEDDINGS)
        self.positions = weights("embeddings.position_embedding.weight")
        self.blocks = _blocks(weights, prepare)
        self.norm = Norm(weights, "final_layer_norm", EPSILON)
        self.head = read_linear(weights, "head")

    def forward(self, tokens: Tensor) -> Tensor:
        """(texts, tokens) to (texts, width), of unit length. The last token stands for the text."""
        return normalize(self.head(self.norm(self.blocks(self.words[tokens] + self.positions)[:, -1])))


def load_image_tower(runtime: Runtime) -> ImageTower:
    status = (fetch(REPOSITORY, [WEIGHTS], REVISION) / WEIGHTS).stat()
    prepared = PreparedLayers("siglip", {REPOSITORY: (status.st_size, status.st_mtime_ns)}, runtime)
    return runtime.freeze_and_pack(ImageTower(_weights("vision_model"), partial(prepared.linear, int8=True)))


@torch.inference_mode()
def embed_images(tower: ImageTower, images: Sequence[Image.Image], runtime: Runtime) -> np.ndarray:
    """(photos, width), of unit length."""
    pixels = torch.from_numpy(np.stack([square_pixels(one, SIDE, Image.Resampling.BILINEAR) for one in images]))
    with runtime.autocast():
        embeddings: np.ndarray = tower(pixels.to(runtime.device) * 2 - 1).float().cpu().numpy()
    return embeddings


@torch.inference_mode()
def embed_texts(texts: Sequence[str]) -> np.ndarray:
    """(texts, width), of unit length, in fp32 on the CPU. It was trained on lower case."""
    runtime = Runtime.choose("cpu", "fp32")
    tower = runtime.freeze_and_pack(TextTower(_weights("text_model"), lambda _, read: read()))
    tokenizer = Tokenizer.from_file(str(fetch(REPOSITORY, ["tokenizer.json"], REVISION) / "tokenizer.json"))
    tokenizer.enable_padding(length=TOKENS)
    tokenizer.enable_truncation(TOKENS)
    tokens = [tokenizer.encode(text.lower()).ids for text in texts]
    return torch.cat([tower(torch.tensor(batch)) for batch in batches(tokens, 16)]).numpy()


def _weights(tower: str) -> Weights:
    folder = fetch(REPOSITORY, [WEIGHTS], REVISION)
    try:
        tensors = LazyWeights([folder / WEIGHTS], mapped=[f"{tower}.{WORD_EMBEDDINGS}"])
    except safetensors.SafetensorError as error:
        raise SetupError(
            f"The copy of {REPOSITORY} in {folder} is damaged ({error}). Delete it, and run again."
        ) from error
    return lambda name: tensors[f"{tower}.{name}"]
