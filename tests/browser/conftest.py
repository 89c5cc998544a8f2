"""Three hosts, each with a browser that is logged in."""

import pytest
from friend import Friend, launch
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def friends():
    with sync_playwright() as playwright:
        browser = launch(playwright.chromium)
        everyone = [Friend(browser, number) for number in range(3)]
        for friend in everyone:
            friend.start()
            friend.log_in()
        yield everyone
        for friend in everyone:
            friend.stop()


@pytest.fixture(autouse=True)
def nothing_ran_or_loaded(friends):
    yield
    assert [friend.faults for friend in friends] == [[]] * len(friends)
