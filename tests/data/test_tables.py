"""A table as people save it reads as the clean one does, or the message names the cause."""

import itertools
import json
import re

import numpy as np
import openpyxl
import pytest

from shamisa import ShamisaError
from shamisa.data import TableOptions, load_rated, read_table
from tests.support import SHARED, needs_shared

ROWS = [(f"in/é {number}.png", 1.25 + number / 4, f"r{number // 2}") for number in range(12)]
CLEAN = "image,mos,reference\n" + "".join(f"{name},{score},{reference}\n" for name, score, reference in ROWS)


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    for name, _, _ in ROWS:
        (tmp_path / name).touch()

    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", TableOptions(**options))

    return read


def content(rated):
    return list(rated.paths), rated.scores.tolist(), list(rated.references)


VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(",png", ".png"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Study 3, image ratings\nscore,\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spacing": CLEAN.replace("image,mos,reference", " Image Name , MOS (1-5),REFERENCE "),
    "filename": CLEAN.replace("image,mos", "filename,score"),
    "dist_img": CLEAN.replace("image,", "dist_img,"),
    "backslashes": CLEAN.replace("/", "\\"),
    "letter case and decomposed accents": CLEAN.replace("png", "PNG").replace("é", "e\u0301"),
    "no suffixes": CLEAN.replace(".png", ""),
    "repeated rows and header": CLEAN + CLEAN,
    "other columns": CLEAN.replace("\n", ",Ann,75\n").replace("Ann,75", "name,quality", 1),
    "quotes in notes": CLEAN.replace("reference", "reference,notes")
    .replace("r0\n", 'r0,"two, or\nthree ""lines"""\n')
    .replace("r1\n", 'r1,"very" soft\n')
    .replace("r2\n", 'r2,a 12" print\n'),
    "a direction in brackets": CLEAN.replace("mos", '"Score (1\N{EN DASH}5 stars, higher is better)"'),
    "a column of counts": CLEAN.replace("\n", ",9\n").replace("mos,reference,9", "score,reference,score_count"),
    "a missing deviation": CLEAN.replace("\n", ",0.5\n").replace("0.5", "std", 1).replace(",0.5", ",#DIV/0!", 1),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_reads_as_the_clean_table(read, text):
    assert content(read(text)) == content(read(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_excels_other_encodings_read_as_the_clean_table(read, encoding):
    assert content(read(CLEAN.replace(",", "\t").replace("\n", "\r\n"), encoding)) == content(read(CLEAN))


def test_json_reads_as_the_clean_table(read, tmp_path):
    records = [{"image": name, "mos": score, "reference": group, "std": None} for name, score, group in ROWS]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)) + "\n\n")
    (tmp_path / "t.json").write_text(json.dumps(records, indent=1))
    assert content(load_rated(tmp_path)) == content(read_table(tmp_path / "t.json")) == content(read(CLEAN))


@pytest.mark.parametrize("title", ["score (lower is better)", "MOS [smaller = better]", "DMOS (0-100)"])
def test_a_title_can_say_that_lower_is_better(read, title):
    assert read(CLEAN.replace("mos", title)).scores.tolist() == [-score for _, score, _ in ROWS]


RATERS = {
    "columns": ("score,score 2,score 3", ["{low},{mean},{high}"]),
    "columns that pandas renamed": ("score,score.1,score.2", ["{low},{mean},{high}"]),
    "columns with a gap": ("Rater 1,Rater 2,Rater 3,Rater 4", ["{low},NA,{mean},{high}"]),
    "rows": ("rater,rating", ["A,{low}", "B,{mean}", "C,{high}", "C,{high}", "D,"]),
    "rows with no rater": ("score", ["{low}", "{mean}", "{high}"]),
}


@pytest.mark.parametrize(("header", "lines"), RATERS.values(), ids=RATERS)
def test_raters_are_averaged_and_their_spread_is_kept(read, caplog, header, lines):
    body = []
    for line, (name, score, group) in itertools.product(lines, ROWS):
        ratings = line.format(low=score - 0.25, mean=score, high=score + 0.25)
        body.append(f"{name},{group},{ratings}")
    rated = read("\n".join([f"image,reference,{header}", *body]))
    assert content(rated) == content(read(CLEAN))
    assert rated.std.tolist() == [0.25] * 12
    assert "averaged 36 ratings of 12 images" in caplog.text


def of_scores(scores, title="mos"):
    return "\n".join([f"image,{title}", *(f"{number}.png,{score}" for number, score in enumerate(scores))])


STARS = [1, 2, 3, 4, 5] * 4
PERCENT = list(range(3, 100, 5))
Z_SCORES = np.linspace(-2.2, 2.6, 20).round(2).tolist()


@pytest.mark.parametrize("count", [1, 5, 15])
@pytest.mark.parametrize(
    ("scores", "code"),
    [
        *((STARS, code) for code in (-1, -2, -9, -99, 9, 99, 999)),
        *((PERCENT, code) for code in (-1, -99, -999, 255, 999, 9999)),
        *((Z_SCORES, code) for code in (-9, -99, 999)),
        (np.linspace(0, 1, 20), -1),
        (np.linspace(1.1, 4.9, 20), 0),
    ],
)
def test_a_code_for_not_rated_is_refused_by_row(read, scores, code, count):
    with pytest.raises(ShamisaError, match=f": row 22: 'mos' is {code}[;,]"):
        read(of_scores([*scores, *[code] * count]))


@pytest.mark.parametrize(
    ("scores", "title"),
    [
        ([*Z_SCORES, -1], "mos"),
        ([-3, -2, -1, 0, 1, 2, 3] * 2, "score"),
        ([-1, 0, 1] * 4, "score"),
        ([*STARS, 0], "rating"),
        ([*PERCENT, 99, 0], "mos"),
        ([*PERCENT, -2.64, -0.5, 111.8], "dmos"),
        ([*PERCENT, -1, 0], "dmos"),
        ([-score for score in PERCENT], "score"),
    ],
)
def test_scores_that_only_resemble_codes_are_kept(read, scores, title):
    assert np.abs(read(of_scores(scores, title)).scores).tolist() == np.abs(scores).tolist()


def test_a_workbook_with_a_cover_sheet_and_a_title_reads_as_the_clean_table(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("ratings")
    for row in (["Ratings"], [], ["Image Name", "MOS", "Reference"], *ROWS):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert content(read_table(tmp_path / "t.xlsx")) == content(read(CLEAN))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ShamisaError, match="`sheet`"):
        read_table(tmp_path / "t.xlsx")
    assert len(read_table(tmp_path / "t.xlsx", TableOptions(sheet="ratings"))) == 12


def test_options_name_the_columns_the_folder_and_the_direction(read, tmp_path):
    text = CLEAN.replace("image,mos,reference", "shot,badness,scene").replace("in/", "")
    rated = read(
        text,
        image_column="shot",
        score_column="badness",
        reference_column="scene",
        images=tmp_path / "in",
        direction="lower",
    )
    assert content(rated) == content(read(CLEAN.replace("mos", "dmos")))
    assert rated.scores.tolist() == [-score for _, score, _ in ROWS]


REFUSALS = {
    "two score columns": (CLEAN.replace("reference", "score"), {}, "'mos' and 'score'.*`score_column`"),
    "no score column": (CLEAN.replace("mos", "votes"), {}, "no 'score' column among 'image', 'votes'"),
    "unknown direction": (CLEAN.replace("mos", "votes"), {"score_column": "votes"}, "`direction`"),
    "empty score": (CLEAN.replace(",1.5,", ",,"), {}, "row 3: 'mos' is empty"),
    "text": (CLEAN.replace(",1.5,", ",good,"), {}, "row 3: 'mos' is 'good'"),
    "nan": (CLEAN.replace(",1.5,", ",nan,"), {}, "row 3"),
    "bare decimal comma": (CLEAN.replace(",1.5,", ",1,5,"), {}, "row 3 has more cells"),
    "thousands": (CLEAN.replace(",1.5,", ',"1,500",'), {}, "row 3.*thousands"),
    "open quote": (CLEAN.replace(",r5", ',"r5', 1), {}, "row 12 opens a quote"),
    "two open quotes": (CLEAN.replace(",r4", ',"r4'), {}, "row 10 opens a quote"),
    "lost decimal point": (CLEAN.replace(",1.5,", ",15,"), {}, "row 3: 'mos' is 15, but the others lie from 1.25 to 4"),
    "codes for not rated": (CLEAN.replace(",1.5,", ",-99,").replace(",2.0,", ",999,"), {}, "row 3.*row 5"),
    "references to fill down": (re.sub(r"(\.[05]),r\d", r"\1,", CLEAN), {}, "row 3 names no reference"),
    "no image": (CLEAN + ",3,r9\n", {}, "row 14 names no image"),
    "conflict": (CLEAN + "in/é 0.png,5,r0\n", {}, "rows 2 and 14"),
    "constant": ("image,mos\n" + "".join(f"{name},3\n" for name, _, _ in ROWS), {}, "'mos' is constant"),
    "few": ("".join(CLEAN.splitlines(keepends=True)[:4]), {}, "too few rows: 3"),
    "header alone": ("image,mos\n", {}, "too few rows: 0"),
    "empty": ("", {}, "empty"),
    "not available": (CLEAN.replace(",1.5,", ",N/A,"), {}, "row 3: 'mos' is empty"),
    **{
        title: (CLEAN.replace("mos", f'"{title}"'), {}, "`direction`")
        for title in (
            "Rating (1 = best, 5 = worst)",
            "score (5-1)",
            "MOS [inverted]",
            "score \N{DOWNWARDS ARROW}",
            "-score",
            "Quality (Schulnote)",
        )
    },
    "a direction above the header": ("1 is best\n" + CLEAN, {}, "`direction`"),
    "named raters": (CLEAN.replace("mos,reference", "score,score_bo").replace(",r", ","), {}, "'score' and 'score_bo'"),
    "a total beside the raters": (
        CLEAN.replace("mos,reference", "score,score 1").replace(",r", ","),
        {},
        "'score' and 'score 1'",
    ),
    "outside the stated scale": (CLEAN.replace("mos", "mos (1-5)").replace(",1.5,", ",6,"), {}, "row 3: .* is 6"),
    "like KADID": (CLEAN.replace("image,mos,reference", "dist_img,dmos,ref_img"), {}, "`direction`"),
}


@pytest.mark.parametrize(("text", "options", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_the_row_or_column(read, text, options, message):
    with pytest.raises(ShamisaError, match=message):
        read(text, **options)


@pytest.mark.parametrize("scores", [[1] * 11 + [5], [0] * 11 + [100], [20] * 11 + [95], [2**n for n in range(12)]])
def test_lopsided_scores_on_one_scale_are_kept(read, scores):
    lines = [f"{name},{score}" for (name, _, _), score in zip(ROWS, scores, strict=True)]
    assert read("\n".join(["image,mos", *lines])).scores.tolist() == scores


@pytest.mark.parametrize("nothing", ["", "NA", "n/a", "#N/A", "#REF!", "null", "NaN", "-"])
def test_rows_with_no_reference_stand_alone_beside_groups(read, nothing):
    assert len(set(read(CLEAN.replace(",r0", f",{nothing}")).references)) == 7


@pytest.mark.parametrize(
    ("header", "row"), [("dist_img,ref_img,dmos,var", "{0}.png,r.png,{1},0.5"), ("image,dmos", "I01_{0:02}_01.png,{1}")]
)
def test_kadids_dmos_is_higher_is_better(read, header, row):
    rising = [row.format(number, 1 + number / 4) for number in range(12)]
    rated = read("\n".join([header, *rising]))
    assert np.diff(rated.scores).min() > 0


@needs_shared
def test_real_label_files_passed_as_tables_are_never_upside_down():
    assert load_rated(SHARED / "annotations/KADID10K/dmos.csv").scores[:2].tolist() == [4.57, 4.33]
    with pytest.raises(ShamisaError, match="`direction`"):
        load_rated(SHARED / "annotations/LIVE/LIVE.txt")


@needs_shared
def test_the_public_faults_give_their_stated_results():
    folder = SHARED / "faults" / "tables"
    clean = read_table(folder / "clean.csv")
    for path in sorted(folder.glob("*.*")):
        if path.name.startswith(("unrated", "direction-as")):
            with pytest.raises(ShamisaError, match=r"row \d+: .*not rated|`direction`"):
                read_table(path)
            continue
        rated = read_table(path)
        assert rated.paths == clean.paths
        assert rated.scores - rated.scores[0] == pytest.approx(clean.scores - clean.scores[0])
        assert "n/a" not in rated.references
