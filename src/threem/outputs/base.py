"""What `threem caption` needs of a destination. Each photo is written as soon as it is captioned."""

from collections.abc import Callable
from typing import Protocol

from threem.outputs.formats import Format, Records


class Output(Protocol):
    def pending(self, photos: list[str]) -> list[str]:
        """The photos that still need captions."""

    def lacks(self, photo: str, style: str) -> bool:
        """Whether a pending photo needs this style. A caption that is not needed would use up a line of the album."""

    def kept_captions(self) -> list[str]:
        """After `pending`: the captions that it has already and will keep, in their order. New ones avoid them."""

    def write(self, records: Records) -> None: ...

    def close(self, empty: bool) -> None:
        """Called only when the run is complete. It is `empty` if it was given no photo."""


class Stream:
    def __init__(self, form: Format, emit: Callable[[str], object]) -> None:
        self._emit = emit
        self._form = form
        self._begun = False

    def pending(self, photos: list[str]) -> list[str]:
        return photos

    def lacks(self, photo: str, style: str) -> bool:
        return True

    def kept_captions(self) -> list[str]:
        return []

    def write(self, records: Records) -> None:
        self._emit(self._next(records))

    def close(self, empty: bool) -> None:
        if self._begun or empty:
            self._emit(self._form.opening * empty + self._form.closing)

    def _next(self, records: Records) -> str:
        lead = self._form.between if self._begun else self._form.opening
        self._begun = True
        return lead + self._form.render_photo(records)
