"""`threem alt` on small sites that the real generators build, before and after."""

import shutil
import subprocess
import sys

import pytest
from chat_server import says
from lxml import html
from PIL import Image

ALT = "A fish & chips sign [open] at *Jo_s* bar's door offers <lunch> for $5 | $6, {or so}."
RED, BLUE = (8, 8), (9, 9)  # the mock server tells the two photos apart by their sizes
HUGO = {
    "config.toml": 'baseURL = "http://localhost/blog/"\ndisableKinds = ["RSS", "sitemap", "taxonomy", "term"]\n'
    "[markup.goldmark.renderer]\nunsafe = true",
    "layouts/_default/single.html": "<html><body>{{ .Content }}</body></html>",
    "layouts/_default/list.html": "<html><body>{{ .Content }}</body></html>",
    "layouts/shortcodes/note.html": '<aside>{{ .Get "text" }}</aside>',
    "content/posts/bundle/index.md": '---\ntitle: A\n---\n![](red.png)\n\n{{< figure src="red.png" >}}\n\n'
    '{{< note text="Hello" >}}\n\n{{< highlight md >}}\n![](red.png)\n{{< /highlight >}}\n',
    "content/posts/bundle/red.png": RED,
    "content/posts/plain.md": '+++\ntitle = "B"\nslug = "b"\n+++\n![](/blog/img/red.png) ![](near.png)\n\n'
    '<img src="/blog/img/red.png">\n',
    "content/posts/_index.md": "Posts",
    "static/posts/b/near.png": RED,
    "static/posts/plain/near.png": BLUE,
    "static/img/red.png": RED,
}
JEKYLL = {
    "_config.yml": "baseurl: /blog\n",
    "_posts/2020-01-01-a.md": "---\ntitle: A\n---\n![]({{ site.baseurl }}/assets/red.png)\n\n"
    "![]({{ '/assets/red.png' | relative_url }})\n\n"
    '<img src="{{ "/assets/red.png" | relative_url }}">\n\n'
    "| x |\n|---|\n| ![]({% link assets/red.png %}){: .wide} |\n\n"
    '<div markdown="1">\n![](/blog/assets/red.png)\n</div>\n\n{% highlight md %}\n![](a.png)\n{% endhighlight %}\n',
    "about.md": "---\npermalink: /us/about/\n---\n![](../near.png)\n",
    "us/near.png": RED,
    "assets/red.png": RED,
}
MKDOCS = {
    "mkdocs.yml": "site_name: A\nmarkdown_extensions:\n  - admonition\n  - md_in_html\n  - attr_list\n"
    "  - pymdownx.tabbed:\n      alternate_style: true\n",
    "docs/index.md": "# Home\n",
    "docs/guide/setup.md": '![](img/a.png){ width="9" }\n\n<img src="../img/a.png">\n\n'
    "!!! note\n\n    ![](img/a.png)\n\n"
    "<figure markdown>\n![](img/a.png)\n</figure>\n\n"
    '=== "Tab"\n\n    ![](img/a.png)\n\nCode:\n\n    ![](img/a.png)\n',
    "docs/guide/img/a.png": RED,
    "docs/img/a.png": BLUE,
}
PANDOC = {
    "a.qmd": "![](red.png)\n\n::: {.note}\n![](red.png){width=9}\n:::\n\n<div>\n![](red.png)\n</div>\n",
    "red.png": RED,
}
SITES = {
    "hugo": (HUGO, ["hugo", "--quiet", "--destination", "../built"], 5),
    "jekyll": (JEKYLL, ["jekyll", "build", "--quiet", "--destination", "../built"], 6),
    "mkdocs": (MKDOCS, [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", "../built"], 5),
    "pandoc": (PANDOC, ["pandoc", "--from=markdown", "--wrap=none", "a.qmd", "--output=../built/a.html"], 3),
}


def build(command, site):
    """Each built page without its images' alt text, and that text."""
    (built := site.parent / "built").mkdir(exist_ok=True)
    subprocess.run(command, cwd=site, check=True, capture_output=True)
    pages, alts = {}, []
    for file in sorted(built.rglob("*.html")):
        tree = html.fromstring(f"<html>{file.read_text()}</html>", parser=html.HTMLParser(remove_comments=True))
        for image in tree.iter("img"):
            alts.append(image.attrib.pop("alt", "") + image.attrib.pop("data-fig-alt", ""))
        pages[file] = html.tostring(tree)
    return pages, alts


@pytest.mark.parametrize("generator", SITES)
def test_the_built_pages_differ_only_in_their_alt_text(generator, run, server, tmp_path):
    files, command, images = SITES[generator]
    if not shutil.which(command[0]):
        pytest.skip(f"{generator} is not on the PATH")
    site = tmp_path / "site"
    for name, content in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(content) if isinstance(content, str) else Image.new("RGB", content).save(site / name)
    server.replies = [lambda asked: says(ALT if asked.image.size == RED else "The wrong photo.")]
    before, alts = build(command, site)
    assert alts == [""] * images

    assert run("alt", site, *server.flags, "--write").status == 0
    after, alts = build(command, site)
    assert after == before
    in_a_figure = "A fish & chips sign (open) at *Jo_s* bar's door offers <lunch> for $5 / $6, (or so)."
    in_markdown = (
        "A fish & chips sign (open) at Jos bar’s door offers ‹lunch› for $5 / $6, (or so)."  # Hugo takes no escapes
    )
    assert alts == (
        [in_markdown, in_markdown, ALT, in_markdown, in_a_figure] if generator == "hugo" else [ALT] * images
    )
