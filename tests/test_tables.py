import contextlib
import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threem.data import DataOptions, read_data
from threem.data.locate import locate_photos
from threem.errors import DataError

CLEAN = 'image,style,caption\nsub/a.jpg,romantic,"Café, ""at"" dusk"\nb.jpg,romantic,NA\nb.jpg,dry,007\n'
ROWS = [("sub/a.jpg", 'Café, "at" dusk', "romantic"), ("b.jpg", "NA", "romantic"), ("b.jpg", "007", "dry")]
CELLS = list(csv.reader(io.StringIO(CLEAN)))
RECORDS = [dict(zip(CELLS[0], row, strict=True)) for row in CELLS[1:]]


def delimited(rows, separator=","):
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(rows)
    return buffer.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in [["My captions"], [], *CELLS]:
        book.active.append(row)
    book.create_sheet("Notes").append(["nothing here"])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": delimited(CELLS, ";"),
    "tabs": delimited(CELLS, "\t"),
    "tabs, unquoted": "".join("\t".join(row) + "\n" for row in CELLS),
    "sep line": "sep=;\r\n" + delimited(CELLS, ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title and blank rows": "Caption\n,,\n" + CLEAN.replace("\nb.jpg", "\n\n,,\nb.jpg"),
    "other names": CLEAN.replace("image,style,caption", " File Name ,TONE,Text"),
    "pandas index": delimited([[index or "", *row] for index, row in enumerate(CELLS)]),
    "line break in a cell": CLEAN.replace("Café, ", "Café,\r\n"),
    "backslashes": CLEAN.replace("sub/", ".\\sub\\"),
    "style spelt twice": CLEAN.replace("b.jpg,romantic", "b.jpg,Romantic "),
    "style with a full stop": CLEAN.replace("b.jpg,romantic", "b.jpg,romantic."),
    "header repeated": CLEAN.replace("b.jpg,dry", "image,style,caption\nb.jpg,dry"),
    "json": json.dumps(RECORDS),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "xlsx": workbook(),
}


def read(folder, content, name="data.txt", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data(folder / name, DataOptions(**options))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_one_whatever_its_name(tmp_path, form):
    assert [row[:3] for row in read(tmp_path, FORMS[form]).rows] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,caption,text\na.jpg,x,y\n", "'caption' or 'text'.*--column caption=NAME"),
        ("pic_url,caption\na.jpg,x\n", "no image column.*--column image=NAME"),
        ("image,words\na.jpg,x\n", "--column caption=NAME"),
        ("a.jpg,A dog\nb.jpg,A cat\n", "no header"),
        ("image,caption\na.jpg,A dog, running\n", "line 2 has 3 cells"),
        ('image,caption\na.jpg,"A dog\nb.jpg,A cat\n', "line 2 has a stray or unclosed quote"),
        ('image,caption\na.jpg,"Best day\nb.jpg,A pizza of 12"\n', "line 2 opens a quote"),
        ("image,style,caption\na.jpg,dry,x\nb.jpg,,y\n", r"1 rows have no style \(b.jpg\)"),
        ("image,caption,split\na.jpg,x,trian\n", "unknown split 'trian'"),
        ("image,caption\n", "no captions"),
        ("image,caption\na.jpg,собака\n".encode("cp1251"), "line 2.*--encoding"),
        ("image,caption\na.jpg," + "x" * 10_001, "over the limit"),
        ('{"image": "a.jpg", "caption": "x"}\n{"image": ', "line 2 is not valid JSON"),
        ('[{"image": "a.jpg", "caption": {"en": "x"}}]', "entry 1.*where text belongs"),
        ('// exported\n{\n "annotations": []\n}', "looks like JSON, but opens with '// exported'"),
        ("[" * 100_000, "nested too deeply"),
        ('[{"a":' * 50 + "[]" + "}]" * 50, "nested too deeply"),
        ("[" * 100 + '"x"' + "]" * 100, "a list of objects"),
        (b"\x89PNG\r\n\x1a\n\0\0", "neither UTF-8|not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    rows = read(tmp_path, 'image\tcaption\na.jpg\t"Best day\nb.jpg\tA pizza of 12"\n').rows
    assert [row.caption for row in rows] == ['"Best day', 'A pizza of 12"']


def test_a_list_in_a_cell_is_several_captions_and_an_unused_column_is_named(tmp_path):
    data = read(tmp_path, delimited([["image", "mood", "captions"], ["a.jpg", "dry", ["one", "it's two"]]]))
    assert [row.caption for row in data.rows] == ["one", "it's two"]
    assert "mood" in data.notes[0]


def test_photos_that_all_have_one_file_name_are_still_split(tmp_path):
    rows = [(f"item{number}/photo.jpg", "dry", "x") for number in range(100)]
    assert read(tmp_path, delimited([CELLS[0], *rows])).splits == ["train", "val", "test"]


def test_a_file_pasted_together_from_two_encodings_reads_whole(tmp_path):
    content = "image,caption\na.jpg,“Café” ❤️ собака\n".encode() + "b.jpg,Zoë’s\n".encode("cp1252")
    assert [row.caption for row in read(tmp_path, content).rows] == ["“Café” ❤️ собака", "Zoë’s"]


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "euc_kr", "koi8_r"])
def test_another_script_is_refused_and_not_garbled(tmp_path, encoding):
    text = {"euc_kr": "고양이가 잔다", "koi8_r": "кошка спит"}.get(encoding, "猫がソファで寝ている")
    with pytest.raises(DataError, match="--encoding"):
        read(tmp_path, f"image,caption\na.jpg,{text}\n".encode(encoding))


def test_flags_settle_what_is_ambiguous(tmp_path):
    content = "pic,caption,text\na.jpg,x,собака\n".encode("cp1251")
    data = read(tmp_path, content, columns={"image": "PIC", "caption": "text"}, encoding="cp1251", style="dry")
    assert data.rows[0][:3] == ("a.jpg", "собака", "dry")


def test_a_made_split_goes_by_photo_and_survives_new_rows(tmp_path):
    def splits(photos):
        rows = [(f"{photo}.jpg", style, "x") for style in "ab" for photo in photos]
        return {(row.image, row.split) for row in read(tmp_path, delimited([CELLS[0], *rows])).rows}

    assert len(splits(range(500))) == 500
    assert splits(range(200, 0, -1)) < splits(range(500))
    assert 25 < sum(split == "val" for _, split in splits(range(500))) < 75


def test_a_photo_is_never_taken_for_its_namesake(tmp_path):
    for name in ("dogs/1.jpg", "dogs/2.jpg", "birds/2.jpg", "deep/er/Three.JPG"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    data = read(tmp_path, "image,caption\ncats/1.jpg,x\n2.jpg,x\nthree.jpg,x\nC:\\old\\dogs\\2.jpg,x\n")
    found = [path and path.relative_to(tmp_path).as_posix() for path in locate_photos(data, data.rows).values()]
    assert found == [None, None, "deep/er/Three.JPG", "dogs/2.jpg"]


captions = st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x36F) | st.sampled_from(' \n",;\t'))


@given(
    st.lists(captions.filter(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_any_caption_survives_any_table(tmp_path_factory, texts, separator, encoding):
    texts = [f"x{text}" for text in texts]
    content = delimited([["caption", "image"], *([text, "a.jpg"] for text in texts)], separator).encode(encoding)
    assert [row.caption for row in read(tmp_path_factory.getbasetemp(), content).rows] == [
        " ".join(t.split()) for t in texts
    ]


@given(st.sampled_from(list(FORMS)), st.integers(0, 200), st.integers(0, 20), st.binary(max_size=6))
def test_a_mangled_file_is_read_or_refused_and_never_crashes(tmp_path_factory, form, start, length, junk):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    with contextlib.suppress(DataError):
        rows = read(tmp_path_factory.getbasetemp(), content[:start] + junk + content[start + length :]).rows
        assert all(row.caption and row.style and row.split for row in rows)
