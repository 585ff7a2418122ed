"""Keyboard, mouse and small-screen input in the gallery, in a real browser."""

import shutil

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

import shamisa
from shamisa.report.gallery import write_gallery
from tests.support import photo

IMAGE_COUNT = 40


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    """Four groups of ten images. The scores are assigned, so the cards are in the order of their names."""
    directory = tmp_path_factory.mktemp("gallery")
    scorer = shamisa.load(size="native")
    listed = []
    for index in range(IMAGE_COUNT):
        photo(32, index).save(path := directory / f"{index}.png")
        listed.append((path, {"score": 90.0 - index, "group": 1 + index // 10, "rank": 1 + index % 10}))
    write_gallery(listed, directory / "page.html", scorer=scorer, scores=[row["score"] for _, row in listed])
    return directory / "page.html"


@pytest.fixture
def page(browser, page_path, tmp_path):
    """A copy at its own address, so that tests share no stored state."""
    browser.get(shutil.copyfile(page_path, tmp_path / "page.html").as_uri())
    return browser


def press_keys(page, *keys):
    ActionChains(page).send_keys(*keys).perform()


def find_indices(page, selector):
    script = "return [...document.querySelectorAll('figure')].flatMap((card, i) => card.matches(arguments[0]) ? i : [])"
    return page.execute_script(script, selector)


def get_ratings(page):
    script = "return [...document.querySelectorAll('figure .stars')].map((stars) => stars.textContent.length)"
    return {index: rating for index, rating in enumerate(page.execute_script(script)) if rating}


def is_uncovered(page, element):
    script = """const { x, y, width, height } = arguments[0].getBoundingClientRect();
        return arguments[0].contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
    return page.execute_script(script, element)


def click_checkbox(page, index):
    checkbox = page.find_elements("css selector", "figure input")[index]
    page.execute_script("arguments[0].scrollIntoView({ block: 'center' })", checkbox)
    checkbox.click()


def test_reload_restores_the_current_card(page):
    press_keys(page, "2", *[Keys.DOWN] * 6)
    [current_index] = find_indices(page, ".current")
    page.refresh()
    WebDriverWait(page, 10).until(lambda _: is_uncovered(page, page.find_element("css selector", ".current")))
    press_keys(page, "5", Keys.SPACE)
    assert get_ratings(page) == {0: 2, current_index: 5}
    assert find_indices(page, ":has(:checked)") == [current_index]


@pytest.mark.parametrize("key", ["5", Keys.SPACE, "s"], ids=["rating", "space", "spares"])
def test_key_does_not_act_on_a_card_that_was_scrolled_off_screen(page, key):
    page.execute_script("scrollTo(0, 1200)")
    press_keys(page, key)
    assert (get_ratings(page), find_indices(page, ":has(:checked)")) == ({}, [])
    assert find_indices(page, ".current") != [0]
    assert is_uncovered(page, page.find_element("css selector", ".current"))


def test_select_spares_deselects_a_hidden_best(page):
    page.find_element("id", "select-shown").click()
    assert "every image of 4 groups" in page.find_element("id", "status").text
    page.find_element("id", "threshold").send_keys(Keys.PAGE_DOWN, Keys.LEFT * 2)
    assert find_indices(page, "[hidden]") == [0, 1, 2]
    page.find_element("id", "select-spares").click()
    assert find_indices(page, ":not(:has(:checked))") == [0, 10, 20, 30]


def test_select_spares_preserves_manual_choices_and_can_be_undone(page):
    page.find_element("id", "select-spares").click()
    for index in (0, 3, 14):  # Image 3 replaces its group's best, and image 14 is kept with its best.
        click_checkbox(page, index)
    page.refresh()
    page.find_element("id", "select-spares").click()
    assert find_indices(page, ":not(:has(:checked))") == [3, 10, 14, 20, 30]

    page.find_element("id", "clear").click()
    click_checkbox(page, 20)
    page.find_element("id", "select-spares").click()
    assert find_indices(page, ":not(:has(:checked))") == [0, 10, 20, 30]
    page.find_element("id", "undo").click()
    assert find_indices(page, ":has(:checked)") == [20]


def test_stars_rate_without_selecting_and_clearing_can_be_undone(page):
    stars = page.find_elements("css selector", "figure:nth-child(2) .stars button")
    for star_index, expected in [(3, {1: 4}), (3, {}), (1, {1: 2})]:
        stars[star_index].click()
        assert get_ratings(page) == expected
    press_keys(page, Keys.ENTER, Keys.RIGHT)
    page.find_elements("css selector", "#viewer-stars button")[4].click()
    press_keys(page, Keys.ESCAPE)
    assert (get_ratings(page), find_indices(page, ":has(:checked)")) == ({1: 2, 2: 5}, [])

    page.find_element("id", "clear-ratings").click()
    page.refresh()
    assert get_ratings(page) == {}
    page.find_element("id", "undo").click()
    assert get_ratings(page) == {1: 2, 2: 5}


def test_save_buttons_stay_reachable_at_390_pixels(page):
    page.resize(390, 800)
    page.find_elements("css selector", "figure .stars button")[2].click()
    page.execute_script("scrollTo(0, document.body.scrollHeight)")
    last_path = page.find_elements("css selector", "figure bdi")[-1]
    assert all(is_uncovered(page, page.find_element("id", name)) for name in ("save", "save-ratings"))
    assert page.execute_script("return document.documentElement.scrollWidth") <= 390
    page.execute_script("arguments[0].scrollIntoView()", last_path)
    assert is_uncovered(page, last_path)


def test_alt_left_is_left_to_the_browser_and_viewer_shows_position(page):
    script = """return document.activeElement.dispatchEvent(
        new KeyboardEvent('keydown', { key: 'ArrowLeft', altKey: true, bubbles: true, cancelable: true }))"""
    press_keys(page, Keys.RIGHT)
    assert page.execute_script(script) and find_indices(page, ".current") == [1]
    press_keys(page, Keys.ENTER, Keys.RIGHT)
    assert page.execute_script(script)
    assert page.find_element("id", "viewer-position").text == f"3 of {IMAGE_COUNT}"
