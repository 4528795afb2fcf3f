"""SmolVLM, in two halves: the vision tower turns a photo into tokens, and the language model talks about them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor, nn

from threem.runtime import PackedLinear, Runtime, can_pack, pack_linears
from threem.vision.photos import square_pixels

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
IMAGE_OPEN, IMAGE_CLOSE = "<fake_token_around_image><global-img>", "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"


@contextmanager
def _quietly() -> Iterator[None]:
    """Loading draws a progress bar even into a pipe, and remarks on SmolVLM's own configuration file."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


class SmolVLM:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        from transformers import Idefics3ForConditionalGeneration  # takes seconds; cached photos never need it

        with _quietly():
            model: Any = Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
        model.eval().requires_grad_(False).to(runtime.device)
        self.runtime = runtime
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # The tower works at its native size only: at smaller ones, or with merged patches, a dog becomes a horse.
        self.side: int = model.config.vision_config.image_size
        self.tower = model.model.vision_model.to(runtime.dtype)
        # The patches come transposed, and every layer would copy the residual stream to put that right.
        self.tower.embeddings.register_forward_hook(lambda _, __, patches: patches.contiguous())
        self.connector = model.model.connector
        # The language model stays in fp32, where a photo's words do not depend on the photos beside it.
        self.language = model.model.text_model
        self.head: nn.Module = model.lm_head
        if can_pack(runtime):
            pack_linears(self.tower)
            pack_linears(self.language)
            model.lm_head = self.head = PackedLinear(model.lm_head)

    @torch.inference_mode()
    def see(self, image: Image.Image) -> np.ndarray:
        """The photo's image tokens, (cells, width) in fp16, row by row. The whole photo is one tile."""
        pixels = torch.from_numpy(square_pixels(image, self.side, Image.Resampling.LANCZOS)) * 2 - 1
        patches = self.tower(pixel_values=pixels[None].to(self.runtime.device, self.runtime.dtype)).last_hidden_state
        tokens: np.ndarray = self.connector(patches.float().contiguous())[0].half().cpu().numpy()
        return tokens

    @torch.inference_mode()
    def complete(self, before: str, tokens: Tensor, after: str, stops: Sequence[str], limit: int) -> list[str]:
        """Greedily continue `before`, image tokens, `after`, for each row of `tokens` (rows, cells, width)."""
        device, rows = self.runtime.device, len(tokens)
        stop_ids = torch.tensor([self._ids(stop)[0] for stop in stops], device=device)
        cache = self.language(inputs_embeds=self._embed(before), use_cache=True).cache
        cache.batch_repeat_interleave(rows)
        inputs = torch.cat([tokens.to(device, torch.float32), self._embed(after).expand(rows, -1, -1)], dim=1)
        live = torch.arange(rows, device=device)
        written: list[list[int]] = [[] for _ in range(rows)]
        for _ in range(limit):
            hidden = self.language(inputs_embeds=inputs, cache=cache, use_cache=True).last_hidden_state
            chosen = self.head(hidden[:, -1]).argmax(-1)
            going = (~torch.isin(chosen, stop_ids)).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(live):
                cache.batch_select_indices(going)
                live, chosen = live[going], chosen[going]
            for row, token in zip(live.tolist(), chosen.tolist(), strict=True):
                written[row].append(token)
            inputs = self.language.embed_tokens(chosen[:, None])
        return [text.strip() for text in self.tokenizer.decode_batch(written)]

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _embed(self, text: str) -> Tensor:
        embedded: Tensor = self.language.embed_tokens(torch.tensor([self._ids(text)], device=self.runtime.device))
        return embedded
