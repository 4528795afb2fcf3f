"""SmolVLM's language model, written so that any number of rows read one photo's keys and values in place.

A test holds it equal to the one in transformers, which copies those for every style and beam.
Shapes: P prefixes, R rows, T new tokens, N prefix tokens, K key heads, G query heads to a key head, D head size.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, rms_norm, scaled_dot_product_attention, silu

from threem.runtime.onednn import frozen_linear

FUSED = {  # each projection here, and those of transformers that it joins
    "qkv": ("self_attn.q", "self_attn.k", "self_attn.v"),
    "out": ("self_attn.o",),
    "gate_up": ("mlp.gate", "mlp.up"),
    "down": ("mlp.down",),
}
PROJECTIONS = tuple(FUSED)
NEVER_INT8 = ("down",)  # its input has the largest outliers: in int8, it would triple the error
AT = "model.text_model"
EMBEDDINGS = f"{AT}.embed_tokens.weight"
# cuDNN's kernel is compiled anew for each shape, and no two batches of captions have the same one.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

KeysValues = tuple[Tensor, Tensor]  # one layer's keys and values, (P or R, K, tokens, D) each
AttentionFn = Callable[[int, Tensor, Tensor, Tensor], Tensor]
LoraFn = Callable[[int, str, Tensor, Tensor], Tensor]  # a layer, a projection's name, its input and its output
ProjectionFn = Callable[[int, str], nn.Module]  # a layer and a projection's name, to that projection


@dataclass(frozen=True)
class PrefixKVCache:
    """What the model has read before a caption starts. A short prefix is padded at its end."""

    pairs: list[KeysValues]
    lengths: Tensor  # (P,)

    @property
    def size(self) -> int:
        """N, padding included."""
        return self.pairs[0][0].shape[2]

    def to(self, dtype: torch.dtype) -> Self:
        return replace(self, pairs=[(keys.to(dtype), values.to(dtype)) for keys, values in self.pairs])

    def select(self, which: Tensor) -> Self:
        return type(self)([(keys[which], values[which]) for keys, values in self.pairs], self.lengths[which])

    def padded_to(self, size: int) -> Self:
        room = (0, 0, 0, size - self.size)
        return replace(self, pairs=[(pad(keys, room), pad(values, room)) for keys, values in self.pairs])

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Padded to the longest."""
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        size = max(part.size for part in parts)
        parts = [part if part.size == size else part.padded_to(size) for part in parts]
        layers = zip(*(part.pairs for part in parts), strict=True)
        pairs = [(torch.cat([one[0] for one in layer]), torch.cat([one[1] for one in layer])) for layer in layers]
        return cls(pairs, torch.cat([part.lengths for part in parts]))


@dataclass(frozen=True)
class RotaryEmbedding:
    cos: Tensor  # (R, 1, T, D)
    sin: Tensor  # the same, with its first half negated

    @classmethod
    def at(cls, positions: Tensor, head_size: int, theta: float) -> Self:
        wavelengths = theta ** (torch.arange(0, head_size, 2, device=positions.device) / head_size)
        angles = positions[:, None, :, None] / wavelengths
        return cls(angles.cos().repeat(1, 1, 1, 2), torch.cat([-angles.sin(), angles.sin()], -1))

    def __call__(self, heads: Tensor) -> Tensor:
        halves_swapped = heads.roll(heads.shape[-1] // 2, -1)
        return torch.addcmul(heads * self.cos, halves_swapped, self.sin).to(heads.dtype)


def read_projection(weights: Mapping[str, Tensor], layer: int, name: str) -> nn.Linear:
    parts = [weights[f"{AT}.layers.{layer}.{part}_proj.weight"] for part in FUSED[name]]
    return frozen_linear(torch.cat(parts) if len(parts) > 1 else parts[0])


class Layer(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], index: int, projection: ProjectionFn) -> None:
        super().__init__()
        for name in PROJECTIONS:
            self.add_module(name, projection(index, name))
        self.register_buffer("first_norm", weights[f"{AT}.layers.{index}.input_layernorm.weight"].float())
        self.register_buffer("second_norm", weights[f"{AT}.layers.{index}.post_attention_layernorm.weight"].float())


class Llama(nn.Module):
    keep_fp32: tuple[str, ...] = ()
    embeddings: Tensor
    unmerged_lora: LoraFn | None = None  # an adapter that acts on everything, while it trains

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], projection: ProjectionFn) -> None:
        """`projection` packs each as it is read, so that the whole model is never held in fp32."""
        super().__init__()
        self.width: int = config["hidden_size"]
        self.heads: int = config.get("num_attention_heads", 32)
        self.key_heads: int = config.get("num_key_value_heads") or self.heads
        self.head_size: int = config.get("head_dim") or self.width // self.heads
        self.epsilon: float = config.get("rms_norm_eps", 1e-6)
        self.theta: float = (config.get("rope_parameters") or config).get("rope_theta", 10_000)
        self.layers = nn.ModuleList(Layer(weights, index, projection) for index in range(config["num_hidden_layers"]))
        self.register_buffer("embeddings", weights[EMBEDDINGS])
        self.register_buffer("norm", weights[f"{AT}.norm.weight"].float())
        self.head = frozen_linear(weights["lm_head.weight"] if "lm_head.weight" in weights else self.embeddings.clone())

    @staticmethod
    def shapes(config: Mapping[str, Any]) -> dict[str, tuple[int, int]]:
        """Each projection's outputs and inputs."""
        width = config["hidden_size"]
        inner = config["intermediate_size"]
        heads = config.get("num_attention_heads", 32)
        size = config.get("head_dim") or width // heads
        all_heads = heads + 2 * config.get("num_key_value_heads", heads)
        sizes = [(all_heads * size, width), (width, heads * size), (2 * inner, width), (width, inner)]
        return dict(zip(PROJECTIONS, sizes, strict=True))

    def embed(self, tokens: Tensor | Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return self.embeddings[torch.as_tensor(tokens, device=self.embeddings.device)].float()

    def prefill(self, inputs: Tensor, lengths: Tensor | None = None) -> PrefixKVCache:
        """`inputs` is (P, N, width), of which each prefix fills its length."""
        pairs: list[KeysValues] = []
        count, size = inputs.shape[:2]
        places = torch.arange(size, device=inputs.device)
        causal = (places <= places[:, None]).repeat(self.heads // self.key_heads, 1)

        def attend(_: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            pairs.append((keys, values.contiguous()))
            return scaled_dot_product_attention(queries, keys, values, causal)

        self(inputs, places[None], attend)
        return PrefixKVCache(pairs, places.new_full((count,), size) if lengths is None else lengths)

    def forward(self, x: Tensor, positions: Tensor, attend: AttentionFn, lora: LoraFn | None = None) -> Tensor:
        """The last hidden states of `x` (R, T, width). `attend` gets queries as (R, K, G x T, D)."""
        rows, steps, _ = x.shape
        rotary = RotaryEmbedding.at(positions, self.head_size, self.theta)

        def project(index: int, name: str, inputs: Tensor) -> Tensor:
            output: Tensor = getattr(self.layers[index], name)(inputs)
            for change in (self.unmerged_lora, lora):
                if change:
                    output = change(index, name, inputs, output)
            return output

        with sdpa_kernel(KERNELS):
            for index, layer in enumerate(self.layers):
                qkv = project(index, "qkv", self._norm(x, layer.first_norm))
                qkv = qkv.view(rows, steps, -1, self.head_size).transpose(1, 2)  # (R, all heads, T, D)
                queries_and_keys, values = qkv.split([self.heads + self.key_heads, self.key_heads], 1)
                queries, keys = rotary(queries_and_keys).split([self.heads, self.key_heads], 1)
                queries = queries.reshape(rows, self.key_heads, -1, self.head_size)  # (R, K, G x T, D)

                attended = attend(index, queries, keys.contiguous(), values)
                attended = attended.reshape(rows, self.heads, steps, self.head_size)
                attended = attended.transpose(1, 2).flatten(2)  # (R, T, heads x D)
                x = x + project(index, "out", attended)

                gate, up = project(index, "gate_up", self._norm(x, layer.second_norm)).chunk(2, -1)
                x = x + project(index, "down", silu(gate) * up)
        return self._norm(x, self.norm)

    def _norm(self, x: Tensor, weight: Any) -> Tensor:
        return rms_norm(x, (self.width,), weight, self.epsilon)


@dataclass(frozen=True)
class DecodeCache:
    """Some texts under way, each after one of the prefixes. It is never changed in place."""

    model: Llama
    prefixes: PrefixKVCache
    prefix: Tensor  # (R,)
    own: tuple[KeysValues, ...] = ()
    order: Tensor | None = None  # these rows' places in `own`, which is reordered only when it grows anyway

    def extend(self, inputs: Tensor, lora: LoraFn | None = None) -> tuple[Tensor, "DecodeCache"]:
        """Read `inputs` (R, T, width). Give their hidden states, and the rows after them."""
        steps = inputs.shape[1]
        done = self.own[0][0].shape[2] if self.own else 0
        lengths = self.prefixes.lengths[self.prefix]
        places = torch.arange(done + steps, device=inputs.device)
        present = torch.arange(self.prefixes.size, device=inputs.device) < lengths[:, None]
        causal = (places <= places[done:, None]).expand(len(inputs), -1, -1)
        visible = torch.cat([present[:, None].expand(-1, steps, -1), causal], 2)
        visible = visible.repeat(1, self.model.heads // self.model.key_heads, 1)[:, None]  # (R, 1, G x T, N + tokens)
        # On a GPU, and in training, a few large kernels beat sparing the copies.
        in_place = inputs.device.type == "cpu" and not torch.is_grad_enabled()
        look = partial(self._attend_in_place if in_place else self._attend_to_copies, visible)
        own: list[KeysValues] = []

        def attend(index: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            if self.own:
                old = [part if self.order is None else part.index_select(0, self.order) for part in self.own[index]]
                keys = torch.cat([old[0], keys], 2)
                values = torch.cat([old[1], values], 2)
            own.append((keys, values))
            return look(queries, self.prefixes.pairs[index], own[-1])

        hidden = self.model(inputs, lengths[:, None] + places[done:], attend, lora)
        return hidden, replace(self, own=tuple(own), order=None)

    def select(self, rows: Tensor) -> "DecodeCache":
        return replace(self, prefix=self.prefix[rows], order=rows if self.order is None else self.order[rows])

    def as_prefixes(self, lengths: Tensor, size: int | None = None) -> PrefixKVCache:
        """Each row as a prefix of its own, of which `lengths` tokens count. `size` must hold all that it has read."""
        starts = self.prefixes.lengths[self.prefix]
        steps = self.own[0][0].shape[2]
        places = starts[:, None] + torch.arange(steps, device=starts.device)  # (R, tokens)
        room = steps if size is None else size - self.prefixes.size

        def join(shared: Tensor, own: Tensor) -> Tensor:
            whole = pad(shared[self.prefix], (0, 0, 0, room))
            return whole.scatter_(2, places[:, None, :, None].expand_as(own), own.to(whole.dtype))

        layers = zip(self.prefixes.pairs, self.own, strict=True)
        pairs = [(join(shared[0], own[0]), join(shared[1], own[1])) for shared, own in layers]
        return PrefixKVCache(pairs, starts + lengths)

    def _attend_to_copies(self, visible: Tensor, queries: Tensor, shared: KeysValues, own: KeysValues) -> Tensor:
        keys, values = (torch.cat([a.index_select(0, self.prefix), b], 2) for a, b in zip(shared, own, strict=True))
        return scaled_dot_product_attention(queries, keys, values, visible)

    def _attend_in_place(self, visible: Tensor, queries: Tensor, shared: KeysValues, own: KeysValues) -> Tensor:
        queries = queries * queries.shape[3] ** -0.5
        scores = torch.cat([self._by_prefix(queries, shared[0].mT), queries @ own[0].mT], 3)
        weights = scores.masked_fill_(~visible, -torch.inf).softmax(3, dtype=torch.float32).to(queries.dtype)
        size = shared[0].shape[2]
        return self._by_prefix(weights[..., :size], shared[1]) + weights[..., size:] @ own[1]

    def _by_prefix(self, left: Tensor, right: Tensor) -> Tensor:
        """Each row (R, K, M, A) times its prefix's matrix (P, K, A, B), as one product for each prefix."""
        slot, slots = self._slots
        grouped = left.new_zeros(len(right), left.shape[1], slots, *left.shape[2:])
        grouped[self.prefix, :, slot] = left
        products: Tensor = (grouped.flatten(2, 3) @ right).unflatten(2, (slots, -1))
        return products[self.prefix, :, slot]

    @cached_property
    def _slots(self) -> tuple[Tensor, int]:
        """Each row's number among the rows of its prefix, and the most that one prefix has."""
        slot = (self.prefix == self.prefix[:, None]).tril(-1).sum(1)
        return slot, int(slot.max()) + 1
