"""What the architectures on a pretrained base share. Their own weights are LoRA adapters.

A *shared* adapter changes the whole language model. Only the first can be shared. Any other acts on the captions of its
own styles alone, so adding one cannot change another style.
"""

from collections.abc import Sequence
from typing import Any

from torch import nn

from threem.config import Config
from threem.features.photo_features import PhotoFeatures
from threem.models.base import ModelSpec, Network
from threem.models.layers.lora import LoraAdapter
from threem.pretrained.llama import Llama
from threem.pretrained.smolvlm import END_OF_TURN, open_smolvlm
from threem.runtime import Runtime
from threem.text.subwords import Subwords
from threem.text.vocabulary import END


class AdaptedNetwork(Network):
    copies_spelling = True
    language: Llama  # from `prepare` on

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.base = open_smolvlm(spec.config.features)
        self.adapters = nn.ModuleList()

    @classmethod
    def load_vocabulary(cls, config: Config, words: Any) -> Subwords:
        return open_smolvlm(config.features).subwords

    @classmethod
    def build_vocabulary(cls, config: Config, captions: Sequence[str]) -> Subwords:
        return open_smolvlm(config.features).subwords

    @classmethod
    def feature_widths(cls, config: Config, sample: PhotoFeatures) -> tuple[int, int]:
        width = open_smolvlm(config.features).width
        return width, width

    @classmethod
    def licence_terms(cls, config: Config) -> tuple[str, ...]:
        return (open_smolvlm(config.features).terms,)

    def adapter(self, index: int) -> LoraAdapter:
        adapter = self.adapters[index]
        assert isinstance(adapter, LoraAdapter)
        return adapter

    @property
    def shared_adapter(self) -> LoraAdapter | None:
        return self.adapter(0) if self.spec.adapters and self.spec.adapters[0].shared else None

    def load_language_model(self, runtime: Runtime, *, training: bool, int8: bool) -> None:
        """The shared adapter is merged in, unless it is the one that trains."""
        shared = self.shared_adapter
        shared_trains = training and len(self.adapters) == 1
        language = self.base.language(runtime, int8=int8, adapter=None if shared_trains else shared)
        # The base ends a turn with a token of its own. Swapping the two rows makes it END, as in every other model.
        [end_of_turn] = self.base.ids(END_OF_TURN)
        language.head.weight.data[[END, end_of_turn]] = language.head.weight.data[[end_of_turn, END]]
        language.keep_fp32 = ("head",)  # in int8, it would be most of the gradient's error
        if shared is not None and shared_trains:
            language.unmerged_lora = shared.forward
        self.to(runtime.device)
        runtime.freeze_and_pack(language, int8=int8)
        vars(self)["language"] = language  # not a submodule, so neither saved nor trained
