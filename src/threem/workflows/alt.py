"""`threem alt`: alt text for the images of a site that have none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threem import progress
from threem.asking import RequestTemplate
from threem.batching import batches
from threem.data.notes import notes_for
from threem.errors import ConfigError, PhotoError
from threem.extras import require_extra
from threem.files import StrPath, editing
from threem.photos.finding import existing_paths
from threem.text.styles import FACTUAL
from threem.writers.base import Writer
from threem.writers.sources import find_source

if TYPE_CHECKING:
    from threem.sites.survey import PageWork, Subject, Survey

ALT_CHARS = 125


@dataclass(frozen=True)
class AltResult:
    diff: str  # unified, as `patch -p0` takes it
    filled: int  # images
    skipped: tuple[str, ...]  # each image or page that was left as it is, with the reason


def alt(
    paths: Iterable[StrPath] | StrPath,
    *,
    root: StrPath | None = None,
    write: bool = False,
    model: StrPath | None = None,
    endpoint: str | None = None,
    note: str | None = None,
    notes: Mapping[Any, str] | StrPath | None = None,
    note_from: Iterable[str] | str = (),
    language: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    on_diff: Callable[[str], object] | None = None,
) -> AltResult:
    """Describe the images without alt text in Markdown and HTML files or folders. Only `write` changes a file.

    `on_diff` gets each page's diff as soon as there is one, so it has them even if the run then fails.
    """
    require_extra("site", "alt", "markdown_it", "markdown", "pymdownx", "lxml", "yaml", "babel", "py3langid")
    from threem.sites.survey import Survey

    source = find_source(model, endpoint)
    if FACTUAL not in source.capabilities.styles:
        raise ConfigError("This model has no factual style for alt text. everyday has: use -m everyday.")
    if language is not None:
        source.capabilities.require("language")
    named = [Path(name) for name in existing_paths(paths)]
    multilingual = "language" in source.capabilities.abilities
    survey = Survey(named, None if root is None else Path(root), encoding, language, multilingual)
    filler = _Filler(survey, write, on_diff)
    template = RequestTemplate.checked(
        source.capabilities,
        FACTUAL,
        note=note,
        notes=notes_for(notes, list(dict.fromkeys(subject.photo for subject in filler.subjects)), encoding),
        note_from=note_from,
        language=language,
        max_chars=ALT_CHARS if max_chars is None else max_chars,
    )
    if filler.subjects:
        try:
            filler.describe(source.load(device, precision), template)
        finally:  # whatever ends the run, the descriptions that were made are kept
            filler.finish_all()
    return AltResult("".join(filler.diffs), filler.filled, tuple(survey.skipped))


class _Filler:
    """It finishes a page as soon as all of its photos are described."""

    def __init__(self, survey: "Survey", write: bool, on_diff: Callable[[str], object] | None) -> None:
        self._survey = survey
        self._write = write
        self._on_diff = on_diff
        pages = survey.pages()
        self.subjects = list(dict.fromkeys(subject for work in pages for subject in work.images.values()))
        positions = {subject: at for at, subject in enumerate(self.subjects)}
        self._waiting: defaultdict[int, list[PageWork]] = defaultdict(list)  # by the position of their last subject
        for work in pages:
            self._waiting[max(positions[subject] for subject in work.images.values())].append(work)
        self._alts: dict[Subject, str] = {}
        self._obstacles: dict[Subject, str] = {}
        self.diffs: list[str] = []
        self.filled = 0

    def describe(self, writer: Writer, template: RequestTemplate) -> None:
        options = writer.decoding(n=1)
        for batch in batches(enumerate(self.subjects), writer.batch_size):
            subjects = []
            for (_, subject), scene in zip(batch, writer.scenes_to_read([one.photo for _, one in batch]), strict=True):
                if scene:
                    self._obstacles[subject] = f"looks like {scene}, and needs your own words"
                else:
                    subjects.append(subject)
            requests = [replace(template.requests_for(one.photo)[0], language=one.language) for one in subjects]
            for subject, result in zip(subjects, writer.write(requests, options), strict=True):
                if isinstance(result, PhotoError):
                    self._obstacles[subject] = f"is not described. {result}".rstrip(".")
                elif result[0].finished:
                    self._alts[subject] = result[0].text
                else:
                    self._obstacles[subject] = "has no whole caption that fits"
            for position, _ in batch:
                self._finish(position)
            progress.report("Describing", batch[-1][0] + 1, len(self.subjects))

    def finish_all(self) -> None:
        for position in sorted(self._waiting):
            self._finish(position)

    def _finish(self, position: int) -> None:
        from threem.sites.spots import insertion

        for work in self._waiting.pop(position, []):
            insertions = {}
            for image, subject in work.images.items():
                if subject in self._alts:
                    offset, text = insertion(work.page, image.spot, self._alts[subject])
                    insertions[offset] = text
                elif subject in self._obstacles:
                    self._survey.skip(f"{work.where(image)} {self._obstacles[subject]}.")
            new = work.page.filled(insertions)
            if insertions and (not self._write or self._save(work.page.path, work.page.content, new)):
                self.diffs.append(work.page.diff(new))
                self.filled += len(insertions)
                if self._on_diff:
                    self._on_diff(self.diffs[-1])

    def _save(self, path: Path, old: bytes, new: bytes) -> bool:
        try:
            if path.read_bytes() != old:
                self._survey.skip(f"{path} was edited meanwhile.")
                return False
            with editing(path) as scratch:
                scratch.write_bytes(new)
        except (PermissionError, FileNotFoundError) as error:
            self._survey.skip(f"{path} cannot be written: {error.strerror}.")
            return False
        return True
