"""The viewer's real page, in headless Chromium."""

import shutil
from time import monotonic

import numpy as np
import pytest
from viewing import CAR, CAR_LABEL, PATIENCE, resembles, serving, small

from splatad_ns.simulation import Simulator

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright, of the dev extra")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
]


@pytest.fixture
def run(street):
    return street


@pytest.fixture
def page(ns, run):
    with serving(ns, run) as port, playwright.sync_playwright() as driver:
        browser, home = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS), f"http://127.0.0.1:{port}/"
        # Less the panel, the canvas has the camera's shape.
        page = browser.new_page(viewport={"width": 576 + 320, "height": 336})
        page.set_default_timeout(1000 * PATIENCE)
        page.route("**/*", lambda route: route.continue_() if route.request.url.startswith(home) else route.abort())
        asked, refused = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda said: refused.append(said.text) if "Content Security Policy" in said.text else None)
        page.goto(home)
        yield page
        assert all(url.startswith((home, f"blob:{home}", "data:")) for url in asked) and not refused
        browser.close()


def wait_for_picture(page, condition):
    deadline = monotonic() + PATIENCE
    while not condition(small(page.screenshot(clip=page.locator("canvas[data-engine]").bounding_box()))):
        assert monotonic() < deadline, "The page never showed the picture."


def test_moving_the_timeline_and_hiding_an_actor_change_the_picture(page, run):
    simulator, caption = Simulator.load(run, "cpu"), f"{CAR} ({CAR_LABEL})"
    early, late = (small(simulator.render_camera("front", time).rgb) for time in (0.01, 0.3))
    hidden = small(simulator.remove_actor(CAR).render_camera("front", 0.3).rgb)

    page.locator("span", has_text=caption).filter(visible=True).wait_for()
    assert page.locator(".tabler-icon-share").count() == 0

    # The only thing in the sky is a box 160 m away, beyond the stock page's far plane.
    page.get_by_label("Picture").uncheck()
    wait_for_picture(page, lambda shown: np.ptp(shown[:8, :12, 2]) < 3 and np.ptp(shown[:8, 16:32, 2]) > 10)
    page.get_by_label("Picture").check()
    page.get_by_label("Boxes").uncheck()

    seconds = page.locator("input[inputmode]").first
    seconds.fill("0.01")
    wait_for_picture(page, lambda shown: resembles(shown, early, late))
    seconds.fill("0.3")
    wait_for_picture(page, lambda shown: resembles(shown, late, early) and resembles(shown, late, hidden))
    page.get_by_label("Actor", exact=True).click()
    page.get_by_role("option", name=caption).click()
    assert page.locator("b#x").count() == 0
    page.get_by_label("Hide", exact=True).check()
    wait_for_picture(page, lambda shown: resembles(shown, hidden, late))
    page.get_by_role("tab", name="Export").click()
    page.get_by_role("button", name="Point cloud").click()
    page.get_by_role("dialog").get_by_text(f"ns-export pointcloud --load-config {run}/config.yml").wait_for()
