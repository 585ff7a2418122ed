import csv
import shutil

import pytest

from shamisa import ShamisaError
from shamisa.data import RatedSet, read_scores


@pytest.fixture
def read(tmp_path):
    """The set has two pictures of one name, in two folders."""
    paths = [tmp_path / "set" / name for name in ("jpeg/img1.bmp", "wn/img1.bmp", "wn/img2.bmp")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))
    rated = RatedSet(name="live", paths=paths, scores=[1, 2, 3], references=list("abc"))

    def read(*lines):
        (tmp_path / "musiq.csv").write_text("\n".join(lines), encoding="utf-8")
        (scores,) = read_scores(tmp_path / "musiq.csv", [rated])
        return scores.tolist()

    return read


@pytest.mark.parametrize(
    "lines",
    [
        ["path,score", "set/wn/img2.bmp,30", "set/jpeg/img1.bmp,10", "set/wn/img1.bmp,20", "other.bmp,nan"],
        ["image;MUSIQ", r"D:\data\JPEG\img1.bmp;10,0", r"D:\data\wn\img1.BMP;20,0", r"D:\data\wn\img2.bmp;30,0"],
        [",file,mos,pred", "0,/data/jpeg/img1.bmp,1,10", "1,/data/wn/img1.bmp,2,20", "2,img2.bmp,3,30"],
        [",sharp", "jpeg/img1.bmp,10", "wn/img1.bmp,20", "wn/img2.bmp,30"],
        ["image,niqe \N{DOWNWARDS ARROW}", "jpeg/img1.bmp,-10", "wn/img1.bmp,-20", "wn/img2.bmp,-30"],
        ["name,musiq,niqe", "jpeg/img1,10,1", "wn/img1,20,1", "img2,30,1"],
        ["image,niqe (lower is better)", "jpeg/img1.bmp,-10", "wn/img1.bmp,-20", "wn/img2.bmp,-30"],
    ],
)
def test_tables_as_programs_write_them_give_the_same_scores(read, lines):
    assert read(*lines) == [10, 20, 30]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["image,score", "jpeg/img1.bmp,1", "wn/img1.bmp,2"], "1 of the 3 images of live have no row"),
        (["image,score", "jpeg/img1.bmp,1", "wn/img1.bmp,2", "blur/img2.bmp,3"], "1 of the 3 images"),
        (["image,score", "img1.bmp,1", "img1.bmp,2", "img2.bmp,3"], "rows 2 and 3 could each be"),
        (["image,score", "img1.bmp,1", "img2.bmp,3"], "another image of that name"),
        (["image,score", "jpeg/img1.bmp,1", "wn/img1.bmp,NaN", "img2.bmp,3"], "row 3 has no score"),
        (["image,niqe,brisque", "img1.bmp,1,2"], "which of"),
        (["img1.bmp,1", "img2.bmp,3"], "must title one column"),
    ],
)
def test_a_table_that_leaves_doubt_is_refused(read, lines, message):
    with pytest.raises(ShamisaError, match=message):
        read(*lines)


def test_a_match_across_folders_is_shown(tmp_path, caplog):
    (tmp_path / "musiq.csv").write_text("image,score\n/content/uploads/a.png,7")
    rated = RatedSet(name="pets", paths=["pets/a.png"], scores=[1], references=["a"])
    assert read_scores(tmp_path / "musiq.csv", [rated]) == [7]
    assert "/content/uploads/a.png is taken for pets" in caplog.text


def test_a_copy_of_the_set_serves_but_other_pictures_of_the_same_names_do_not(read, tmp_path):
    shutil.copytree(tmp_path / "set", tmp_path / "copy")
    lines = ["image,score", "copy/jpeg/img1.bmp,10", "copy/wn/img1.bmp,20", "copy/wn/img2.bmp,30"]
    assert read(*lines) == [10, 20, 30]
    (tmp_path / "copy/wn/img2.bmp").write_text("another picture")
    with pytest.raises(ShamisaError, match="have no row"):
        read(*lines)


def read_row(directory, header, cells, *, method=None):
    (directory / "results.csv").write_text(f"{header}\npets/a.png,{cells}", encoding="utf-8")
    rated = RatedSet(name="pets", paths=["pets/a.png"], scores=[1], references=["a"])
    [[score]] = read_scores(directory / "results.csv", [rated], method=method)
    return score


@pytest.mark.parametrize("method", [None, "score"])
@pytest.mark.parametrize("header", ["image,score,musiq", "image,musiq,quality", "path,score,musiq_score"])
def test_several_candidate_columns_are_ambiguous(tmp_path, header, method):
    with pytest.raises(ShamisaError, match="which of"):
        read_row(tmp_path, header, "1,2", method=method)


@pytest.mark.parametrize(
    ("header", "cells", "method", "expected"),
    [
        ("image,score,musiq", "1,2", "musiq", 2),
        ("image,score,prediction", "1,2", None, 2),
        ("image,mos,score", "1,2", None, 2),
        ("image,score,split", "1,test", None, 1),
        ("image,score,predicted dmos", "1,2", None, -2),
        ("image,score,niqe_lower_is_better", "1,2", "niqe", -2),
        ("image,score,niqe (lower is better)", "1,2", "niqe", -2),
    ],
)
def test_unambiguous_column_is_selected(tmp_path, header, cells, method, expected):
    assert read_row(tmp_path, header, cells, method=method) == expected


@pytest.mark.parametrize(
    ("title", "sign"),
    [
        ("niqe_lower_is_better", -1),
        ("niqe-lower-better", -1),
        ("niqeLowerIsBetter", -1),
        ("niqe (the lower the better)", -1),
        ("niqe (higher is worse)", -1),
        ("predicted dmos", -1),
        ("pred_DMOS", -1),
        ("predictedDMOS", -1),
        ("dmos_pred", -1),
        ("predicted mos", 1),
        ("PredictedMOS", 1),
        ("predmos", 1),
        ("dmos_higher_is_better", 1),
        ("dmos \N{UPWARDS ARROW}", 1),
        ("musiq (lower is worse)", 1),
    ],
)
def test_direction_is_parsed_from_the_title(tmp_path, title, sign):
    assert read_row(tmp_path, f"image,{title}", "7") == 7 * sign


def test_unparsed_direction_is_rejected(tmp_path):
    with pytest.raises(ShamisaError, match="direction"):
        read_row(tmp_path, "image,niqe (0 = best)", "7")


def test_output_of_score_command_is_unambiguous(cli, photos, tmp_path):
    table = cli("score", photos, "--faults", "--group", "--format", "csv").out
    (tmp_path / "results.csv").write_text(table)
    rows = list(csv.DictReader(table.splitlines()))
    paths = [row["path"] for row in rows]
    rated = RatedSet(name="photos", paths=paths, scores=range(len(rows)), references=paths)
    [scores] = read_scores(tmp_path / "results.csv", [rated])
    assert scores.tolist() == [float(row["score"]) for row in rows]
