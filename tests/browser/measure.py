"""Prints what the first load weighs, and the time from a click or a key to the data of a page or a search."""

import statistics

from friend import Friend, launch
from playwright.sync_api import sync_playwright

WEIGHT = """() => ["navigation", "resource"].flatMap((kind) => performance.getEntriesByType(kind))
    .reduce((bytes, entry) => bytes + entry.transferSize, 0)"""

OPEN = """async (link) => {
    const start = performance.now();
    link.click();
    const isShown = () => document.querySelector("h1")?.textContent === link.textContent
        && !document.querySelector(".live[aria-busy=true]");
    do await new Promise(requestAnimationFrame); while (!isShown());
    return performance.now() - start;
}"""

SEARCH = """async (words) => {
    const field = document.querySelector("input[type=search]");
    const start = performance.now();
    field.value = words;
    field.dispatchEvent(new Event("input", { bubbles: true }));
    const parts = [...document.querySelectorAll("#page .live")];
    do await new Promise(requestAnimationFrame); while (parts.some((part) => part.ariaBusy === "true"));
    return performance.now() - start;
}"""
SUBMIT = """async () => {
    const form = document.querySelector("#page form");
    const start = performance.now();
    form.requestSubmit();
    do await new Promise(requestAnimationFrame); while (form.ariaBusy === "true");
    return performance.now() - start;
}"""
# A search is slowest when it must pass over every row, or join the commonest words.
SEARCHES = {
    "Chat": ["zanzibar", "word1x", "word1x word2x word3x zanzibar", "word49x word2000x", "word"],
    "Tasks": ["zanzibar", "word1x", "word1x word2x word3x zanzibar", "laptop", "word"],
    "Sessions": ["nowhere"],
    "Runs": ["nowhere", "rare"],
    "Logs and audit": ["nowhere"],
}

with sync_playwright() as playwright:
    friend = Friend(launch(playwright.chromium), 0)
    friend.log_in()
    friend.settle()
    print(f"the first load: {friend.page.evaluate(WEIGHT) / 1000:.0f} kB")
    links = friend.page.get_by_role("navigation").get_by_role("link").all()
    links.append(links.pop(0))
    rounds = [[link.evaluate(OPEN) for link in links] for _ in range(11)]
    for link, (first, *later) in zip(links, zip(*rounds, strict=True), strict=True):
        print(f"{link.inner_text()}: {first:.0f} ms at first, then {statistics.median(later):.0f} ms (median)")
    for title, searches in SEARCHES.items():
        friend.go(title)
        for words in searches:
            times = [friend.page.evaluate(SEARCH, words) for _ in range(11)]
            print(f"{title}, {words!r}: {statistics.median(times):.0f} ms (median), at most {max(times):.0f} ms")
    friend.go("Memory")
    friend.field("Question").fill("note 7")
    times = [friend.page.evaluate(SUBMIT) for _ in range(11)]
    print(f"Memory, 'note 7': {statistics.median(times):.0f} ms (median), at most {max(times):.0f} ms")
    assert not friend.faults
