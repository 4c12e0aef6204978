"""In a browser, the library changes only when a person means it to, and each change can be undone."""

import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import pytest
from playwright.sync_api import expect

from builders import COLOUR_CAPTIONS
from limner import Library
from pages import DESKTOP, box, control, quiet, saved, settled, status, tiles

RED, LIME = COLOUR_CAPTIONS["red"], COLOUR_CAPTIONS["lime"]


@pytest.fixture
def review(open_page, archive):
    """The review, whose order is b.png, a.png, the yellow picture and the film."""
    with closing(sqlite3.connect(archive)) as database, database:
        for table in ("moments", "shown"):
            database.execute(f"UPDATE {table} SET support = 0.9")
            for caption, support in {LIME: 0.1, RED: 0.2, COLOUR_CAPTIONS["yellow"]: 0.3}.items():
                where = "id" if table == "moments" else "moment"
                chosen = f"{where} IN (SELECT id FROM moments WHERE caption = ?)"
                database.execute(f"UPDATE {table} SET support = ? WHERE {chosen}", [support, caption])
    page = open_page("?view=review", library=archive)
    expect(box(page)).to_have_value(LIME)
    return page


def photo(archive, name="a.png"):
    return archive.with_name("photos") / name


def test_no_slip_in_the_review_saves_the_next_caption(review, archive):
    expect(review.get_by_text("10% likely to be true", exact=True)).to_be_visible()
    expect(control(review, "Accept")).to_be_in_viewport(ratio=1)
    expect(review.get_by_role("img", name="b.png")).to_be_in_viewport(ratio=1)
    box(review).fill("mine")
    review.keyboard.press("Enter")
    review.keyboard.press("Enter")
    expect(box(review)).to_have_value(RED)
    settled(review)
    for key in ("Control+z", "Control+z", "Space", "Shift+Enter", "x", "Backspace", "PageDown", "PageUp"):
        review.keyboard.press(key)
        quiet(review)
    expect(box(review)).to_have_value(RED)
    assert saved(archive) == {"b.png": "mine"}

    control(review, "Accept").dblclick(delay=60)
    expect(box(review)).to_have_value(COLOUR_CAPTIONS["yellow"])
    settled(review)
    assert saved(archive) == {"b.png": "mine", "a.png": RED}
    review.keyboard.down("Enter")
    for _ in range(8):  # The key is held.
        review.wait_for_timeout(150)
        review.keyboard.down("Enter")
    quiet(review)
    assert len(saved(archive)) == 3


def test_nothing_is_accepted_before_its_picture_has_come(review, archive):
    held = []
    review.route("**/picture?*", lambda route: held.append(route))
    review.keyboard.press("PageDown")
    expect(box(review)).to_have_value(RED)
    review.wait_for_timeout(800)
    review.keyboard.press("Enter")
    expect(status(review)).to_contain_text("the picture is not there yet")
    held[0].continue_()
    settled(review)
    assert saved(archive) == {}


def test_the_review_never_replaces_what_another_tab_saved(review, archive):
    other = review.tab()
    tiles(other, RED).click()
    box(other).fill("from the other tab")
    other.keyboard.press("Enter")
    expect(other.get_by_text("Checked by a person")).to_be_visible()
    Library(archive).correct(photo(archive, "b.png"), "from a script")

    settled(review)
    review.keyboard.press("Enter")
    expect(box(review)).to_have_value("from a script")
    expect(status(review)).to_have_text("Not saved: the caption was changed elsewhere in the meantime.")
    settled(review)
    review.keyboard.press("Enter")
    expect(box(review)).to_have_value(COLOUR_CAPTIONS["yellow"])
    assert saved(archive) == {"a.png": "from the other tab", "b.png": "from a script"}


def test_a_draft_that_meets_newer_words_shows_both_and_waits_for_a_choice(review, archive):
    box(review).fill("mine")
    Library(archive).correct(photo(archive, "b.png"), "theirs")
    for _ in range(2):
        settled(review)
        review.keyboard.press("Enter")
        expect(review.get_by_role("alert")).to_contain_text("theirs")
    review.reload()
    expect(box(review)).to_have_value("mine")
    assert (saved(archive), review.faults()) == ({"b.png": "theirs"}, [])
    control(review, "Replace it with my draft").click()
    expect(box(review)).to_have_value(RED)
    assert saved(archive) == {"b.png": "mine"}
    control(review, "Undo saving b.png").click()
    expect(box(review)).to_have_value("theirs")


def test_undo_works_after_the_last_item_and_after_a_reload(review, archive):
    for count in range(4, 0, -1):
        expect(review.get_by_text(f"{count} caption")).to_be_visible()
        settled(review)
        review.keyboard.press("Enter")
    expect(review.get_by_text("no further caption")).to_be_visible()
    assert (len(saved(archive)), review.faults()) == (4, [])
    review.reload()
    expect(review.get_by_text("no further caption")).to_be_visible()
    settled(review)
    review.get_by_role("button", name="Undo accepting film.webm").dblclick()
    expect(review.get_by_label("Caption of film.webm")).to_be_focused()
    settled(review)
    assert len(saved(archive)) == 3
    # An undo must not take back what somebody else has saved since.
    Library(archive).correct(photo(archive), "theirs")
    for expected in ("Undone", "Not undone: the caption was changed elsewhere", "Undone"):
        settled(review)  # The status line may still say "Undone" from the step before.
        review.get_by_role("button", name="Undo").click()
        expect(status(review)).to_contain_text(expected)
    assert saved(archive) == {"a.png": "theirs"}


def test_slips_in_an_open_file_make_only_a_draft(open_page, archive):
    Library(archive).correct(photo(archive), "Grandma's kitchen")
    page = open_page(library=archive)
    for slip in (
        lambda tile: (tile.press("Enter"), settled(page), page.keyboard.press("Enter")),
        lambda tile: tile.dblclick(),
    ):
        slip(tiles(page, LIME))
        expect(box(page)).to_have_value(LIME)
        settled(page)
        page.keyboard.press("Escape")
    tiles(page, "Grandma").press("Enter")
    expect(box(page)).to_be_focused()
    for key in ("Control+a", "x", "Escape"):
        page.keyboard.press(key)
    expect(status(page)).to_contain_text("kept as a draft")
    expect(tiles(page, "Grandma")).to_be_focused()
    expect(tiles(page, "Grandma")).to_contain_text("Draft")

    other = page.tab()
    tiles(other, "Grandma").press("Enter")
    expect(box(other)).to_have_value("x")
    settled(other)
    other.keyboard.press("Enter")
    box(other).fill("the other tab's draft")
    page.reload()
    tiles(page, "Grandma").click()
    expect(box(page)).to_have_value("x")
    for name, words in [("Discard draft", "Grandma's kitchen"), ("Bring back my draft", "x")]:
        control(page, name).click()
        expect(box(page)).to_have_value(words)
    box(page).fill("")
    page.keyboard.press("Enter")
    expect(status(page)).to_contain_text("the box is empty")
    assert saved(archive) == {"a.png": "Grandma's kitchen"}


def test_a_correction_is_taken_back_and_its_history_brings_it_again(open_page, archive):
    for words in ("first", "second"):
        Library(archive).correct(photo(archive), words)
    page = open_page(library=archive)
    tiles(page, "second").click()
    control(page, "Take back").click()
    expect(box(page)).to_have_value(RED)
    assert saved(archive) == {}
    page.get_by_text("History").click()
    control(page, "Undo the last change").click()
    expect(box(page)).to_have_value("second")
    control(page, "Use “first”").click()
    expect(page.get_by_text("Draft, not saved")).to_be_visible()
    assert (saved(archive), page.faults()) == ({"a.png": "second"}, [])
    control(page, "Save").click()
    expect(page.get_by_text("Checked by a person")).to_be_visible()
    control(page, "Close").click()
    expect(tiles(page, "first")).to_contain_text("Checked")


# What a press would act on, read from the screen as a person would.
SCREEN = """() => {
    const box = [...document.querySelectorAll(".editor textarea")].find((each) => each.checkVisibility());
    const [editor, focused] = [box?.closest(".editor"), document.activeElement];
    return {
        focus: focused === box ? "box" : focused.closest("button")?.textContent ?? "",
        words: box?.value.trim(),
        isDraft: editor?.textContent.includes("Draft, not saved"),
        file: new URLSearchParams(location.search).get("file"),
        isReview: document.body.dataset.view === "review",
        isShot: editor?.textContent.includes("Caption of the shot"),
    };
}"""
CONTROLS = ":is(a[href], button, summary, textarea):visible:not(:disabled)"
LEFT_OUT = ("Download", "Write XMP", "Your files")
KEYS = ["q", "Space", "Backspace", "Control+a", "Control+z", "Control+Shift+z", "Escape", "Tab", "Shift+Tab"]
KEYS += ["PageDown", "PageUp", "Shift+Enter", "Enter", "Enter", "Enter Enter", "q Enter", "q Enter Control+z"]
SAVES = ("Save", "Accept", "Replace it with my draft")


def act(page, chance):
    """Do one thing at random. Give the name of the button that it pressed, or "Enter" for that in the box."""
    kind = chance.choices(["keys", "click", "near", "open", "reload", "back"], [9, 2, 5, 3, 1, 1])[0]
    scope = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page.locator("body")
    if kind == "keys":
        pressed = None
        for key in chance.choice(KEYS).split():
            focus = page.evaluate(SCREEN)["focus"]
            if key == "Enter" or (key == "Space" and focus != "box"):
                pressed = pressed or ("Enter" if focus == "box" else focus, page.evaluate(SCREEN))
            page.keyboard.press(key)
        return pressed
    if kind in ("reload", "back"):
        if kind == "reload" or not page.evaluate("history.state?.from"):
            page.reload()
        else:
            page.go_back()
        return None
    among = {
        "click": CONTROLS,
        "near": ":is(.editor button, #undo):visible",
        "open": ".tile:visible, [data-view=review]:is(a), .rows button",
    }
    found = scope.locator(among[kind])
    choices = [
        (index, text) for index, text in enumerate(found.all_text_contents()) if not text.startswith(LEFT_OUT)
    ]
    if not choices:
        return None
    (index, text), screen = chance.choice(choices), page.evaluate(SCREEN)
    found.nth(index).evaluate("each => each.scrollIntoView({block: 'center'})")
    found.nth(index).click(force=True, click_count=chance.choice([1, 1, 2]))
    return text, screen


def words_of(archive):
    return {(hit.id, hit.start): hit.caption for hit in Library(archive).corrections()}


def test_random_use_in_two_tabs_changes_the_library_only_on_purpose(open_page, archive):
    Library(archive).correct(photo(archive), "Grandma's kitchen")
    chance, first = random.Random(1), open_page("?view=review", library=archive)
    quiet(first)
    tabs, state = [first, first.tab()], words_of(archive)
    earlier, seen = defaultdict(list), Counter()  # what each caption was before each change that still stands
    earlier[next(iter(state))].append(None)
    for page in tabs:
        page.set_viewport_size(DESKTOP)
    for _ in range(70):
        page = tabs[0] if chance.random() < 0.8 else tabs.reverse() or tabs[0]
        # Whether the page is ready depends on time. Waiting until it is keeps the run the same each time.
        settled(page)
        pressed, screen = act(page, chance) or ("", None)
        quiet(page)
        before, state = state, words_of(archive)
        if not (changed := [key for key in before | state if before.get(key) != state.get(key)]):
            continue
        [key] = changed
        seen[pressed.split()[0]] += 1
        if pressed.startswith("Undo"):
            assert state.get(key) == earlier[key].pop()
            continue
        earlier[key].append(before.get(key))
        assert (str(key[0]), key[1] is not None) == (screen["file"], screen["isShot"])
        if pressed == "Take back":
            assert key not in state
            continue
        assert pressed in SAVES or (pressed == "Enter" and (screen["isReview"] or screen["isDraft"]))
        assert state[key].split() == screen["words"].split()
        assert screen["isDraft"] or key not in before  # The model's caption never replaces a person's.
    assert sum(seen.values()) >= 3, seen

    for (file, start), stack in earlier.items():
        while stack:
            at = None if start is None else start + 1
            first.client.post(f"/v1/library/files/{file}/undo", json={"at": at}).raise_for_status()
            assert words_of(archive).get((file, start)) == stack.pop()
    assert words_of(archive) == {}
