from contextlib import closing

from byre.integrations.channel_book import ChannelBook


def test_a_farmer_sets_her_messages_on_a_phone(site, browser):
    with closing(ChannelBook(site.folder)) as book:
        label = "E-Mail to mary.o.sullivan.hillside.farm@a-long-name.example.org"
        channel = book.add_for_farm("hill", "unused://", label, 0, site.now_ms())
        book.note_failure(channel, site.now_ms(), "<b>550</b> No such user")
    browser.url = site.dashboard.url
    browser.be_a_phone()
    browser.sign_in("hill")
    browser.sees("#failing", "<b>550</b> No such user")
    browser.leave_by(browser.find(".tabs a[href$=messages]").click)
    assert browser.driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    browser.submit("#channels form")
    browser.sees("#channels", "Switched off")
    assert not browser.text("#failing")
    browser.submit("#timing", zone="Pacific/Auckland")
    assert site.rows("SELECT farm, list_minute, zone FROM timings") == [("hill", 300, "Pacific/Auckland")]
