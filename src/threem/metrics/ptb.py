"""The tokens that the official COCO scorer sees, with no Java.

That scorer runs Stanford's PTBTokenizer 3.4.1, lower-cases, and drops a list of punctuation tokens. The rules below
give the same tokens, oddities included: brackets survive as `-lrb-`, "!!" is a word, and most emoji vanish.
At each position the longest match wins, counting what a rule only looks at; the first rule wins a tie.
`tests/test_ptb.py` holds them to the jar.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from threem.metrics import ptb_tables as tables

_DROPPED = frozenset({"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""})
_SPLIT_WORDS = "can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|gim(?=me)|lem(?=me)"
# A short cut through text that needs no rule but the plainest: words, their clitics, and a mark after them.
_ORDINARY = re.compile(
    rf"(?:(?!{_SPLIT_WORDS})[a-z]+(?:'(?:[msd]|re|ve|ll)|(?<=[a-mo-z]n)'t)?[,?!]? |[.,?!] (?!\.))+", re.I | re.ASCII
)
_LAST_WORD = re.compile(rf"(?!{_SPLIT_WORDS})([a-z]{{2,}})\. \Z", re.I | re.ASCII)
_FIRMS = "mfg mtg pty ptys pte ptes ppty pptys ppte pptes"
_ABBREVIATIONS = frozenset(f"{tables.CLOSING} {tables.CLOSING_IF_CAPITAL} {tables.LEADING} {_FIRMS}".lower().split())
_BRACKETS = str.maketrans({"(": "-lrb-", ")": "-rrb-"})
_APOSTROPHES = str.maketrans("’\x92‘‛\x91", "''```")

Rule = tuple[re.Pattern[str], Callable[[str], str]]


def tokenise(caption: str) -> list[str]:
    """Any white space, line breaks included, is a plain space."""
    text = " ".join(caption.split()) + " "
    position = 0
    tokens = []
    while position < len(text):
        if run := _ORDINARY.match(text, position):
            tokens += _spaced(run[0].lower()).split()
            position = run.end()
        elif (last := _LAST_WORD.match(text, position)) and last[1].lower() not in _ABBREVIATIONS:
            tokens.append(last[1].lower())
            break
        elif text[position] == " ":
            position += 1
        else:
            # No token reaches past its second space, apart from a tag.
            reach = _REACH.match(text, position)
            length, token = _next_token(reach[0] if reach else text[position:])
            tokens.append(token)
            position += length
    return [token for token in tokens if token not in _DROPPED]


def _spaced(ordinary: str) -> str:
    words = ordinary.replace(",", "").replace("?", "").replace("!", "")
    return words.replace("'", " '").replace("n 't", " n't")


_REACH = re.compile(r"<[^>]*>.?|[^ ]+ (?:[\d.][^ ]* ){0,3}(?:[A-Z<][^ ]* |.)?")


@lru_cache(maxsize=2**14)
def _next_token(text: str) -> tuple[int, str]:
    """How many characters the first token takes, and what it becomes. A character that no rule knows is dropped."""
    longest = 0
    found = (1, "")
    for pattern, rewrite in _rules():
        if (match := pattern.match(text)) and match.end() > longest:
            longest = match.end()
            found = (match.end(1), rewrite(match[1]).lower())
    return found


@cache
def _rules() -> list[Rule]:
    def rule(token: str, before: str = "", rewrite: Callable[[str], str] = str) -> Rule:
        return re.compile(f"({token})(?:{before})"), rewrite

    def plain(token: str) -> str:
        return token.replace("\xad", "") or "-"

    def quoted(token: str) -> str:
        return re.sub("(?i)&apos;", "'", token).translate(_APOSTROPHES)

    def joined(token: str) -> str:
        return token.replace(" ", "\xa0").translate(_BRACKETS)

    def one_of(words: str) -> str:
        return "(?:" + "|".join(sorted(words.replace(".", r"\.").split(), key=len, reverse=True)) + ")"

    def capitalised(words: str) -> str:
        return "(?:" + "|".join(f"{word[0]}(?i:{re.escape(word[1:])})" for word in words.split()) + ")"

    alnum = f"[^\\W_{tables.NOT_LETTERS}]"
    alpha = f"[^\\W\\d_{tables.NOT_LETTERS}]"
    letter = f"(?:{alpha}|[\xad{tables.MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
    word = rf"{letter}(?:{letter}|\d)*(?:[.!?]{letter}(?:{letter}|\d)*)*"
    tick = "(?:['’\x92]|(?i:&apos;))"
    any_tick = "(?:['’\x92`‘‛\x91]|(?i:&apos;))"
    clitic = f"{tick}(?i:[msd]|re|ve|ll)"
    negation = f"[nN]{any_tick}[tT]"
    part = f"(?:[dDoOlL]{any_tick}{alnum})?{alnum}+"
    compound = f"{part}(?:[-_\u058a\u2010\u2011]{part})*"
    dotted = r"[A-Za-z](?:\.[A-Za-z])+"
    hyphenated = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{dotted}\.|[A-Za-z0-9\xad]+))+"
    firm = r"[A-Z]+(?:(?:(?i:&amp;)|[+&])[A-Z]+)+"
    slashed = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    url_tail = r'[^ "<>|()]+[^ "<>|.!?(){},-]'
    name = r"[A-Za-z][A-Za-z0-9_:.-]*"
    tag = rf"""<(?:[!?][A-Za-z-][^>]*|{name}(?: +{name}(?: *= *(?:'[^']*'|"[^"]*"))?)* */?|/{name}) *>"""
    closing = f"(?:(?i:{one_of(tables.CLOSING)})|{capitalised(tables.CLOSING_IF_CAPITAL)}|(?i:pp?t)[ye](?i:s)?)"
    eye = r"[\^x=~<>'-]"

    def ampersand(token: str) -> str:
        return re.sub("(?i)&amp;", "&", token)

    return [
        rule(r"(?i:c\+\+|[cf]#)"),
        rule(f"(?i:{_SPLIT_WORDS})", "(?i:not|na|ta|me)"),
        rule("'[tT]", "(?i:is|was)"),
        rule(tag, rewrite=lambda token: token.replace(" ", "\xa0")),
        rule("(?i:&(?:md|mdash|ndash|nbsp|quot);)|[\x96\x97\u2013-\u2015]", rewrite=lambda _: ""),
        rule("(?i:&(?:amp|lt|gt);)", rewrite=lambda token: {"a": "&", "l": "<", "g": ">"}[token[1].lower()]),
        rule(r"&(?:(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq)|#[0-9]+);"),
        # Words, and words with an apostrophe.
        rule(word, clitic, plain),
        rule(r"[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*", negation, plain),
        rule(word, rewrite=plain),
        rule(f"{tick}(?i:n{tick}?|em|[2-9]0s|till?|cause)|(?i:[ldj]|dunkin|somethin|ol){tick}"),
        rule(f"[A-HJ-XZn]{any_tick}{alpha}{{2,}}"),
        rule(f"{alpha}+[aeiouyAEIOUY]{any_tick}[aeiouA-Z]{alpha}*"),
        rule(rf"(?i:cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{any_tick}o)"),
        rule(f"[yY]{tick}", alpha),
        # Addresses and handles.
        rule(f"(?i:https?)://{url_tail.replace('()', '(){}', 1)}"),
        rule(rf'(?i:www)\.(?:[^ "<>|.!?(){{}},]+\.)+[a-zA-Z]{{2,4}}(?:/{url_tail})?'),
        rule(rf"""(?:[^ "`'<>|.!?(){{}},-_$]+\.)+(?i:com|net|org|edu)(?:/{url_tail})?"""),
        rule(r'(?:<|(?i:&lt;))?[a-zA-Z0-9][^ "<>|(){}]*@(?:[^ "<>|(){}.]+\.)*[^ "<>|(){}.]+>?'),
        rule(f"@[a-zA-Z_][a-zA-Z_0-9]*|#{letter}+"),
        rule(clitic, "[^A-Za-z]", quoted),
        rule(negation, "[^A-Za-z]", quoted),
        # Numbers and money.
        rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
        rule(r"[-+]?(?:\d*(?:[.:,\xad\u066b\u066c]\d+)+|\d+)", rewrite=plain),
        rule("[⁺⁻₊₋]?(?:[⁰¹²³⁴-⁹]+|[₀-₉]+)"),
        rule(r"(?:\d{1,4}[- ])?\d{1,4}(?:\\?/|\u2044)\d{1,4}", rewrite=joined),
        rule(r"(?i:-(?:[rl][rcs]b)-|c\.d\.s|pro-|anti-|s&p-500|s&ls)"),
        rule(rf"{slashed}(?:\\?/{slashed}){{1,2}}"),
        rule(r"[A-Z]*\$"),
        rule(f"[{re.escape(''.join(tables.RENAMED))}]", rewrite=tables.RENAMED.__getitem__),
        # Abbreviations keep their full stop; an initial loses it before a word that opens a sentence.
        rule(rf"{closing}\.", "..?"),
        rule("[A-Za-z]", rf"\. (?:{capitalised(tables.OPENERS)}|{tag}) "),
        rule(rf"(?:{dotted}|(?i:{one_of(tables.LEADING)})|[Mm][ft][Gg]|[A-Za-z])\."),
        rule(rf"(?i:{one_of(tables.BEFORE_NUMBERS)})\.", r" ?\d"),
        rule(rf"{tick}[0-9][0-9]", " "),
        *(rule(rf"{form}\.", "[,;:\u3001]", plain) for form in (word, compound, hyphenated, firm)),
        rule(rf"(?:{letter}|\d)+(?:\.(?:{letter}|\d)+)*\.(?i:{one_of(tables.EXTENSIONS)})", "[ .?!,]"),
        rule(r"(?:\([0-9]{2,3}\) ?|\+{0,2}(?:[0-9]{2,4}[- ])?[0-9]{2,4}[- ])[0-9]{3,4}[- ]?[0-9]{3,5}", rewrite=joined),
        rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}"),
        # Faces and punctuation.
        rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", "[^A-Za-z0-9]", joined),
        rule(rf"{eye}_{eye}|\({eye}[_.]?{eye}\)|\([\^x=~<>']-[\^x=~<>'`]\)", rewrite=joined),
        rule("-+", rewrite=lambda token: token if len(token) > 4 else ""),
        rule(r"\.{3,5}|(?:\. ){2,4}\.|…", rewrite=lambda _: ""),
        rule(r"@+|#+|_+|\*+|(?:\\\*){1,3}|[?!]+|<<|>>"),
        rule(hyphenated, rewrite=plain),
        rule(compound),
        rule(firm, rewrite=ampersand),
        rule("'", "[A-Za-z][^ ]"),
        rule(clitic, rewrite=quoted),
        rule(negation, rewrite=quoted),
        rule(f"''|\"|{tick}", rewrite=lambda _: ""),
        rule("[`\u2018-\u201f\x91-\x94‹›«»]{1,2}", rewrite=lambda token: token.translate(tables.QUOTES)),
        rule(f"[{tables.SYMBOLS}]"),
    ]
