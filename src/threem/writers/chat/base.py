"""What the chat writers share: ask, clean the reply, check it against the limits, and ask again if it breaks one."""

import logging
import re
import secrets
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from PIL import Image

from threem.config import DecodingConfig
from threem.errors import ModelError, PhotoError, first_few
from threem.features.photo_features import PhotoFeatures
from threem.photos.loading import Photo, load_photo, photo_name
from threem.text.lengths import fits
from threem.text.notes import wrong_names
from threem.text.styles import fold_style
from threem.text.words import plain_words, repeats_a_trigram
from threem.writers.base import Draft, PhotoRequest, Writer
from threem.writers.capabilities import Ability, Capabilities
from threem.writers.chat.prompts import chat_styles, examples_for, prompt_for
from threem.writers.chat.replies import caption_in, is_refusal, saw_no_image

log = logging.getLogger(__name__)

ATTEMPTS = 3
PHOTO_SIDE = 1024  # pixels, at most
MAX_TOKENS = 200
REASONING_TOKENS = 4096  # for a model that has spent its tokens without a word of the caption
SHORTER = "Your last answer was too long. Make it much shorter."


def chat_capabilities(*more: Ability) -> Capabilities:
    abilities = frozenset[Ability](["voices", "notes", "examples", "language", *more])
    return Capabilities(list(chat_styles()), ["factual", "humorous", "romantic"], abilities)


@dataclass(frozen=True)
class Message:
    image: Image.Image  # upright, reduced, and with no metadata
    text: str
    max_tokens: int
    temperature: float  # 0: greedy
    seed: int


@dataclass(frozen=True)
class Reply:
    text: str
    logprob: float | None = None
    cut_off: bool = False  # at the token limit
    failure: str = ""  # why there is no text
    final: bool = False  # asking again would fail in the same way


@dataclass
class _Task:
    """One wanted caption, over its attempts."""

    request: PhotoRequest
    image: Image.Image
    number: int  # among the request's `n`
    complaint: str = ""
    show_examples: bool = True
    max_tokens: int = MAX_TOKENS
    failure: str = ""
    drafts: list[Draft] = field(default_factory=list)


class ChatWriter(Writer):
    """A subclass sets `name` and implements `complete`."""

    batch_size = 4
    capabilities = chat_capabilities()
    default_decoding = DecodingConfig(beam=1, block_trigrams=False)
    name: str

    @abstractmethod
    def complete(self, messages: Sequence[Message], options: DecodingConfig) -> list[Reply]:
        """A reply to each. It raises if the model can answer none."""

    def draft(self, requests: Sequence[PhotoRequest], options: DecodingConfig) -> list[list[Draft] | PhotoError]:
        photos = {id(request.photo): request.photo for request in requests}
        images = {key: _reduced(photo) for key, photo in photos.items()}
        tasks: list[list[_Task] | PhotoError] = []
        for request in requests:
            image = images[id(request.photo)]
            tasks.append(
                image if isinstance(image, PhotoError) else [_Task(request, image, n) for n in range(options.n)]
            )

        pending = [task for own in tasks if isinstance(own, list) for task in own]
        for attempt in range(ATTEMPTS):
            replies = self.complete([_message(task, attempt, options) for task in pending], options) if pending else []
            pending = [
                task
                for task, reply in zip(pending, replies, strict=True)
                if not _record_and_check(task, reply, options)
            ]
        return [own if isinstance(own, PhotoError) else self._best(own) for own in tasks]

    def score_settings(self, options: DecodingConfig, styles: Iterable[str]) -> list[str]:
        search = f"sample:t={options.temperature:g},seed={options.seed}" if options.sample else f"beam:{options.beam}"
        parts = [f"model:{self.name}", search]
        if options.max_words:
            parts.append(f"max_words:{options.max_words}")
        if options.ban:
            parts.append(f"ban:{','.join(options.ban)}")
        return parts

    def _best(self, tasks: list[_Task]) -> list[Draft] | PhotoError:
        request = tasks[0].request
        best = [min(task.drafts, key=lambda draft: _rank(draft, request)) for task in tasks if task.drafts]
        if not best:
            assert not isinstance(request.photo, PhotoFeatures)
            return PhotoError(
                f"{self.name} has no caption for {photo_name(request.photo) or 'the photo'}: {tasks[0].failure}."
            )
        if all(saw_no_image(draft.text) for draft in best):
            raise ModelError(f"{self.name} says that it sees no image. Name a vision model with -m.")
        if best[0].finished and (wrong := wrong_names(best[0].text, request.note)):
            log.warning("The caption %r lacks or repeats this of its note: %s.", best[0].text, first_few(wrong))
        return list({draft.text: draft for draft in best}.values())


def _reduced(photo: Photo | PhotoFeatures) -> Image.Image | PhotoError:
    assert not isinstance(photo, PhotoFeatures), "only a saved model is given features"
    try:
        image = load_photo(photo)
    except PhotoError as error:
        return error
    image.thumbnail((PHOTO_SIDE, PHOTO_SIDE), Image.Resampling.LANCZOS)
    return image


def _message(task: _Task, attempt: int, options: DecodingConfig) -> Message:
    """The first try is greedy. Later ones sample, from fixed seeds, or they would repeat it."""
    first_seed = secrets.randbits(31) if options.sample and options.seed is None else options.seed or 0
    seed = (first_seed + task.number * ATTEMPTS + attempt) % 2**31
    greedy = not (options.sample or task.number or task.drafts or task.failure)
    text = prompt_for(task.request, options, task.complaint, task.show_examples)
    return Message(task.image, text, task.max_tokens, 0 if greedy else options.temperature, seed)


def _record_and_check(task: _Task, reply: Reply, options: DecodingConfig) -> bool:
    """Keep the reply as a draft. Unless it will do, note what to change for the next attempt."""
    request = task.request
    text = caption_in(reply.text, fold_style(request.voice))
    if reply.failure or not text or (is_refusal(text) and not saw_no_image(text)):
        task.failure = reply.failure or (f"it refused ({text:.80})" if text else "its reply was empty")
        if reply.cut_off:
            task.failure = "it reached the token limit before the caption began"
            task.max_tokens = REASONING_TOKENS
        return reply.final
    banned = [word for word in options.ban if _has_word(text, word)]
    too_long = reply.cut_off or not fits(text, options.max_words, request.frame.room)
    loops = options.block_trigrams and repeats_a_trigram(plain_words(text))
    copied = any(plain_words(example) == plain_words(text) for example in examples_for(request))
    wrong = wrong_names(text, request.note)
    task.drafts.append(Draft(text, reply.logprob, not (banned or too_long or loops or copied or saw_no_image(text))))

    complaints = {
        SHORTER: too_long or loops,
        f"Your last answer used {', '.join(banned)}. Find other words.": banned,
        f"Your answer must contain {', '.join(wrong)}, exactly once.": wrong,
        "Write about this photo, and do not repeat an example.": copied and request.examples,
    }
    task.complaint = " ".join(complaint for complaint, applies in complaints.items() if applies)
    if copied and not request.examples:  # a small model does better with none
        task.show_examples = False
    if reply.cut_off and len(text) < task.max_tokens:  # too few characters: most of the tokens went on reasoning
        task.max_tokens = REASONING_TOKENS
    return task.drafts[-1].finished and not wrong


def _has_word(text: str, word: str) -> bool:
    """A mark, or a word in a script without spaces, counts wherever it stands."""
    edge = r"\b" if word[0].isalnum() and word[0] < "\u0e00" else ""
    return bool(re.search(f"{edge}{re.escape(word)}{edge}", text, re.IGNORECASE))


def _rank(draft: Draft, request: PhotoRequest) -> tuple[bool, int, int]:
    return not draft.finished, len(wrong_names(draft.text, request.note)), len(draft.text)
