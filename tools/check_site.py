"""Open every page of the built site in headless Chromium, with the network cut off.

With a folder as its argument, it also leaves screenshots there, at two widths.
"""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag

from playwright.sync_api import Page, sync_playwright

SITE = Path(__file__).resolve().parent.parent / "_docs"
RELEASED = SITE.parent / "nbs" / "checks" / "released"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 800}
FAULTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const prose = all("main p, main li, main td").map(node => {
    const copy = node.cloneNode(true);
    copy.querySelectorAll("math, code").forEach(inner => inner.remove());
    return copy.textContent;
  });
  return [
    ...all("img").filter(i => !i.naturalWidth).map(i => `broken picture ${i.src}`),
    ...all("main img").filter(i => !i.alt).map(i => `no alt text on ${i.src}`),
    ...all("span.math").map(m => `unrendered equation ${m.textContent}`),
    ...prose.filter(t => /\\$\\$|\\\\[a-z]{3,}/.test(t)).map(t => `raw TeX in ${t}`),
  ];
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def is_redirect(path: Path) -> bool:
    return "<title>Redirect</title>" in path.read_text(encoding="utf-8")


def lost_addresses(page: Page, root: str, pages: set[str]) -> Iterator[str]:
    """Each address that a release had must still end at a page."""
    lists = [path.read_text().split() for path in RELEASED.glob("*-pages.txt")]
    assert lists, "no release has a list of its pages"
    for name in {name for names in lists for name in names}:
        if not (SITE / name).exists():
            yield f"{name}: a released address leads nowhere. Add it to a page's aliases."
        elif root + name not in pages:
            page.goto(root + name, wait_until="commit")
            page.wait_for_url(lambda url: urldefrag(url).url in pages)


def try_figures(page: Page, shots: Path | None) -> Iterator[tuple[str, str]]:
    """Each interactive figure's title, and its text after a click or a key."""
    for number, element in enumerate(page.query_selector_all("main iframe")):
        element.scroll_into_view_if_needed()
        frame, title = element.content_frame(), element.get_attribute("title") or ""
        assert frame is not None
        body = frame.locator("body > div").last
        before = body.inner_html()
        if title == "Attention explorer":
            frame.locator("button.token").nth(1).click()
            chosen = body.inner_html()
            frame.locator("select").nth(1).select_option("3")
            assert body.inner_html() != chosen, "choosing a layer changed nothing"
        elif title == "Generation stepper":
            frame.get_by_text("Next token", exact=True).click()
        else:
            frame.locator("input").first.press("ArrowLeft")
        assert body.inner_html() != before, f"{title} did not respond"
        if shots:  # a picture of the whole page leaves frames blank
            element.screenshot(path=shots / f"{Path(page.url).stem}-{number}.png")
        yield title, body.text_content() or ""


def check(page: Page, root: str, shots: Path | None) -> Iterator[str]:
    problems: list[str] = []
    page.on("console", lambda m: problems.append(m.text) if m.type == "error" else None)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: problems.append("a user's text ran as a script"))
    page.route(lambda url: not url.startswith(root), lambda route: route.abort())
    anchors, links, figures, n_equations = {}, {}, {}, 0

    pages = [path for path in SITE.rglob("*.html") if not is_redirect(path)]
    for name in sorted(path.relative_to(SITE).as_posix() for path in pages):
        page.set_viewport_size(DESKTOP)
        page.goto(root + name, wait_until="networkidle")
        problems += page.evaluate(FAULTS)
        anchors[root + name] = set(
            page.eval_on_selector_all("[id]", "x => x.map(e => e.id)")
        )
        links[name] = page.eval_on_selector_all("a[href]", "x => x.map(a => a.href)")
        figures[name] = list(try_figures(page, shots))
        n_equations += page.locator("math").count()
        if not page.locator(".page-navigation a").count():
            problems.append("no previous or next link")
        for label, size in {"desktop": DESKTOP, "phone": PHONE}.items():
            page.set_viewport_size(size)
            if page.evaluate("document.documentElement.scrollWidth > innerWidth + 1"):
                problems.append(f"wider than a {label}")
            if shots:
                page.evaluate("scrollTo(0, 0)")
                page.screenshot(
                    path=shots / label / Path(name).with_suffix(".png"), full_page=True
                )
        yield from (f"{name}: {problem}" for problem in problems)
        problems.clear()

    for name, found in links.items():
        for url, fragment in (urldefrag(link) for link in found if link.startswith(root)):
            known = anchors.get(url + "index.html" if url.endswith("/") else url)
            if known is None or (fragment and unquote(fragment) not in known):
                yield f"{name}: broken link to {url}#{fragment}"

    yield from lost_addresses(page, root, set(anchors))

    shown = figures["library/explore.html"]
    literal = {
        t
        for t, text in shown
        if all(
            s in text.replace("␣", "").replace(" ", "")
            for s in ("<script>", "$x^$", "{{7*7}}")
        )
    }
    if len(literal) != 3 or n_equations == 0:
        yield f"{n_equations} equations, and awkward text intact only in {literal}"

    page.set_viewport_size(DESKTOP)
    page.goto(root + "index.html", wait_until="networkidle")
    page.locator(".aa-DetachedSearchButton").first.click()
    page.keyboard.type("teacher forcing")
    page.wait_for_selector(".aa-Item a[href*='encoder_decoder.html']")
    print(f"Opened {len(links)} pages, with {n_equations} equations; search works.")


def main() -> str | None:
    browser = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, BROWSERS)), None
    )
    if browser is None:
        return "This check needs Chromium or Chrome, on PATH or named by CHROMIUM."
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=SITE))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        shots = Path(sys.argv[1]) if len(sys.argv) > 1 else None
        return (
            "\n".join(check(page, f"http://127.0.0.1:{server.server_port}/", shots)) or None
        )


if __name__ == "__main__":
    sys.exit(main())
