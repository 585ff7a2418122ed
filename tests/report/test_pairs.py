"""The page of `compare` in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.support import photo


@pytest.fixture
def page(browser, cli, tmp_path):
    """B has a green square, far from the middle."""
    picture = photo(380, 3).resize((1500, 1000))
    for side in "ab":
        (tmp_path / side).mkdir()
        picture.save(tmp_path / side / "one.png", compress_level=1)
        picture.paste((0, 255, 0), (1300, 100, 1340, 140))
    assert cli("compare", tmp_path / "a", tmp_path / "b", "--html", tmp_path / "page.html").status == 0
    browser.get((tmp_path / "page.html").as_uri())
    return browser


def visible(page):
    return [image for image in page.find_elements("css selector", ".pair img") if image.is_displayed()]


def test_a_and_b_flip_in_one_place(page):
    assert "of 1 pair\n" in page.find_element("tag name", "body").text
    seen = []
    for _ in range(2):
        page.find_element("class name", "flip").click()
        [image] = visible(page)
        assert page.find_element("css selector", "[role=status]").text == f"This is {image.get_attribute('alt')}."
        seen.append((image.get_attribute("alt"), image.location))
    assert seen == [("A", seen[0][1]), ("B", seen[0][1])]
    page.find_element("class name", "both").click()
    assert len(visible(page)) == 2


def test_the_crops_show_the_largest_difference_pixel_for_pixel(page):
    greens = []
    for crop in page.find_elements("css selector", ".crops img"):
        content = base64.b64decode(crop.get_attribute("src").partition(",")[2])
        greens.append((np.array(Image.open(io.BytesIO(content))) == (0, 255, 0)).all(2).sum())
        assert crop.size == {"width": 256, "height": 256}
    assert greens == [0, 40 * 40]


def test_on_a_phone_each_picture_has_the_whole_width(page):
    page.resize(390, 800)
    assert min(image.size["width"] for image in visible(page)) > 320
    assert page.execute_script("return document.documentElement.scrollWidth") <= 390


@pytest.fixture
def open_comparison(browser, cli, tmp_path):
    def open_comparison(images):
        for name, image in images.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            image.save(tmp_path / name, compress_level=1)
        result = cli("compare", tmp_path / "a", tmp_path / "b", "--html", tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())
        return result

    return open_comparison


def test_summary_counts_ties_and_gives_scale_and_reasons(browser, open_comparison, tmp_path):
    sharp = photo(200)
    images = {f"{side}/{index}.png": sharp for side in "ab" for index in range(3)}
    images |= {"a/0.png": sharp.filter(ImageFilter.GaussianBlur(4)), "a/<i>only.png": sharp, "a/empty.png": sharp}
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "empty.png").touch()
    result = open_comparison(images)
    browser.find_element("tag name", "summary").click()
    text = browser.find_element("tag name", "body").text
    assert all("B wins 1, loses 0 and ties 2 of 3 pairs" in output for output in (text, result.out))
    assert "from 0 to 100" in text
    assert f"<i>only.png: {tmp_path / 'b'} has no image of this name" in text
    assert "empty.png: the file is empty" in text


@pytest.mark.parametrize(("size", "percent"), [((400, 400), 100), ((400, 600), 100), ((300, 200), 200)])
def test_crop_keeps_its_aspect_ratio_and_states_its_scale(browser, open_comparison, size, percent):
    second = Image.new("RGB", size)
    second.paste("white", (size[0] // 2, size[1] // 2, size[0] // 2 + 20, size[1] // 2 + 20))
    open_comparison({"a/0.png": Image.new("RGB", (600, 400)), "b/0.png": second})
    figure = browser.find_elements("css selector", ".crops figure")[1]
    content = base64.b64decode(figure.find_element("tag name", "img").get_attribute("src").partition(",")[2])
    rows, columns = (np.array(Image.open(io.BytesIO(content)).convert("L")) > 127).nonzero()
    assert np.ptp(rows) + 1 == np.ptp(columns) + 1 == 20 * percent // 100
    assert figure.text == f"B at {percent}%"


def test_flip_keeps_button_and_crop_on_screen(browser, open_comparison):
    open_comparison({"a/0.png": photo(300).resize((600, 900)), "b/0.png": photo(300).resize((900, 600))})
    button = browser.find_element("class name", "flip")
    for width in (1280, 390):
        browser.resize(width, 700)
        crop_bounds = []
        for _ in range(2):
            button.click()
            browser.execute_script("arguments[0].scrollIntoView()", button)
            [crop] = [crop for crop in browser.find_elements("css selector", ".crops img") if crop.is_displayed()]
            crop_bounds.append(browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()", crop))
        assert crop_bounds[0] == crop_bounds[1]
        assert crop_bounds[0]["bottom"] <= 700 and crop_bounds[0]["right"] <= width
