import pytest

from byre.report import verdict


@pytest.mark.browser
def test_the_page_needs_nothing_else_and_names_stay_text(trained, browser):
    browser.get((trained[0] / "report.html").as_uri())
    pictures = browser.execute_script(
        "return [...document.images].map(i => [i.alt, i.naturalWidth > 0, i.src.slice(0, 5)])"
    )
    titles = ["Beside training alone and pooling", "Learning curve", "Clusters", "Bytes", "Privacy spent"]
    assert pictures == [[title, True, "data:"] for title in titles]
    assert browser.execute_script("return document.scripts.length") == 0
    assert "<script>alert(1)</script>" in browser.execute_script("return document.body.innerText")


def test_one_farm_shows_nothing_about_joining():
    results = [{"method": "Byre", "r2": 0.9}, {"method": verdict.ALONE, "r2": 0.95}]
    facts = {"evaluation": {"results": results}, "measures": {"r2": "R2"}}
    assert "only one farm" in verdict.of_run(facts | {"nodes": {"a": {}}})
    assert "does not look worth it" in verdict.of_run(facts | {"nodes": {"a": {}, "b": {}}})
