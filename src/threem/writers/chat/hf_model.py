"""The writer for any image-text-to-text model that transformers can load."""

import threading
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from threem.batching import batches
from threem.config import DecodingConfig
from threem.errors import ConfigError, ModelError, SetupError
from threem.runtime import Runtime
from threem.writers.chat.base import ChatWriter, Message, Reply, chat_capabilities
from threem.writers.chat.replies import without_reasoning

MAX_ROWS = {"cpu": 6, "cuda": 24}  # generated at once
MIN_P = 0.05  # sampling leaves out tokens below this share of the likeliest one's probability


class TransformersWriter(ChatWriter):
    def __init__(self, name: str, folder: Path, device: str, precision: str) -> None:
        if precision == "int8":
            raise ConfigError("A transformers model runs in fp32 or bf16. everyday can run in int8: use -m everyday.")
        runtime = Runtime.choose(device, precision)
        self.name = name
        self.capabilities = chat_capabilities("beam")
        self._rows = MAX_ROWS.get(runtime.device.type, MAX_ROWS["cpu"])
        self.batch_size = self._rows // 3
        self._processor, model = _load(name, folder, runtime.dtype)
        self._model = model.to(runtime.device).eval()
        self._lock = threading.Lock()  # `generate` keeps state in some models

        tokenizer = self._processor.tokenizer
        tokenizer.padding_side = "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self._special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        ends = model.generation_config.eos_token_id
        self._ends = [
            end for end in [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id] if end is not None
        ]
        images = self._processor.image_processor
        if runtime.device.type == "cpu" and getattr(images, "do_image_splitting", False):
            images.do_image_splitting = False  # SmolVLM would read up to 17 tiles, at seconds each

    def complete(self, messages: Sequence[Message], options: DecodingConfig) -> list[Reply]:
        replies = []
        with self._lock, torch.inference_mode():
            for beams, alike in groupby(messages, lambda message: 1 if message.temperature else options.beam):
                for batch in batches(alike, max(1, self._rows // beams)):
                    replies += self._generate(batch, beams)
        return replies

    def _generate(self, messages: list[Message], beams: int) -> list[Reply]:
        inputs = self._processor.apply_chat_template(
            [self._conversation(message) for message in messages],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
        ).to(self._model.device, self._model.dtype)
        sampler = _SeededSampler(messages)
        output = self._model.generate(
            **inputs,
            max_new_tokens=max(message.max_tokens for message in messages),
            do_sample=False,
            num_beams=beams,
            eos_token_id=self._ends,
            pad_token_id=self._processor.tokenizer.pad_token_id,
            logits_processor=[sampler] if beams == 1 else [],
            output_scores=beams > 1,
            return_dict_in_generate=True,
        )
        prompt_tokens = 0 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        replies = []
        for row, tokens in enumerate(output.sequences[:, prompt_tokens:].tolist()):
            end = next((index for index, token in enumerate(tokens) if token in self._ends), None)
            logprob = sampler.mean_logprob(row, end) if beams == 1 else float(output.sequences_scores[row])
            replies.append(Reply(self._text(tokens[:end]), logprob, cut_off=end is None))
        return replies

    def _conversation(self, message: Message) -> list[dict[str, Any]]:
        text = message.text
        for token in self._special:  # in a note, these are text
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return [
            {"role": "user", "content": [{"type": "image", "image": message.image}, {"type": "text", "text": text}]}
        ]

    def _text(self, tokens: list[int]) -> str:
        """Special tokens may be what marks the reasoning, so that goes before they do."""
        text = without_reasoning(self._processor.tokenizer.decode(tokens))
        for token in self._special:
            text = text.replace(token, "")
        return text


class _SeededSampler:
    """A logits processor that picks each row's token from the row's own seed, and records its log-probability.

    `generate` would draw a whole batch from one global generator, at one temperature.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self._temperatures = [message.temperature for message in messages]
        self._generators = [torch.Generator().manual_seed(message.seed) for message in messages]
        self._logprobs: list[Tensor] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        logprobs = scores.float().log_softmax(1)
        chosen = logprobs.argmax(1, keepdim=True)
        for row, temperature in enumerate(self._temperatures):
            if temperature:
                weights = (logprobs[row].cpu() / temperature).softmax(0)
                weights[weights < MIN_P * weights.max()] = 0
                chosen[row] = int(torch.multinomial(weights, 1, generator=self._generators[row]))
        self._logprobs.append(logprobs.gather(1, chosen)[:, 0])
        return torch.full_like(scores, -torch.inf).scatter(1, chosen, 0)

    def mean_logprob(self, row: int, end: int | None) -> float:
        return float(torch.stack(self._logprobs)[: None if end is None else end + 1, row].mean())


def _load(name: str, folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    """Neither the repository's own code nor a pickle is ever run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loaded = transformers.AutoModelForImageTextToText.from_pretrained(
            folder, dtype=dtype, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    except ImportError as error:
        raise SetupError(f"{name} needs another package: {' '.join(str(error).split())}") from error
    except Exception as error:  # a folder can be wrong in any way
        reason = " ".join(str(error).split())[:200]
        if "trust_remote_code" in str(error):
            reason = "it needs code from its own repository, which threem never runs. Serve it, and use --endpoint."
        raise ModelError(f"transformers cannot load {name} as an image-text-to-text model: {reason}") from error
    if loaded["missing_keys"]:
        raise ModelError(f"{name} lacks some of its weights, such as {min(loaded['missing_keys'])}.")
    if not (getattr(processor, "chat_template", None) and hasattr(processor, "image_processor")):
        raise ModelError(f"{name} has no chat template for images. Name a model that is tuned to follow instructions.")
    return processor, model
