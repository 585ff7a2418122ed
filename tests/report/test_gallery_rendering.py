"""The gallery's previews and maps are the same whether they are rendered during or after scoring."""

import base64
import io
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from bs4 import BeautifulSoup
from PIL import Image

import shamisa
from shamisa.data.images.sources import OpenSource
from shamisa.report import gallery
from tests.support import photo

IMAGE_COUNT = 4


@pytest.fixture
def image_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAMISA_CACHE", str(tmp_path / "cache"))
    directory = tmp_path / "images"
    directory.mkdir()
    for index in range(IMAGE_COUNT):
        photo(96, index).resize((96, 64)).save(directory / f"{index}.png")
    return directory


@pytest.fixture
def create_cards(cli, tmp_path, image_directory):
    def run_score(*options):
        page = tmp_path / "page.html"
        assert cli("score", image_directory, "--size", "native", "--html", page, *options).status == 0
        cards = json.loads(BeautifulSoup(page.read_text(), "html.parser").find(id="data").string)
        return {card["path"]: card for card in cards}

    return run_score


def record_calls(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)

    def record_call(*arguments):
        calls.append(name)
        return original(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def test_each_image_is_decoded_once(create_cards, monkeypatch):
    decode_calls = record_calls(monkeypatch, OpenSource, "decode")
    assert len(create_cards()) == IMAGE_COUNT
    assert len(decode_calls) == IMAGE_COUNT


@pytest.mark.parametrize("cached_count", [1, IMAGE_COUNT])
def test_cached_scores_give_the_same_cards(cli, create_cards, image_directory, cached_count):
    expected = create_cards("--no-cache")
    assert cli("score", *sorted(image_directory.iterdir())[:cached_count], "--size", "native").status == 0
    assert create_cards() == expected


@pytest.mark.parametrize(("options", "page_capacity"), [(["--worst", "2"], 2000), ([], 2)])
def test_only_shown_images_are_rendered(create_cards, monkeypatch, options, page_capacity):
    worst_cards = dict(sorted(create_cards("--no-cache").items(), key=lambda item: item[1]["score"])[:2])
    monkeypatch.setattr(gallery, "MOST_PICTURES", page_capacity)
    map_calls = record_calls(monkeypatch, gallery, "judge_cells")
    assert create_cards(*options) == worst_cards
    assert len(map_calls) == 2


def test_card_matches_pillow_resize_and_quality_map(create_cards, image_directory):
    path = image_directory / "large.png"
    image = photo(256, 0).resize((800, 600))
    image.save(path)
    card = create_cards()[str(path)]

    preview = Image.open(io.BytesIO(base64.b64decode(card["picture"].partition(",")[2])))
    expected_jpeg = io.BytesIO()
    image.resize((560, 420)).save(expected_jpeg, "JPEG", quality=78)
    assert np.abs(np.array(preview, dtype=int) - np.array(Image.open(expected_jpeg))).mean() < 0.5

    expected_map = shamisa.quality_map(shamisa.load(size="native"), path)
    cells = torch.tensor(card["map"], dtype=torch.float32)
    upsampled_cells = F.interpolate(cells[None, None], expected_map.shape[1:], mode="bilinear")[0]
    torch.testing.assert_close(upsampled_cells, expected_map, atol=0.51, rtol=0)
