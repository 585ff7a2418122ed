"""Groups in the gallery, in a real browser."""

import pytest
from PIL import ImageFilter
from selenium.webdriver import ActionChains, Keys

from shamisa.report import gallery
from tests.support import photo

# Each picture's scene and blur.
SHOOT = {"a": (0, 0), "b": (1, 2), "c": (1, 0), "d": (2, 0), "e": (2, 1), "f": (2, 3), "g": (3, 0)}


@pytest.fixture
def open_page(browser, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (scene, blur) in SHOOT.items():
        photo(240, scene).filter(ImageFilter.GaussianBlur(blur)).save(f"{name}.png")

    def open_page():
        assert cli("score", ".", "--group", "--size", "native", "--html", "page.html").status == 0
        browser.get((tmp_path / "page.html").as_uri())

    return open_page


def names(browser, selector="figure"):
    return "".join(
        each.get_attribute("textContent")[0] for each in browser.find_elements("css selector", f"{selector} bdi")
    )


def test_each_group_has_a_line_and_one_key_selects_all_but_its_best(browser, open_page):
    open_page()
    cards = browser.find_elements("css selector", "figure")
    tops = [card.location["y"] for card in cards]
    assert names(browser) == "cbdefag"
    assert [sorted(set(tops)).index(top) for top in tops] == [0, 0, 1, 1, 1, 2, 2]
    assert "best" in cards[0].text and "no. 2" in cards[1].text

    ActionChains(browser).send_keys(Keys.DOWN, Keys.SPACE, "s").perform()
    assert names(browser, "figure:has(:checked)") == "ef"
    ActionChains(browser).key_down(Keys.SHIFT).send_keys("s").key_up(Keys.SHIFT).perform()
    assert names(browser, "figure:has(:checked)") == "bef"
    browser.find_element("id", "clear").click()
    browser.find_element("id", "select-spares").click()
    assert names(browser, "figure:has(:checked)") == "bef"


def test_a_full_page_leaves_out_lone_pictures_first(browser, open_page, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PICTURES", 5)
    open_page()
    assert names(browser) == "cbdef"
