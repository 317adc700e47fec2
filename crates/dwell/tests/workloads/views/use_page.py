"""Uses the page of the tests' sketch, and then that of `why` on phases.c, as a person would."""

import sys

from browser import opened


def total():
    return int(page.get_attribute("#total", "title"))


def rows(table):
    return page.locator(f"{table} td.name").all_text_contents()


def total_of(function):
    cells = page.locator(f"#functions tr:has(button[title={function}]) td[title]").all()
    return max((int(cell.get_attribute("title")) for cell in cells), default=0)


def block():
    return page.text_content("#block").split("  ·  ")[1]


def press(keys):
    for key in keys.split():
        page.keyboard.press(key)


with opened(sys.argv[1]) as page:
    assert (total(), rows("#functions")) == (1000, ["parse", "copy", "main", "serve"])
    assert page.is_hidden("#modes") and page.is_hidden("#why")
    page.click("#functions button[value=total]")
    assert rows("#functions") == ["main", "parse", "serve", "copy"]
    page.click("#functions button[value=name]")
    assert rows("#functions") == ["copy", "main", "parse", "serve"]
    press("Tab Tab ArrowDown ArrowDown")
    assert page.text_content("#chosen") == "parse"
    assert (rows("#callers"), rows("#callees")) == (["serve", "parse"], ["parse", "copy"])

    page.focus("#flame")
    press("ArrowDown ArrowRight")
    assert block() == "worker"
    press("Enter ArrowDown ArrowDown")
    assert block() == "copy"
    # The zoomed thread now fills the width, where the other was.
    page.hover("#flame", position={"x": 10, "y": 25})
    assert block() == "worker"
    press("Escape i ArrowDown")
    assert block() == "parse"
    press("i /")
    page.keyboard.type("COP")
    assert (rows("#functions"), page.text_content("#matched")) == (["copy"], "35.0% matched")

    page.click("#reset")
    page.click("#lane-names button[title=worker]")
    assert (total(), rows("#functions")) == (300, ["copy", "main"])
    page.click("#reset")
    # The server's samples are all in the first half.
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.up()
    assert "main" in rows("#functions") and total() == 700, total()

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press("t")
    dark = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert light != dark

with opened(sys.argv[2], color_scheme="dark") as page:
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == dark
    assert page.text_content("#headline") == sys.argv[3]
    assert "sleep" in page.text_content("#key") and "pipe" in page.text_content("#key")
    wall = total()
    press("c")
    on = total()
    # It sleeps for 100 ms, and its system calls take so little time that few runs have a sample in them.
    assert "steady" in rows("#functions") and total_of("dawdle") < 50e6
    page.click("#functions button[title=steady]")
    assert any("sink" in line for line in rows("#lines")), rows("#lines")
    press("o")
    assert on + total() == wall and total_of("dawdle") >= 99e6
