"""What joins a group, what stays apart, and who leads."""

import io
import tarfile

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter

import shamisa
from shamisa.data import UnreadableImageError
from shamisa.data.images.sources import OpenSource
from shamisa.models import Scorer
from tests.support import SHARED, needs_shared, sample_photos

NOON = "2026:06:01 12:00:{:02d}"


def save(picture, path, *, taken=None, quality=92):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    picture.save(path, quality=quality, exif=exif)


def save_with_copies(picture, folder, name):
    width, height = picture.size
    save(picture.resize((width * 2 // 3, height * 2 // 3)), folder / f"{name}-1-resized.jpg")
    save(picture, folder / f"{name}-2-recompressed.jpg", quality=60)
    save(picture.crop((width // 14, height // 30, width - width // 30, height)), folder / f"{name}-3-cropped.jpg")
    save(ImageEnhance.Brightness(picture).enhance(1.2), folder / f"{name}-4-brightened.jpg")
    save(picture, folder / f"{name}-5-original.jpg")


def rows_of(scorer, sources, **options):
    return {path.stem: row for path, row in shamisa.group_files(scorer, sources, **options)}


def groups_of(scorer, folder):
    return [row["group"] for row in rows_of(scorer, folder).values()]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    for number, picture in enumerate(sample_photos()[:2]):
        save_with_copies(picture, folder, number)
    return folder


@pytest.fixture(scope="module")
def rows(scorer, copies):
    return rows_of(scorer, copies)


def test_copies_join_their_original_and_it_leads(rows):
    assert [row["group"] for row in rows.values()] == 5 * [1] + 5 * [2]
    assert [name for name, row in rows.items() if row["rank"] == 1] == ["0-5-original", "1-5-original"]
    assert sorted(row["rank"] for row in rows.values()) == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


def test_the_scores_are_the_usual_ones(scorer, copies, rows):
    assert [row["score"] for row in rows.values()] == pytest.approx([score for _, score in scorer.score_files(copies)])


def test_neither_the_order_nor_the_faults_change_a_rank(scorer, copies, rows):
    backwards = rows_of(scorer, sorted(copies.iterdir(), reverse=True), faults=True)
    assert {name: row["rank"] for name, row in backwards.items()} == {name: row["rank"] for name, row in rows.items()}
    assert backwards["1-5-original"]["group"] == 1
    assert backwards["0-5-original"]["width"] == 512


def test_a_second_run_decodes_nothing_and_serves_a_plain_score(scorer, copies, rows, tmp_path, monkeypatch):
    list(scorer.score_files(copies, faults=True, cache=tmp_path))  # These results lack the thumbnails.
    assert rows_of(scorer, copies, cache=tmp_path) == rows
    monkeypatch.delattr(OpenSource, "decode")
    assert rows_of(scorer, copies, cache=tmp_path) == rows
    assert len(list(scorer.score_files(copies, cache=tmp_path))) == 10


def test_a_model_without_faults_groups_too(scorer, copies, rows):
    plain = rows_of(Scorer(scorer.features, scorer.head), copies)
    assert [row["group"] for row in plain.values()] == [row["group"] for row in rows.values()]


def test_a_shifted_turned_and_blurred_frame_joins_the_sharp_one(scorer, tmp_path):
    scene = sample_photos()[3]
    save(scene.rotate(3).crop((70, 50, 700, 470)).filter(ImageFilter.GaussianBlur(5)), tmp_path / "missed.jpg")
    save(scene.crop((20, 20, 650, 440)), tmp_path / "sharp.jpg")
    assert [(row["group"], row["rank"]) for row in rows_of(scorer, tmp_path).values()] == [(1, 2), (1, 1)]


@pytest.mark.parametrize(
    ("times", "groups"),
    [
        ([NOON.format(1), NOON.format(2)], [1, 1]),
        ([NOON.format(1), NOON.format(9)], [1, 2]),
        ([None, None], [1, 2]),
        (2 * ["2000:01:01 00:00:00"], [1, 2]),
        (2 * ["    :  :     :  :  "], [1, 2]),
    ],
)
def test_a_subject_may_move_far_only_within_a_burst(scorer, tmp_path, times, groups):
    subject = sample_photos()[2].convert("L").resize((300, 300))
    for number, taken in enumerate(times):
        frame = sample_photos()[3].convert("L")
        frame.paste(subject, (150 + 90 * number, 100))
        save(frame, tmp_path / f"{number}.jpg", taken=taken)
    assert groups_of(scorer, tmp_path) == groups


def test_one_subject_on_two_days_is_two_groups_even_beside_a_copy_with_no_date(scorer, tmp_path):
    scene = sample_photos()[2]
    save(scene, tmp_path / "0.jpg")
    for number, taken in enumerate([NOON.format(0), "2026:06:02 12:00:00", "2026:06:02 12:05:00"], start=1):
        save(scene.filter(ImageFilter.GaussianBlur(number)), tmp_path / f"{number}.jpg", taken=taken)
    assert groups_of(scorer, tmp_path) == [1, 1, 2, 2]


def test_a_picture_with_a_raw_file_leads_a_better_export(scorer, tmp_path):
    save(sample_photos()[2].filter(ImageFilter.GaussianBlur(0.6)), tmp_path / "shot.jpg")
    save(sample_photos()[2], tmp_path / "edit.jpg", taken=NOON.format(0))
    assert rows_of(scorer, tmp_path)["edit"]["rank"] == 1
    (tmp_path / "shot.CR2").touch()
    assert rows_of(scorer, tmp_path)["shot"]["rank"] == 1


def test_of_equal_files_the_one_with_a_sidecar_leads_and_then_the_shorter_name(scorer, tmp_path):
    for name in ("a copy.jpg", "a.jpg", "edited.jpg"):
        save(sample_photos()[2], tmp_path / name)
    (tmp_path / "edited.xmp").touch()
    assert {name: row["rank"] for name, row in rows_of(scorer, tmp_path).items()} == {"edited": 1, "a": 2, "a copy": 3}


def test_a_dated_file_leads_its_copy_that_lost_the_date(scorer, tmp_path):
    save(sample_photos()[2], tmp_path / "a.jpg")
    save(sample_photos()[2], tmp_path / "b.jpg", taken=NOON.format(0))
    assert rows_of(scorer, tmp_path)["b"]["rank"] == 1


def test_a_large_picture_leads_its_reduced_copy_although_it_is_softer(scorer, tmp_path):
    tiles = [np.array(picture.resize((500, 400))) for picture in sample_photos()]
    large = Image.fromarray(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])).resize((2250, 1800))
    save(large.resize((1250, 1000), Image.Resampling.LANCZOS), tmp_path / "copy.jpg")
    save(large, tmp_path / "large.jpg")
    found = rows_of(scorer, tmp_path)
    assert found["copy"]["score"] > found["large"]["score"]
    assert found["large"]["rank"] == 1


def test_a_thing_in_another_colour_is_another_picture(scorer, tmp_path):
    cup = sample_photos()[1]
    save(cup, tmp_path / "red.jpg")
    save(Image.merge("RGB", cup.split()[::-1]), tmp_path / "blue.jpg")
    assert groups_of(scorer, tmp_path) == [1, 2]


def test_pages_of_one_form_stay_apart_and_their_copies_join(scorer, tmp_path):
    for number in range(2):
        rng = np.random.default_rng(number)
        page = Image.new("RGB", (400, 600), "white")
        for line in range(18):
            amount = str(rng.integers(10 ** rng.integers(2, 9)))
            ImageDraw.Draw(page).text(
                (30, 40 + 28 * line), "Item of the bill " + "m" * (line % 5), "black", font_size=20
            )
            ImageDraw.Draw(page).text((370, 40 + 28 * line), amount, "black", font_size=20, anchor="ra")
        save(page, tmp_path / f"{number}.jpg", taken=NOON.format(number))
        save(page.reduce(2), tmp_path / f"{number}-copy.jpg", quality=70)
    assert groups_of(scorer, tmp_path) == [1, 1, 2, 2]


def test_blank_and_tiny_pictures_join_only_their_equals(scorer, tmp_path):
    for number, (size, colour) in enumerate([((1, 1), "black"), ((900, 3), "black"), ((64, 64), "white")]):
        Image.new("RGB", size, colour).save(tmp_path / f"{number}.png")
    assert groups_of(scorer, tmp_path) == [1, 1, 2]


def test_a_link_never_leads_its_own_file(scorer, tmp_path):
    save(sample_photos()[2], tmp_path / "real.jpg")
    (tmp_path / "link.jpg").symlink_to("real.jpg")
    assert {name: row["rank"] for name, row in rows_of(scorer, [tmp_path, tmp_path]).items()} == {"link": 2, "real": 1}
    assert list(rows_of(scorer, tmp_path, follow_links=False)) == ["real"]


def test_a_raw_file_beside_a_link_does_not_lift_it_over_its_own_file(scorer, tmp_path):
    save(sample_photos()[2], tmp_path / "real.jpg")
    (tmp_path / "link.jpg").symlink_to("real.jpg")
    (tmp_path / "link.CR2").touch()
    assert rows_of(scorer, tmp_path)["real"]["rank"] == 1


def test_errors_come_first_and_shards_are_grouped_with_loose_files(scorer, copies, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(copies / "0-1-resized.jpg", "inside.jpg")
    sources = [tmp_path / "shard.tar", copies / "0-5-original.jpg", tmp_path / "missing.jpg"]
    (_, error), (member, copy), (_, original) = shamisa.group_files(scorer, sources)
    assert isinstance(error, UnreadableImageError)
    assert (member.name, copy["group"], copy["rank"], original["group"]) == ("inside.jpg", 1, 2, 1)
    assert list(shamisa.group_files(scorer, [])) == []


@needs_shared
def test_unseen_photos_meet_the_stated_rates(scorer, tmp_path):
    paths = sorted((SHARED / "photos" / "gb82").glob("*.webp"))
    for path in paths:
        save_with_copies(Image.open(io.BytesIO(path.read_bytes())).convert("RGB"), tmp_path, path.stem)
    found = list(rows_of(scorer, sorted(tmp_path.iterdir())).values())
    groups = torch.tensor([row["group"] for row in found]).view(len(paths), 5)
    assert (groups[:, :4] == groups[:, 4:]).float().mean() >= 0.95
    assert len(groups[:, 4].unique()) == len(paths)
    assert np.mean([row["rank"] == 1 for row in found[4::5]]) >= 0.9
