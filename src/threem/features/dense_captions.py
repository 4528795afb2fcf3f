"""Five dense captions for a photo, from one vision pass: SmolVLM describes five windows of its token grid."""

import math
import re

import torch
from torch import Tensor

from threem.pretrained.llama import DecodeCache
from threem.pretrained.smolvlm import END_OF_TURN, IMAGE_CLOSE, IMAGE_OPEN, SmolVLM
from threem.runtime import Runtime

# The top left corner of each window, in quarters of the photo: the centre, then the four quadrants.
REGIONS = ((1, 1), (0, 0), (0, 2), (2, 0), (2, 2))
# The request comes first, so that all regions share its keys and values. Opening the answer with "A photo of"
# gives short noun phrases like DenseCap's; left to itself, the model spends its words on "The image shows".
BEFORE = f"<|im_start|>User: Give a short caption.{IMAGE_OPEN}"
AFTER = f"{IMAGE_CLOSE}{END_OF_TURN}\nAssistant: A photo of"
STOPS = (".", '."', "\n", END_OF_TURN, " is")  # " is" starts "is taken in ...", which says nothing
TOKEN_LIMIT = 13
RECIPE = {"regions": REGIONS, "before": BEFORE, "after": AFTER, "stops": STOPS, "limit": TOKEN_LIMIT}

_LOOSE_END = re.compile(
    r"(?:[\s,\"]+(?:a|an|the|and|or|of|in|on|at|to|with|for|from|by|that|which|who|whom|are|one|some|his|her|its"
    r"|their|likely|possibly|says)\b)*[\s,\"]*$"
)


class DenseCaptioner:
    def __init__(self, base: SmolVLM, runtime: Runtime) -> None:
        self.base = base
        self.runtime = runtime
        self.model = runtime.freeze_and_pack(base.language(runtime))

    def describe(self, tokens: Tensor) -> list[list[str]]:
        """The dense captions of each photo, from its image tokens (photos, cells, width)."""
        side = math.isqrt(tokens.shape[1])
        grid = tokens.unflatten(1, (side, side))
        half = side // 2
        corners = [(row * side // 4, column * side // 4) for row, column in REGIONS]
        windows = torch.stack([grid[:, top : top + half, left : left + half] for top, left in corners], dim=1)
        with torch.inference_mode(), self.runtime.autocast():
            texts = self._complete(windows.flatten(2, 3).flatten(0, 1).to(self.runtime.device, torch.float32))
        phrases = [_LOOSE_END.sub("", text.strip()) for text in texts]  # the token limit can cut a phrase short
        return [phrases[start : start + len(REGIONS)] for start in range(0, len(phrases), len(REGIONS))]

    def _complete(self, windows: Tensor) -> list[str]:
        """Greedily continue the prompt around each window.

        `beam_search` cannot serve: it knows one end token, and its rules would change what trained models have read.
        """
        model = self.model
        ids = self.base.ids
        live = torch.arange(len(windows), device=windows.device)
        stops = live.new_tensor([ids(stop)[0] for stop in STOPS])
        rows = DecodeCache(model, model.prefill(model.embed(ids(BEFORE))[None]), torch.zeros_like(live))
        inputs = torch.cat([windows, model.embed(ids(AFTER)).expand(len(windows), -1, -1)], dim=1)
        written: list[list[int]] = [[] for _ in windows]
        for _ in range(TOKEN_LIMIT):
            hidden, rows = rows.extend(inputs)
            chosen = model.head(hidden[:, -1]).argmax(-1)
            going = (~torch.isin(chosen, stops)).nonzero()[:, 0]
            if len(going) == 0:
                break
            rows = rows.select(going)
            live = live[going]
            chosen = chosen[going]
            for row, token in zip(live.tolist(), chosen.tolist(), strict=True):
                written[row].append(token)
            inputs = model.embed(chosen[:, None])
        texts: list[str] = self.base.tokenizer.decode_batch(written)
        return texts
