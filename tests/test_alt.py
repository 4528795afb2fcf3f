"""`threem alt`."""

import re
import subprocess

import pytest
from chat_server import says
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

import threem
from threem.sites.generators import Site
from threem.sites.images import PageReader
from threem.sites.pages import Page
from threem.sites.spots import insertion
from threem.writers.base import Writer

# Each @ is where alt text must go in Markdown's syntax, and each ¬ where an attribute must.
MARKDOWN = """---
cover: ![](a.png)
---
![@](a.png) and ![@](<my photo.png> "title") and ![@](my%20photo.png?v=2#top), [![@](a.png) More](link)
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
    assert (done.status, done.err.count("Skipped"), done.err.count("leads outside")) == (3, 7, 4)
    assert [one.image.size for one in server.asked] == [(8, 8)]
    assert (site / "a.md").read_text().endswith("![](/../private.png)\n![A dog.](/a.png)\n")
    assert (site.parent / "outside.md").read_text() == "![](private.png)"


@pytest.mark.parametrize("text", ["![](my photo.png)", "<figure markdown>\n![](a.png)"])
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
    page = Page(path, Site("unknown", path.parent))
    [bare] = PageReader(page).bare_images()
    filled = page.filled(dict([insertion(page, bare.spot, text)])).decode()
    [_, cell] = [token for token in MarkdownIt("commonmark").enable("table").parse(filled) if token.type == "inline"]
    [image] = cell.children
    assert "".join(part.content for part in image.children) == text
    assert "{" not in filled


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.md", "{{< note text=\"<img src='a.png'>\" >}}", "template code"),
        ("a.md", '{% include note.html text="![](a.png)" %}', "template code"),
        ("a.md", '{% include photo.html file="a.png" %}', "template code"),
        ("a.md", '{{< gallery-item "a.png" >}}', "template code"),
        ("a.md", "![]({{ page.cover }})", "a path that a template makes"),
        ("a.md", "![[a.png]]", "not in a vault"),
        ("a.md", "![|300](a.png)", "not in a vault"),
        ("a.md", "[![](a.png)](/shop/)", "a link or a button"),
        ("a.md", '{{< figure src="a.png" link="/shop/" >}}', "all that a link holds"),
        ("a.md", "[^1]: x\n\n[unused]: b.png\n'![](a.png)'", "could not be read"),
        ("a.md", '{{< pic src="/alt-stadt.png" >}}', "template code"),
        ("a.qmd", "Term\n:   def\n\n    ![](a.png)", "could not be read"),
        ("a.qmd", "<center>\n\n    <img src=a.png>", "could not be read"),
        ("a.html", '<a href="/">{% if x %}{% endif %}<img src=a.png></a>', "a link or a button"),
        ("a.html", "<div role=button><img src=a.png></div>", "a link or a button"),
        ("a.html", '<img src=a.png style="width:1px">', "spacer"),
        ("a.html", "<button><img src=a.png></button>", "a link or a button"),
        ("a.html", "<input type=IMAGE src=a.png>", "a link or a button"),
        ("a.html", "<img src=a.png width=1 height=1>", "spacer"),
        ("a.html", "<img src=dot.png>", "spacer"),
        ("a.html", "<img src=placeholder.png class=lazy>", "placeholder"),
        ("a.html", "<img src=sales-chart.png>", "your own words"),
        ("a.html", "<div hidden><img src=a.png></div>", "hidden"),
        ("a.html", "<img src=a.png {{ attributes }}>", "attributes that a template makes"),
        ("a.html", '<base href="/"><img src="http://[your-host]/a.png">', "not a URL"),
        ("a.mdx", '<Image src="./a.png" />', "<Image>"),
        ("a.mdx", "<img {...props} src={cover} />", "attributes that a template makes"),
        ("a.mdx", 'export const x = "<img src=a.png>"', "template code"),
        ("a.vue", '<template><img src="a.png"></template>', ".vue file"),
        ("a.rst", ".. image:: a.png\n   :width: 3\n\n.. image:: a.png\n   :width: 3\n   :alt: Mine\n", ".rst file"),
        ("a.adoc", "image::a.png[]\nimage::a.png[Mine]", ".adoc file"),
    ],
)
def test_what_it_cannot_fill_safely_or_well_is_listed_with_its_line(alt, site, server, name, text, reason):
    Image.new("RGB", (1, 1)).save(site / "dot.png")
    for other in ("placeholder.png", "sales-chart.png"):
        Image.new("RGB", (8, 8)).save(site / other)
    put(site, {name: f"\n\n{text}"})
    done = alt("--write")
    [listed] = [line for line in done.err.splitlines() if "Skipped" in line]
    assert re.search(rf"{name}:[3-6]: .*{re.escape(reason)}", listed)
    assert done.status == 3
    assert (site / name).read_text() == f"\n\n{text}"
    assert not server.asked


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.html", '<img src=a.png aria-label="Mine"><p aria-hidden="true"><b><img src=a.png></b></p><input name=q>'),
        ("a.md", '![](a.png){alt="Mine"} ![](a.png){: role="presentation"} {{< figure src="a.png" alt="" >}}'),
        (
            "a.md",
            '{{< figure src="a.png" caption="Mine" >}} {{</* figure src="a.png" */>}} `{% include x.html a="a.png" %}`',
        ),
        ("a.qmd", '![](a.png){#fig-a fig-alt="Mine"}'),
        ("a.mdx", "{/* ![](a.png) */}\n\n```jsx\n<img src={a} />\n```\n\n<img src={a} alt={b} />"),
    ],
)
def test_what_needs_no_alt_text_is_left_in_silence(alt, site, name, text):
    put(site, {name: text})
    done = alt("--write")
    assert done.status == 0
    assert "No image lacks alt text" in done.err
    assert (site / name).read_text() == text


@pytest.mark.parametrize(
    ("files", "after"),
    [
        ({"a.md": "".join("  " * n + "- x\n" for n in range(30)) + "\n![](a.png)"}, "![A dog.](a.png)"),
        ({"a.html": "<p>if a <![ b</p><p></body></html><img src=a.png>"}, '<img alt="A dog." src=a.png>'),
        ({"a.html": "<a href=a.png><img src=gone.gif data-lazy-src=a.png></a>"}, '<img alt="A dog." src'),
        (
            {"a.qmd": "![](a.png) ![](a.png){width=5}"},
            '![](a.png){fig-alt="A dog."} ![](a.png){width=5 fig-alt="A dog."}',
        ),
        ({"a.md": "![](a.png){.alt-layout}"}, "![A dog.](a.png){.alt-layout}"),
        ({"a.html": "<pre><img src=gone.gif data-splide-lazy=a.png></pre>"}, '<img alt="A dog." src'),
        ({"a.qmd": "```{=html}\n<img src=a.png>\n```"}, '<img alt="A dog." src'),
        ({"x/a.md": "a | b\n--|--\nx | ![[a.png]]", ".obsidian/x": ""}, "![[a.png\\|A dog.]]"),
        ({"x/a.md": "![[a.png | 300]]", ".obsidian/x": ""}, "![[a.png|A dog. | 300]]"),
        ({"a.mdx": "<Tabs>\n    ![](./a.png)\n</Tabs>"}, "![A dog.](./a.png)"),
        ({"a.mdx": "<img src={require('./a.png').default} style={{width: 9}} />"}, '<img alt="A dog." src={require'),
        ({"a.mdx": "import dog from './a.png';\n\n<img src={dog} />"}, '<img alt="A dog." src={dog} />'),
        ({"x/a.md": "![[a.png]] ![[a.png|300]]", ".obsidian/x": ""}, "![[a.png|A dog.]] ![[a.png|A dog.|300]]"),
        ({"x/a.md": "![|300](a.png) ![300](a.png)", ".obsidian/x": ""}, "![A dog.|300](a.png) ![A dog.|300](a.png)"),
        ({"x/a.md": "| x |\n|-|\n| ![[a.png\\|9]] |", ".obsidian/x": ""}, "![[a.png\\|A dog.\\|9]]"),
        ({"x/a.md": "![](/blog/a.png)", "_config.yml": "baseurl: /blog"}, "![A dog.](/blog/a.png)"),
    ],
)
def test_each_generators_images_are_filled_in_its_own_way(alt, site, files, after):
    put(site, files)
    assert alt("--write").status == 0
    assert after in (site / next(iter(files))).read_text()
    assert "No image lacks alt text" in alt("--write").err


def test_built_output_is_passed_over(alt, site):
    pages = ("public/a.html", "_site/a.html", "themes/t/a.html")
    put(site, {"hugo.toml": "", "content/a.md": "Hello"} | dict.fromkeys(pages, "<img src=../a.png>"))
    assert "No image lacks alt text" in alt("--write").err


def test_alt_text_is_not_put_where_the_site_would_show_it_as_a_caption(alt, site):
    hook = "<figure><img><figcaption>{{ .Text }}</figcaption></figure>"
    put(site, {"hugo.toml": "", "content/a.md": "![](../a.png)", "layouts/_default/_markup/render-image.html": hook})
    assert "a.md:1: ../a.png would show its alt text as a caption" in alt("--write").err


GERMAN = "Im Sommer sind wir mit dem Fahrrad an die Ostsee gefahren und haben dort jeden Abend am Strand gegessen.\n\n"


@pytest.mark.parametrize(
    "files",
    [
        {"a.html": '<html lang="de-AT"><img src=a.png>'},
        {"a.md": "---\nlang: de\n---\n![](a.png)"},
        {"a.md": GERMAN + "![](a.png)", "_config.yml": "lang: en"},
        {"a.md": "![](a.png)", "_config.yml": "lang: de"},
        {"de/a.md": "![](../a.png)", "hugo.toml": '[languages.de]\ncontentDir = "de"'},
    ],
)
def test_a_german_page_gets_german_or_is_listed(alt, run, site, server, files):
    put(site, files)
    assert alt().status == 0
    assert "German" in server.asked[0].text
    english_only = run("alt", site)
    assert english_only.status == 3
    assert "a page in German" in english_only.err


def test_an_accented_name_is_found_from_a_page_in_an_old_encoding(site, server):
    server.replies = [says("A dog.")]
    (site / "a.html").write_bytes('<meta charset="windows-1252"><img src="é.png">'.encode("cp1252"))
    assert threem.alt(site, write=True, model="big", endpoint=server.url).filled == 1
    assert (site / "a.html").read_bytes().endswith(b'<img alt="A dog." src="\xe9.png">')


def test_a_failed_run_keeps_the_descriptions_that_it_has(site, server, monkeypatch):
    def stop_at_the_second(self, requests, options):
        if server.asked:
            raise KeyboardInterrupt
        return write(self, requests, options)

    write = Writer.write
    monkeypatch.setattr(Writer, "write", stop_at_the_second)
    for number in range(40):
        Image.new("RGB", (8, 8)).save(site / f"{number}.png")
    (site / "a.html").write_text("".join(f"<img src={number}.png>\n" for number in range(40)))
    with pytest.raises(KeyboardInterrupt):
        threem.alt(site, write=True, model="big", endpoint=server.url)
    assert (site / "a.html").read_text().count("alt=") == len(server.asked) > 0


def test_a_suffix_is_a_language_only_if_the_site_has_that_language(alt, site, server):
    put(site, {"hugo.toml": "", "install.sh.md": "![](a.png)"})
    assert alt().status == 0
    assert "Serbo" not in server.asked[0].text
