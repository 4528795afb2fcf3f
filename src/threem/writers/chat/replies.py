"""The caption inside a chat model's reply, without its reasoning, preamble, markup or quotation marks."""

import re

_REASONING = r"think|thinking|thought|reasoning"
_UP_TO_REASONING_END = re.compile(
    rf"\A.*(?:</(?:{_REASONING})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>)", re.I | re.S
)
_OPEN_REASONING = re.compile(rf"(?:<(?:{_REASONING})>|\[THINK\]|◁think▷|<\|channel\|?>).*", re.I | re.S)
_MARKUP = re.compile(r"</?(?:answer|caption)>|<\|\w+\|>|```\w*\n|```|\*\*|^#{1,6} |^> ", re.M)
_LABEL = r"caption|title|keywords|description|option|alt\stext"
_QUALIFIER = (
    r"photo|image|short|final|suggested|funny|factual|detailed|humorous|romantic|cheerful|dramatic|poetic|sarcastic"
)
_KIND = (
    rf"(?:{_LABEL}|sentence|line|answer|légende|titre|bildunterschrift|titel|pie\sde\sfoto|título|didascalia|legenda)s?"
)
_HERE_IS = r"here(?:['’]s|\ is|\ are)|how\ about|voici|voilà|hier\ (?:ist|sind)|aqu[ií]\ (?:tienes|está)|ecco"
_PREAMBLE = re.compile(
    rf"""\A(?:(?:sure|okay|ok|certainly|of\ course|absolutely|alright)\b[^:\n]{{0,20}}?[,.!]\s+)?
    (?:(?:{_HERE_IS})\b[^:\n]*\b{_KIND}\b[^:\n]*(?::|[.!]\n)  # Here is a caption for it:
    | (?:(?:{_QUALIFIER})\ ){{0,2}}(?:{_LABEL})(?:\ \d)?(?:\ \([^)\n]*\))?:)\s*  # Funny caption:
    | \A(?:sure|okay|certainly|of\ course|absolutely)[.!]?\n\s*""",
    re.I | re.X,
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}[.)]) +")
_SIGN_OFF = re.compile(r"\(?(?:let me know|i hope|hope this|would you like|do you want|feel free|note:|---)", re.I)
_APOLOGY = r"(?:(?:i['’]m |i am )?sorry|i apologi[sz]e|unfortunately|as an? [\w -]*\bai\b[^,.]*)\W+(?:but )?"
_CANNOT = r"(?:can['’]?t|cannot|won['’]t|do not|don['’]t(?: have the ability to)?|(?:unable|not able) to)"
_REFUSAL = re.compile(
    rf"(?:{_APOLOGY})*i(?:['’]m| am)? {_CANNOT} (?:(?:help|assist) (?:you )?with|comply|fulfil|do that|identify"
    r"|(?:provide|create|generate|write|describe|caption) (?:a|th|people))"
    r"|(?:lo siento|désolée?|es tut mir leid|mi dispiace|desculpe)\W+(?:\w+ )?"
    r"(?:no puedo|je ne peux|ich kann|non posso|não posso)",
    re.I,
)
_NO_IMAGE = re.compile(
    rf"\bi\b[^.!?]*\b{_CANNOT} (?:actually )?(?:see|view|process|access) "
    r"(?:an |any |the |your )?(?:image|photo|picture)s?\b(?! of)"
    r"|\bno (?:image|photo|picture) (?:was |has been |is )?(?:attached|provided)"
    r"|\bplease (?:provide|upload|share|attach) (?:an|the|a) (?:image|photo|picture)",
    re.I,
)
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "„": "“", "«": "»", "»": "«", "「": "」", "*": "*", "`": "`"}


def caption_in(reply: str, style: str) -> str:
    """One line. Of several alternatives, it is the first."""
    text = _MARKUP.sub("", without_reasoning(reply)).strip()
    lines = _lines(_PREAMBLE.sub("", text))
    if not lines:
        return ""
    if style == "keywords":
        return _keywords(lines[: lines.index("")] if "" in lines else lines)
    if style != "detailed" or lines[0].startswith(("1.", "1)")):
        lines = _first_alternative(lines)
    joined = " ".join(_BULLET.sub("", line) for line in lines if line)
    return _unquoted(_PREAMBLE.sub("", _unquoted(joined)))


def without_reasoning(reply: str) -> str:
    """A chat template may have opened the block already, and the token limit may have left it open."""
    return _OPEN_REASONING.sub("", _UP_TO_REASONING_END.sub("", reply))


def is_refusal(caption: str) -> bool:
    return bool(_REFUSAL.match(caption))


def saw_no_image(caption: str) -> bool:
    """Some servers drop the photo for a text-only model, and report no error."""
    return bool(_NO_IMAGE.search(caption))


def _lines(text: str) -> list[str]:
    """Without an introduction in any language, which ends in a colon, or a closing offer. Blank lines stay."""
    lines = [" ".join(_CONTROL.sub(" ", line).split()) for line in text.splitlines()]
    while len(lines) > 1 and (not lines[0] or lines[0].endswith((":", "："))):
        del lines[0]
    end = next((index for index, line in enumerate(lines) if index and _SIGN_OFF.match(line)), len(lines))
    return lines[:end]


def _first_alternative(lines: list[str]) -> list[str]:
    """A caption in verse has several lines, and ends at a blank one."""
    if _BULLET.match(lines[0]) or _unquoted(lines[0]) != lines[0]:
        return lines[:1]
    end = next((index for index, line in enumerate(lines) if not line or _PREAMBLE.match(line)), None)
    return lines[: end or None]


def _keywords(lines: list[str]) -> str:
    listed = ",".join(_BULLET.sub("", line) for line in lines)
    different: dict[str, str] = {}
    for part in re.split(r"[,;、，،]", listed):
        if keyword := part.strip(" .。\"'“”«»[]#"):
            different.setdefault(keyword.casefold(), keyword)
    return ", ".join(different.values())


def _unquoted(text: str) -> str:
    """Without marks around the whole caption, which hashtags or emoji may follow. Speech inside it keeps its own."""
    closing = _QUOTES.get(text[:1])
    if not closing:
        return text
    inner, found, tail = text[1:].rpartition(closing)
    if not found:
        return text[1:] if text[0] in '"“' else text  # it was cut off
    tail = re.sub(r"\([^)]*\)", "", tail)  # a remark on the caption
    continues = re.search(r"\w", re.sub(r"#\w+", "", tail))
    first_inside = re.search(rf"(?<!\w){re.escape(closing)}|{re.escape(closing)}(?!\w)", inner)
    closes_early = (
        first_inside and inner[first_inside.start() - 1] != " " and text[0] not in inner[: first_inside.start()]
    )
    return text if continues or closes_early else (inner.strip() + tail).strip()
