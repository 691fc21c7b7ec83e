import pytest

pytestmark = pytest.mark.browser


def test_the_page_needs_nothing_else_and_names_stay_text(trained, browser):
    browser.get((trained[0] / "report.html").as_uri())
    pictures = browser.execute_script(
        "return [...document.images].map(i => [i.alt, i.naturalWidth > 0, i.src.slice(0, 5)])"
    )
    titles = ["Beside training alone and pooling", "Learning curve", "Clusters", "Bytes", "Privacy spent"]
    assert pictures == [[title, True, "data:"] for title in titles]
    assert browser.execute_script("return document.scripts.length") == 0
    assert "<script>alert(1)</script>" in browser.execute_script("return document.body.innerText")
