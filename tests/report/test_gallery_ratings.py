"""Rating in the gallery, in a real browser."""

from pathlib import Path

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from shamisa.data import load_rated
from tests.support import photo

NAMES = [f"{number}.png" for number in range(9)] + ['=a, "b" é#.png']


def test_ratings_survive_a_reload_and_are_saved_as_a_table_that_loads_anywhere(browser, cli, tmp_path, monkeypatch):
    shoot = tmp_path / "my shoot 100%"
    shoot.mkdir()
    monkeypatch.chdir(shoot)
    for number, name in enumerate(NAMES):
        photo(64, number).save(name)
    assert cli("score", ".", "--size", "native", "--html", "../pages/page.html").status == 0
    page = tmp_path / "pages" / "page.html"
    assert str(tmp_path) not in page.read_text()
    browser.get(page.as_uri())
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path / "saved")}
    )
    Select(browser.find_element("id", "sort")).select_by_value("name")
    in_order = [each.get_attribute("textContent") for each in browser.find_elements("css selector", "figure bdi")]

    browser.find_element("css selector", "figure input").send_keys("3", "0")
    assert not browser.find_element("id", "save-ratings").is_displayed()
    keys = ActionChains(browser)
    for number in range(10):
        if number == 5:  # The others are rated in the larger view.
            keys.send_keys(Keys.ENTER)
        keys.send_keys(str(1 + number % 5), Keys.RIGHT)
    keys.perform()
    browser.refresh()
    assert browser.find_elements("css selector", "figure .stars")[1].text == "★★"
    browser.find_element("id", "save-ratings").click()

    table = tmp_path / "saved" / "ratings.csv"
    WebDriverWait(browser, 10).until(lambda _: table.exists() and table.stat().st_size)
    monkeypatch.chdir(tmp_path)
    rated = load_rated(table)
    expected = {Path(shoot, name).resolve(): 1 + number % 5 for number, name in enumerate(in_order)}
    assert dict(zip(rated.paths, rated.scores, strict=True)) == expected


def get_ratings_by_name(browser):
    cards = browser.find_elements("css selector", "figure")
    return {card.find_element("tag name", "bdi").text: card.text.count("★") for card in cards}


def test_ratings_follow_the_content_and_not_the_name(browser, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo(64).save("a.png")
    cli("score", ".", "--size", "native", "--html", "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    ActionChains(browser).send_keys("4").perform()

    Path("a.png").rename("renamed.png")
    photo(64, 1).save("a.png")
    cli("score", ".", "--size", "native", "--html", "page.html")
    browser.refresh()
    assert get_ratings_by_name(browser) == {"a.png": 0, "renamed.png": 4}


def test_ratings_stored_by_path_apply_only_after_import(browser, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo(64).save("a.png")
    cli("score", ".", "--size", "native", "--html", "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    browser.execute_script("""localStorage.setItem(`shamisa ratings ${location.pathname}`, '[["a.png", 3]]')""")
    browser.refresh()
    assert get_ratings_by_name(browser) == {"a.png": 0}
    browser.find_element("id", "import-ratings").click()
    assert get_ratings_by_name(browser) == {"a.png": 3}
    assert not browser.find_element("id", "import-ratings").is_displayed()
