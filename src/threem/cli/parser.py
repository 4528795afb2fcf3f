"""Every command and flag. A handler takes the parsed arguments and gives the photos that it skipped."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any

from threem.errors import suggest
from threem.version import __version__

Parser = argparse.ArgumentParser
DECODING = ("beam", "candidates", "sample", "seed", "temperature", "n", "strength", "max_words", "ban")
ASKING = ("note", "note_from", "max_chars", "prefix", "suffix", "language", "examples")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """What is left over is the command's to complain of, since argparse would show the usage of `threem` itself."""
    args, strange = build_parser().parse_known_args(arguments)
    if strange:
        flags = re.findall(r"--[\w-]+", args.parser.format_help())
        word = strange[0].partition("=")[0]
        hint = suggest(word, flags) if word.startswith("-") else ""
        if not hint and "--model" in flags:
            hint = "A model is named with -m."
        args.parser.error(f"unrecognized arguments: {' '.join(strange)}. {hint}")
    return args


def build_parser() -> Parser:
    parser = Parser(prog="threem", description="Caption photos in a chosen voice.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"threem {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, text: str, *groups: Callable[[Parser], None]) -> Parser:
        sub = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.", allow_abbrev=False)
        sub.set_defaults(handler=f"{module}:{name}", parser=sub)
        sub.add_argument("-q", "--quiet", action="store_true", help="print warnings and errors only")
        for group in groups:
            group(sub)
        return sub

    groups: tuple[Callable[[Parser], None], ...] = (
        _model,
        _endpoint,
        _styles,
        _asking,
        _decoding,
        _runtime,
        _overwrite,
    )
    sub = command("caption", "captioning", "caption photos and folders", *groups)
    sub.add_argument("paths", nargs="+", metavar="PATH", help="a photo, or a folder with its subfolders")
    _format(sub, "text", "jsonl", "csv", "coco", "sidecar")
    sub.add_argument("-o", "--output", metavar="FILE", help="write here; an interrupted run goes on where it stopped")
    sub.add_argument("--shard", type=_shard, default=(1, 1), metavar="I/N", help="do part I of N, counting from 1")
    sub.add_argument("--explain", metavar="FILE.html", help="also write a page that shows where a 3M model looked")
    sub.add_argument("--update", action="store_true", help="with -o: keep the file's rows, and add those that it lacks")

    text = "write a title, a description, alt text and keywords as XMP; run again, it does the new photos"
    sub = command("tag", "tagging", text, _model, _endpoint, _runtime)
    sub.add_argument("paths", nargs="+", metavar="PATH", help="a photo, or a folder with its subfolders")
    sub.add_argument("--embed", action="store_true", help="write into each JPEG, PNG, WebP and TIFF, and not beside it")
    text = "a new sidecar is beach.jpg.xmp (full, the default) or beach.xmp (stem)"
    sub.add_argument("--naming", choices=("full", "stem"), default="full", help=text)
    sub.add_argument("--dry-run", action="store_true", help="show what would be written")
    sub.add_argument("--overwrite", action="store_true", help="replace titles, descriptions and alt text too")
    sub.add_argument("--undo", action="store_true", help="remove what threem wrote and nobody has changed since")
    sub.add_argument("--redo", action="store_true", help="write again what threem wrote and nobody has changed since")
    sub.add_argument("-s", "--style", metavar="NAME", help="of the description (default: factual)")
    sub.add_argument("--voice", metavar="TEXT", help="of the description, in words")
    _notes(sub.add_argument)

    sub = command("alt", "tagging", "fill in a site's missing alt text", _model, _endpoint, _runtime)
    sub.add_argument("paths", nargs="+", metavar="PATH", help="a Markdown or HTML file, or a folder of them")
    sub.add_argument("--root", metavar="DIR", help="where a path that starts with / begins")
    sub.add_argument("--write", action="store_true", help="change the files (default: only print the diff)")
    sub.add_argument("--max-chars", type=int, metavar="N", help="the longest alt text (default: 125)")
    _notes(sub.add_argument)

    training = (_data, _one_style, _settings, _elsewhere, _runtime, _overwrite)
    sub = command("train", "training", "train a model from raw files; run again, it resumes", *training)
    _run(sub)
    sub.add_argument("--start-from", metavar="MODEL", help="start from this model's weights and words")

    groups = (_data, _model, _run, _runtime, _overwrite)
    sub = command("teach", "teaching", "add a style to a model from a few examples, with photos or without", *groups)
    sub.add_argument("-s", "--style", metavar="NAME", required=True, help="the new style's name")
    sub.add_argument("--from-style", metavar="NAME", help="which of the data's styles (default: that of the same name)")
    sub.add_argument("--text-only", action="store_true", help="learn from the sentences, and ignore any photos")
    sub.add_argument("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="such as rank=16")
    _format(sub, "text", "json")

    groups = (_data, _model, _endpoint, _styles, _scoring, _decoding, _elsewhere, _runtime, _overwrite)
    sub = command("evaluate", "scoring", "caption a split and score it, style by style", *groups)
    sub.add_argument("-o", "--output", metavar="CAPTIONS", help="keep the captions, as JSON Lines")

    sub = command("score", "scoring", "score any system's captions", _styles, _scoring, _overwrite)
    sub.add_argument("results", metavar="RESULTS", help="COCO results, or the output of `threem caption`")
    _data(sub, "REFERENCES")
    sub.add_argument("--against", metavar="OTHER", help="another system's results, for a paired test")

    text = "train and score the paper's comparisons, and write its tables; run again, it resumes"
    sub = command("reproduce", "reproducing", text, _data, _elsewhere, _runtime, _overwrite)
    sub.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder for the models and the results")
    sub.add_argument("--run", dest="runs", action="append", default=[], metavar="NAME", help="only this; may repeat")
    sub.add_argument("--seeds", type=int, metavar="N", help="train each run N times, and show the spread")
    sub.add_argument("--preset", default="small", metavar="NAME", help="small (the default), paper or authors")
    sub.add_argument("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="for every run")
    sub.add_argument("--metrics", action="append", metavar="LIST", help="as for score (default: all that are set up)")

    _format(command("data", "showing", "show how a data set is read", _data, _one_style), "text", "jsonl")

    sub = command("extract", "training", "fill the feature cache ahead of training", *training)
    sub.add_argument("--shard", type=_shard, default=(1, 1), metavar="I/N", help="do part I of N, counting from 1")
    sub.add_argument("-o", "--output", metavar="FILE", help="also write the dense captions, as .json or .json.gz")

    sub = command("serve", "serving", "serve the web page and the HTTP API", _model, _endpoint, _runtime)
    sub.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; any address but loopback needs a token")
    sub.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    sub.add_argument("--token", help="what clients must send as a bearer token (default: THREEM_TOKEN)")

    _format(command("info", "showing", "show a model's styles, data, terms and scores", _model), "text", "json")
    text = "save a model's LoRA adapter in peft's layout, for transformers"
    sub = command("export", "exporting", text, _model, _overwrite)
    sub.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to save it in")
    sub = command("setup", "scoring", "fetch what METEOR or SPICE needs")
    sub.add_argument("metrics", nargs="+", choices=("meteor", "spice"), type=str.lower)
    sub = command("cache", "showing", "show the feature cache's place and size; THREEM_CACHE moves it")
    sub.add_argument("--clear", action="store_true", help="delete the cached features")
    return parser


def picked(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _format(parser: Parser, *choices: str) -> None:
    parser.add_argument("--format", choices=choices, type=str.lower, help=f"default: {choices[0]}")


def _model(parser: Parser) -> None:
    names = "everyday (the default), flickrstyle-vlm, flickrstyle-3m, personality-vlm, base"
    parser.add_argument("-m", "--model", help=f"{names}, a folder or a Hugging Face repository")


def _endpoint(parser: Parser) -> None:
    text = "an OpenAI-compatible server that has the model, such as http://localhost:11434/v1; photos are sent to it"
    parser.add_argument("--endpoint", metavar="URL", help=text)


def _run(parser: Parser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to save the model in")
    parser.add_argument("--epochs", type=int, metavar="N", help="passes over the data")
    parser.add_argument("--seed", type=int, metavar="N", help="of the first weights, the batches and dropout")


def _styles(parser: Parser) -> None:
    text = "a style; repeat it for several (default: all; in caption, the model's default styles)"
    parser.add_argument("-s", "--style", dest="styles", action="append", default=[], metavar="NAME", help=text)


def _asking(parser: Parser) -> None:
    add = parser.add_argument_group("asking for a caption").add_argument
    text = 'a voice described in words, such as "a film noir detective"; may repeat'
    add("--voice", dest="voices", action="append", default=[], metavar="TEXT", help=text)
    _notes(add)
    add("--max-chars", type=int, metavar="N", help="the longest caption, prefix and suffix included")
    add("--prefix", metavar="TEXT", help="put before each caption, exactly as typed")
    add("--suffix", metavar="TEXT", help="put after each caption, exactly as typed")
    add("--examples", metavar="DATA", help="captions whose voice to follow; for transformers and endpoint models")


def _notes(add: Callable[..., object]) -> None:
    add("--note", metavar="TEXT", help="facts to work in: a name, a place, an occasion")
    add("--notes", metavar="TABLE", help="a note for each photo, from the columns image and note")
    text = "add the place, the date or place,date from each photo's metadata to its note"
    add("--note-from", action="append", default=[], metavar="LIST", help=text)
    add("--encoding", metavar="NAME", help="of a table, if it is not Unicode or Windows-1252")
    add("--language", metavar="NAME", help="of the captions; for transformers and endpoint models")


def _one_style(parser: Parser) -> None:
    parser.add_argument("--style", metavar="NAME", help="the style of captions that name none (default: factual)")


def _overwrite(parser: Parser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="allow replacing files")


def _data(parser: Parser, name: str = "DATA") -> None:
    parser.add_argument("data", metavar=name, help="a caption file or a data set's folder, in any known format")
    add = parser.add_argument_group("reading the data").add_argument
    add("--images", metavar="DIR", help="where the photos are (default: beside the data)")
    text = "a table's column for image, caption, style or split"
    add("--column", type=_pair, action="append", default=[], metavar="ROLE=NAME", help=text)
    add("--encoding", metavar="NAME", help="of the text, if it is not Unicode or Windows-1252")


def _settings(parser: Parser) -> None:
    add = parser.add_argument_group("settings").add_argument
    add("--arch", metavar="NAME", help="3m (the default), updown, stylenet, sf-lstm, mscap, memcap or vlm")
    add("--preset", default="small", metavar="NAME", help="small (the default), paper or authors")
    add("--config", metavar="FILE", help="settings in TOML or JSON, laid over the preset")
    add("--set", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="one setting, laid over both")


def _elsewhere(parser: Parser) -> None:
    add = parser.add_argument_group("features made elsewhere").add_argument
    add("--features", action="append", metavar="DIR", help="ID.npy and ID.npz files, or ParlAI's tensors; may repeat")
    add("--dense-captions", metavar="PATH", help="DenseCap's results.json, an img_caption.json, or a folder of them")


def _runtime(parser: Parser) -> None:
    add = parser.add_argument_group("hardware").add_argument
    add("--device", default="auto", help="auto (the default), cpu, cuda, cuda:N or mps")
    add("--precision", default="auto", help="auto (the default), fp32, bf16 or int8")


def _decoding(parser: Parser) -> None:
    add = parser.add_argument_group("decoding (each model saves its own defaults)").add_argument
    add("--beam", type=int, metavar="N", help="the width of the search; 1 is greedy")
    add("--candidates", type=int, metavar="N", help="how many everyday writes in a described or taught voice")
    add("--sample", action="store_true", default=None, help="draw captions at random")
    add("--seed", type=int, metavar="N", help="makes --sample repeatable")
    add("--temperature", type=float, metavar="T", help="of --sample; higher is wilder")
    add("-n", type=int, metavar="N", help="captions for each photo and style")
    add("--strength", type=float, metavar="S", help="1 is the model's own; more pushes further from the neutral style")
    add("--max-words", type=int, metavar="N", help="the longest caption")
    add("--ban", action="append", metavar="WORD", help="never write this word; may repeat")


def _scoring(parser: Parser) -> None:
    text = "of bleu,rouge_l,cider,meteor,spice,cls,ppl (default: all that can be computed)"
    parser.add_argument("--metrics", action="append", metavar="LIST", help=text)
    parser.add_argument("--split", help="train, val, test or all (default: test, where the data has one)")
    parser.add_argument("--report", metavar="FILE.html", help="write the tables and example photos as one page")
    _format(parser, "text", "json")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} has no =")
    return key, value


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(count) >= max(1, int(index))):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N")
    return int(index) or int(count), int(count)  # 0 is N, so that counting from 0 covers every photo too
