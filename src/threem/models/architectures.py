"""Every architecture: its network, its settings and what it can do. Reading this needs no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from threem.config import DESCRIBER, Config
from threem.errors import ModelError

if TYPE_CHECKING:
    from threem.models.base import Network


@dataclass(frozen=True)
class Architecture:
    network: str  # "module:class" below `threem.models`
    fixed: Mapping[str, Any] = field(default_factory=dict)  # settings that define it, which a user cannot change
    defaults: Mapping[str, Any] = field(default_factory=dict)
    trainable: bool = True  # `threem train` can make one
    takes_presets: bool = True
    takes_features: bool = True  # that were made elsewhere
    learns_from_text: bool = False  # with no photos
    takes_prompts: bool = False  # notes, and voices described in words. Its network is a `PromptedModel`
    shows_attention: bool = False
    photo_credits: str | None = None  # a file below `threem/weights`

    @property
    def has_style_stage(self) -> bool:
        """It learns factual captions first, and its few other styles afterwards."""
        return "style_epochs" in self.defaults

    @property
    def network_class(self) -> "type[Network]":
        module, _, name = self.network.partition(":")
        found: type[Network] = getattr(import_module(f"threem.models.{module}"), name)
        return found

    def describe(self, config: Config) -> dict[str, str]:
        """Rows for `threem info`."""
        switches = {
            "the style input": ("use_style", config.model.use_style),
            "the text branch": ("use_text", config.model.use_text),
            "the visual branch": ("use_visual", config.model.use_visual),
        }
        ablated = [f"without {part}" for part, (key, used) in switches.items() if not used and key not in self.fixed]
        sees = []
        if config.model.use_visual:
            sees.append(config.features.backbone or "features made elsewhere")
        if config.model.use_text:
            sees.append(f"dense captions by {config.features.describer}")
        return {"architecture": ", ".join([config.arch, *ablated]), "sees": " and ".join(sees)}


@dataclass(frozen=True)
class OnPretrainedBase(Architecture):
    """LoRA adapters on the model that `features.describer` names."""

    takes_presets: bool = False
    takes_features: bool = False
    learns_from_text: bool = True

    def describe(self, config: Config) -> dict[str, str]:
        revision = config.features.describer_revision or "main"
        return {"architecture": config.arch, "base": f"{config.features.describer}, revision {revision:.8}"}


LORA_TRAINING = {"schedule": "one-cycle", "weight_decay": 0.01, "label_smoothing": 0, "scheduled_sampling": 0}
_POOLED_IMAGE = {"use_text": False, "use_visual": True, "use_style": True, "self_critical_epochs": 0}
_IMAGE_TOKENS = {"use_text": False, "use_style": True, "backbone": DESCRIBER}
# Each baseline has about UpDown's size, and takes about as long to train. At 3M's batch size and dropout, they would
# learn too slowly for that.
_BASELINE = {"batch_size": 64, "dropout": 0.3}
_ONE_LSTM = _BASELINE | {"hidden_size": 512, "epochs": 15}

ARCHITECTURES = {
    "3m": Architecture("three_m:ThreeM", shows_attention=True),
    "updown": Architecture("three_m:ThreeM", {"use_text": False}, shows_attention=True),  # 3M's visual branch alone
    "stylenet": Architecture(
        "baselines.stylenet:StyleNet",
        fixed=_POOLED_IMAGE,
        defaults=_ONE_LSTM | {"learning_rate": 1e-3, "style_epochs": 3, "style_rate": 3e-3},
    ),
    "sf-lstm": Architecture(
        "baselines.sf_lstm:StyleFactualLstm",
        fixed=_POOLED_IMAGE,
        defaults=_ONE_LSTM | {"style_epochs": 4, "style_rate": 4e-3},
    ),
    "mscap": Architecture(
        "baselines.mscap:MsCap",
        fixed=_POOLED_IMAGE,
        defaults=_BASELINE | {"epochs": 9, "style_epochs": 1, "style_rate": 1e-4},
    ),
    "memcap": Architecture(
        "baselines.memcap:MemCap",
        fixed={"use_text": True, "use_visual": False, "use_style": True},
        defaults=_BASELINE | {"style_epochs": 3, "style_rate": 2e-3, "self_critical_epochs": 1, "style_weight": 2},
    ),
    "vlm": OnPretrainedBase(
        "vlm.network:StyledVlm",
        fixed=_IMAGE_TOKENS,
        defaults=LORA_TRAINING | {"epochs": 2, "learning_rate": 1e-3, "validation_photos": 400},
    ),
    "prompted": OnPretrainedBase(
        "prompted.network:PromptedModel",
        fixed=_IMAGE_TOKENS,
        trainable=False,
        takes_prompts=True,
        photo_credits="everyday/credits.jsonl.gz",
    ),
}


def architecture_of(config: Config) -> Architecture:
    if config.arch not in ARCHITECTURES:
        raise ModelError(f"The model has the architecture {config.arch!r}, which this threem lacks. Upgrade it.")
    return ARCHITECTURES[config.arch]
