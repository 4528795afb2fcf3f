"""Every setting, as frozen and validated records. The defaults are the preset `small`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from threem.errors import ConfigError, suggest

DESCRIBER = "describer"  # as a backbone: the describer's own image tokens
BASE_SETTING = "features.describer"  # it may be a folder, which may move; its revision says which model it is

Size = Annotated[int, Field(ge=1, le=8192)]
Count = Annotated[int, Field(ge=1)]
Epochs = Annotated[int, Field(ge=0, le=100_000)]
Rate = Annotated[float, Field(gt=0)]
Strength = Annotated[float, Field(ge=0, le=20)]
Share = Annotated[float, Field(ge=0, lt=1)]
WordLimit = Annotated[int, Field(ge=1, le=500)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda words: (words,) if isinstance(words, str) else words or ())]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                known = cls.model_fields if len(first["loc"]) == 1 else setting_names()
                raise ConfigError(f"Unknown setting {key!r}. {suggest(key, known)}") from None
            reason = first["msg"].removeprefix("Value error, ")
            found = "" if isinstance(first["input"], dict) else f" (it is {first['input']!r:.60})"
            raise ConfigError(f"{key}: {reason}{found}.") from None

    def but(self, **changes: Any) -> Self:
        """A checked copy. A change that is None leaves its setting as it is."""
        return self.checked(self.model_dump() | {key: value for key, value in changes.items() if value is not None})


class FeatureConfig(Record):
    """How a photo becomes features. A saved model holds the empty fields filled in, so they cannot drift."""

    backbone: str | None = "resnet50.a1_in1k"  # None: features made elsewhere by a network that is not named
    backbone_revision: str | None = None
    image_size: Annotated[int, Field(ge=32, le=1024)] | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    grid: Annotated[int, Field(ge=1, le=32)] = 7
    describer: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    describer_revision: str | None = None


class TextConfig(Record):
    min_count: Count = 4
    coverage: Share = 0.97  # on a small corpus, min_count falls until this share of the running words is known
    max_words: WordLimit | None = None  # None: long enough for 99.5% of the training captions, and at least 24


class ModelConfig(Record):
    word_size: Size = 256
    style_size: Size = 64
    feature_size: Size = 256
    hidden_size: Size = 384
    attention_size: Size = 128
    dropout: Share = 0.4
    standardise: bool = True
    cell_fusion: Literal["mean", "sum"] = "mean"
    use_style: bool = True
    use_text: bool = True
    use_visual: bool = True
    rank: Annotated[int, Field(ge=1, le=256)] = 16  # of a vlm's adapter
    from_words: bool = False  # a vlm learns from the sentences alone

    @model_validator(mode="after")
    def _sees_something(self) -> Self:
        if not (self.use_text or self.use_visual):
            raise ValueError("use_text and use_visual cannot both be off")
        return self


class TrainingConfig(Record):
    seed: Seed = 0
    epochs: Epochs = 10
    style_epochs: Epochs = 0  # of a baseline's second stage
    self_critical_epochs: Epochs = 0
    batch_size: Count = 128  # captions
    min_steps: Count = 16  # a small data set gets smaller batches, so that an epoch has about this many
    captions_per_style: Count | None = 2  # of each photo in one epoch, taken in turn; None: all
    ending_share: Annotated[float, Field(gt=0, le=1)] | None = None  # of a style's captions that end on one word
    learning_rate: Rate = 2e-3
    style_rate: Rate = 5e-4
    self_critical_rate: Rate = 1e-4
    style_weight: Annotated[float, Field(ge=0)] = 1.0  # of the classifier that steers MSCap and MemCap
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    schedule: Literal["one-cycle", "step"] = "one-cycle"  # step: x0.8 every 5 epochs
    clip_norm: Annotated[float, Field(gt=0)] | None = 1.0
    clip_value: Annotated[float, Field(gt=0)] | None = None
    label_smoothing: Share = 0.1
    frequency_bias: bool = True  # the output layer's bias starts at the words' log-frequencies
    scheduled_sampling: Share = 0.0  # added every 5 epochs, up to 0.25
    style_dropout: Share = 0.1  # trains the neutral style, where the data has no `factual`
    validation_photos: Count = 1000
    validation_beam: Count = 1


class DecodingConfig(Record):
    beam: Annotated[int, Field(ge=1, le=100)] = 5
    candidates: Annotated[int, Field(ge=0, le=100)] = 0  # a prompted model samples so many and keeps the best
    n: Annotated[int, Field(ge=1, le=100)] = 1
    sample: bool = False
    seed: Seed | None = None
    temperature: Annotated[float, Field(ge=0.01)] = 0.7
    strength: Strength | None = 1.0  # None, in a call: each style's own
    max_words: WordLimit | None = None  # None: the length that the model was trained on
    ban: Words = ()
    block_trigrams: bool = True


class Adapter(Record):
    """One of a vlm's adapters."""

    styles: tuple[str, ...]
    neutral: bool = False  # it also speaks the neutral style, which has no name
    rank: Annotated[int, Field(ge=1, le=256)]
    shared: bool = False  # it changes the whole language model, for the styles of later adapters too
    scene_words: Annotated[int, Field(ge=0, le=100)] = 0  # it reads so many words about the photo, and not the photo


class Config(Record):
    arch: str = "3m"
    features: FeatureConfig = FeatureConfig()
    text: TextConfig = TextConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    decoding: DecodingConfig = DecodingConfig()

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))


def setting_names() -> list[str]:
    return list(Config().flat())


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
