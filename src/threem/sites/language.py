"""The language that a page is in."""

import re
from functools import cache

from babel import Locale
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from threem.sites.pages import Page

ENGLISH = "English"
FEWEST_LETTERS = 60  # in fewer, a few names or a dish would decide it
MOST_CHARS = 4000
SURE = 0.999


def language_of(page: Page, prose: str) -> str:
    """Its name. What the page declares comes first, and then its words: a site's setting is often left at English."""
    declared = [page.front_matter.get("lang"), page.front_matter.get("language"), page.site.language_at(page.path)]
    own = next(filter(None, (language_name(tag) for tag in declared if isinstance(tag, str))), "")
    return own or _detected(prose) or language_name(page.site.language) or ENGLISH


def language_name(tag: str) -> str:
    """`de-AT` is German. What is no language's tag gives nothing."""
    code = re.split("[-_]", tag.strip().lower())[0]
    return str(Locale("en").languages.get(code, "")) if len(code) == 2 else ""


def _detected(prose: str) -> str:
    text = " ".join(re.sub(r"\S*[/\\=_{}\d]\S*", "", prose[: 4 * MOST_CHARS]).split())[:MOST_CHARS]
    letters = [letter for word in dict.fromkeys(text.split()) for letter in word if letter.isalpha()]
    if len("".join(letters).encode()) < FEWEST_LETTERS:
        return ""
    code, probability = _identifier().classify(text)
    return language_name(code) if probability >= SURE else ""


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
