"""`threem alt`."""

import subprocess

import pytest
from chat_server import says
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

import threem
from threem.outputs.documents import Document

# Each @ is where alt text must go in Markdown's syntax, and each ¬ where an attribute must.
MARKDOWN = """---
cover: ![](a.png)
---
![@](a.png) and ![@](<my photo.png> "title") and ![@](my%20photo.png?v=2#top), [![@](a.png)](link)
![Mine](a.png) `![](a.png)` \\![](a.png) ![][undefined] <!-- ![](a.png) <img src=a.png> -->

> - ![@][ref]
>   <IMG¬ SRC='a.png' width=3>

```
![](a.png) <img src=a.png>
```

    ![](a.png)

| a | b |
|---|---|
| ![@](é.png) | <img alt="" src="a.png"> |

!!! note

    ![@](a.png)

[^1]: ![@](a.png)

{% highlight md %}
![](a.png)
{% endhighlight %}

<div>
<img src="a.png" {% if x %}alt="{{x}}"{% endif %}>
<img¬
  src="a.png"/>
</div>

[ref]: ./a.png"""
HTML = """<!doctype html><title><img src=a.png></title>
<script>x = "<img src=a.png>"</script><!-- <img src=a.png> --><textarea><img src=a.png></textarea>
<p title="<img src=a.png>"><img¬ src=a.png><img alt src=a.png><img src=a.png ALT=''><img src=a.png role=presentation>
<picture><source srcset=a.png><img¬ src="my&#32;photo.png" title="a > b" data-alt=x /></picture>![](a.png)
<img¬ srcset="a.png 1x, b.png 2x">
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    for name in ("site/a.png", "site/my photo.png", "site/é.png", "private.png"):
        Image.new("RGB", (9, 9) if "private" in name else (8, 8)).save(tmp_path / name)
    return tmp_path / "site"


@pytest.fixture
def alt(run, server, site):
    server.replies = [says("A dog.")]
    return lambda *flags: run("alt", site, *server.flags, *flags)


@pytest.mark.parametrize(("name", "form"), [("a.md", MARKDOWN), ("a.html", HTML)])
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-8")])
def test_only_the_alt_text_changes(alt, site, name, form, newline, encoding):
    def version(text, attribute):
        return form.replace("@", text).replace("¬", attribute).replace("\n", newline).encode(encoding)

    (site / name).write_bytes(version("", ""))
    assert alt().status == 0
    assert (site / name).read_bytes() == version("", "")
    assert alt("--write").status == 0
    assert (site / name).read_bytes() == version("A dog.", ' alt="A dog."')
    assert alt("--write").out == ""


def test_the_diff_applies_and_a_photo_is_described_once(run, server, site, monkeypatch):
    monkeypatch.chdir(site)
    (site / "a.md").write_bytes(b"![](a.png)\r\n\r\n![](./a.png)")
    subprocess.run(["git", "apply", "-p0"], input=run("alt", ".", *server.flags).out.encode(), check=True)
    assert (site / "a.md").read_bytes().count(b"[A dog stands on grass.]") == 2
    assert len(server.asked) == 1
    assert "125 characters" in server.asked[0].text


def test_what_is_remote_missing_or_outside_is_listed_and_never_read(alt, site, server):
    (site / "link.png").symlink_to(site.parent / "private.png")
    (site / "up").symlink_to(site.parent)
    (site.parent / "outside.md").write_text("![](private.png)")
    urls = [f"{server.url}/a.png", "gone.png", "../private.png", "%2e%2e/private.png", "link.png", "/../private.png"]
    (site / "a.md").write_text("".join(f"![]({url})\n" for url in [*urls, "/a.png"]))
    assert "a.md:7: /a.png starts with /, so it needs --root" in alt().err
    done = alt("--write", "--root", site)
    assert (done.status, done.err.count("Skipped"), done.err.count("leads outside")) == (3, 6, 4)
    assert [one.image.size for one in server.asked] == [(8, 8)]
    assert (site / "a.md").read_text().endswith("![](/../private.png)\n![A dog.](/a.png)\n")
    assert (site.parent / "outside.md").read_text() == "![](private.png)"


@pytest.mark.parametrize("text", ["![](my photo.png)", "![]({{ site.url }}/a.png)", "<figure markdown>\n![](a.png)"])
def test_what_only_looks_like_an_image_is_listed(alt, site, text):
    (site / "a.md").write_text(text)
    done = alt("--write")
    assert (done.status, "standard Markdown" in done.err, (site / "a.md").read_text()) == (3, True, text)


def test_a_page_in_an_old_encoding_gets_character_references(site, server):
    server.replies = [says('A "café" & <b>.')]
    (site / "a.html").write_bytes(b"caf\xe9 <img src=a.png>")
    threem.alt(site, write=True, model="big", endpoint=server.url)
    assert (site / "a.html").read_bytes() == b'caf\xe9 <img alt="A &quot;caf&#233;&quot; &amp; &lt;b&gt;." src=a.png>'


def test_a_page_that_is_edited_meanwhile_is_left_alone(site, server):
    (site / "a.md").write_text("![](a.png)")
    server.replies = [lambda _: (site / "a.md").write_text("Rewritten") and says("A dog.")]
    result = threem.alt(site, write=True, model="big", endpoint=server.url)
    assert (result.filled, len(result.skipped), (site / "a.md").read_text()) == (0, 1, "Rewritten")


@given(st.text("a]![()\\`*_<>&\"'|{}%#é;", min_size=1))
def test_any_text_stays_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "page.md"
    path.write_text("| x |\n|---|\n| ![](a.png) |\n")
    page = Document(path)
    filled = page.filled(dict.fromkeys(page.bare_images(), text))
    [_, cell] = [token for token in MarkdownIt("commonmark").enable("table").parse(filled) if token.type == "inline"]
    [image] = cell.children
    assert "".join(part.content for part in image.children) == text
    assert "{" not in filled
