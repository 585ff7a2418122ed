"""The gallery in a real browser."""

import os
import tarfile
import time

import pytest
from PIL import ImageEnhance, ImageFilter
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.support import photo, sample_photos

NAMES = ["sharp.png", "-dash.png", "<img src=x onerror=document.title=1>.png", "\udcff<!--<script>&.png"]


@pytest.fixture
def page(browser, cli, tmp_path, monkeypatch):
    """The names get softer in turn."""
    monkeypatch.chdir(tmp_path)
    for name, radius in zip(NAMES, (0, 1.8, 3, 4.5), strict=True):
        sample_photos()[0].crop((50, 0, 450, 512)).filter(ImageFilter.GaussianBlur(radius)).save(name)
    assert cli("score", ".", "--html", "page.html").status == 0
    browser.get((tmp_path / "page.html").as_uri())
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path / "saved")}
    )
    return browser


def shown(page):
    """Each visible picture's place in NAMES."""
    codes = page.execute_script(
        "return [...document.querySelectorAll('figure:not([hidden]) bdi')]"
        ".map(e => [...e.textContent].map(c => c.codePointAt()))"
    )
    return [NAMES.index("".join(map(chr, name))) for name in codes]


def test_it_sorts_and_filters_and_names_stay_text(page):
    assert shown(page) == [3, 2, 1, 0] and page.title == "Image quality"
    Select(page.find_element("id", "sort")).select_by_value("best")
    assert shown(page) == [0, 1, 2, 3]
    Select(page.find_element("id", "fault")).select_by_value("blur")
    assert shown(page) == [1, 2, 3]
    Select(page.find_element("id", "fault")).select_by_value("any")
    page.find_element("id", "threshold").send_keys(Keys.PAGE_DOWN * 5)
    assert shown(page) == [1, 2, 3]
    Select(page.find_element("id", "side")).select_by_value("above")
    assert shown(page) == [0]


def test_the_keyboard_alone_selects_views_and_saves(page, tmp_path):
    page.find_element("css selector", "figure input").send_keys(Keys.SPACE)
    ActionChains(page).send_keys(Keys.RIGHT, Keys.ENTER, Keys.RIGHT).perform()
    assert page.find_element("id", "viewer-path").text == NAMES[1]
    is_painted = "return document.querySelector('canvas').getContext('2d').getImageData(9, 9, 1, 1).data[3] == 255"
    WebDriverWait(page, 10).until(lambda _: page.execute_script(is_painted))
    ActionChains(page).send_keys(Keys.SPACE, Keys.ESCAPE).perform()
    assert page.find_element("id", "status").text == "4 shown, 2 selected"
    ActionChains(page).key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).send_keys(Keys.ENTER).perform()
    saved = tmp_path / "saved" / "selected.txt"
    deadline = time.monotonic() + 30
    while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert saved.read_bytes() == os.fsencode(f"{NAMES[3]}\n./-dash.png\n")


def ticked(page):
    boxes = page.find_elements("css selector", "figure:not([hidden]) input")
    return sorted(number for number, box in zip(shown(page), boxes, strict=True) if box.is_selected())


def leave_and_return(page):
    page.get("about:blank")
    page.back()


@pytest.mark.parametrize("come_back", [leave_and_return, lambda page: page.refresh()], ids=["back", "reload"])
def test_the_selection_stays_with_its_pictures_and_the_menus_stay_applied(page, come_back):
    for box in page.find_elements("css selector", "figure input")[:2]:
        box.click()
    Select(page.find_element("id", "sort")).select_by_value("best")
    Select(page.find_element("id", "fault")).select_by_value("blur")
    come_back(page)
    assert (ticked(page), shown(page)) == ([2, 3], [1, 2, 3])
    assert [page.find_element("id", menu).get_attribute("value") for menu in ("sort", "fault")] == ["best", "blur"]


def test_clear_can_be_undone_even_after_a_second_click_and_a_reload(page):
    page.find_element("css selector", "figure input").click()
    for _ in range(2):
        page.find_element("id", "clear").click()
    page.refresh()
    assert ticked(page) == []
    page.find_element("id", "undo").click()
    assert ticked(page) == [3]


def drawn_size(image):
    """The width and height of the picture itself, within its element."""
    natural = [int(image.get_property(name)) for name in ("naturalWidth", "naturalHeight")]
    scale = min(image.rect["width"] / natural[0], image.rect["height"] / natural[1])
    return [scale * side for side in natural]


@pytest.mark.parametrize("window", [(1280, 800), (390, 800)])
def test_an_upright_photos_large_view_fits_the_window_and_is_larger_than_its_thumbnail(page, window):
    page.resize(*window)
    thumbnail = page.find_element("css selector", "figure img")
    thumbnail.click()
    large = page.find_element("css selector", "dialog img")
    WebDriverWait(page, 10).until(lambda _: large.get_property("naturalWidth"))
    assert drawn_size(large)[0] > 2 * drawn_size(thumbnail)[0]
    for element in (large, page.find_element("id", "close")):
        box = page.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)
        assert box["top"] >= 0 and box["bottom"] <= window[1] and box["right"] <= window[0]


def test_sorting_goes_to_the_top_and_shows_its_value(page):
    page.resize(390, 400)
    page.execute_script("scrollTo(0, 250)")
    Select(page.find_element("id", "sort")).select_by_value("focus")
    assert page.execute_script("return scrollY") == 0
    notes = [note.get_property("textContent") for note in page.find_elements("css selector", "figure small")]
    values = [int(note.removeprefix("focus ")) for note in notes]
    assert values == sorted(values) and len(values) == 4


def test_the_histogram_and_the_map_have_scales(page):
    assert page.find_element("id", "score-axis").text.split() == ["0", "20", "40", "60", "80", "100"]
    page.find_element("css selector", "figure img").click()
    assert page.find_element("id", "map-scale").is_displayed()


def test_the_fault_filter_finds_a_second_fault(browser, cli, tmp_path):
    picture = ImageEnhance.Brightness(photo(380, 3).filter(ImageFilter.GaussianBlur(3))).enhance(0.3)
    picture.save(tmp_path / "both.png")
    cli("score", tmp_path, "--html", tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    for fault, count in (("blur", 1), ("underexposure", 1), ("overexposure", 0), ("", 0)):
        Select(browser.find_element("id", "fault")).select_by_value(fault)
        assert browser.find_element("id", "status").text.startswith(f"{count} shown")


def test_two_members_of_one_name_each_have_their_own_score_and_tick(browser, cli, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for radius in (0, 4):
            photo(380, 3).filter(ImageFilter.GaussianBlur(radius)).save(tmp_path / "a.png")
            shard.add(tmp_path / "a.png", "a.png")
    cli("score", tmp_path / "shard.tar", "--html", tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    soft, sharp = (float(score.text) for score in browser.find_elements("css selector", "figure b"))
    assert soft < sharp - 10
    browser.find_element("css selector", "figure input").click()
    browser.refresh()
    assert browser.find_element("id", "status").text == "2 shown, 1 selected"
