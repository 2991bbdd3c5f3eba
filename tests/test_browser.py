"""docs/browser.html, with the runtime that `make test` fetches served in place of its public host."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver.support.wait import WebDriverWait

import ratio_gan as rg
from ratio_gan import pictures
from tests.browser import chromium
from tests.helpers import ROOT
from tests.server import serving

PAGE = (ROOT / "docs/browser.html").read_text()
HOST, VERSION = re.search(r"https://[^\"]*onnxruntime-web@([\d.]+)/dist", PAGE).group(0, 1)
FIRST = """const canvas = document.querySelector('canvas');
return canvas && [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"""


def sprites():
    gan = rg.RatioGAN(*rg.networks.dcgan((12, 8, 4), 6, 4, classes=3), classes=3)
    for _, average in gan.average.mapping:
        average.assign(3 * average)
    return gan


def grey():
    return rg.RatioGAN(*rg.networks.dcgan((8, 8, 1), 6, 4))


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
@pytest.mark.parametrize("make", [lambda: rg.load(ROOT / "saved_models/flowers"), sprites, grey])
def test_the_page_draws_what_the_package_does(make):
    model = make()
    model.export("generator.onnx")
    Path("other.onnx").write_text("no model")
    runtime = {f"/{path.name}": path.read_bytes() for path in (ROOT / f".venv/onnxruntime-web-{VERSION}").iterdir()}
    with serving({"/page.html": PAGE.replace(HOST, "").encode(), **runtime}) as address, chromium() as browser:
        browser.get(f"{address}/page.html")
        browser.execute_script("Math.random = () => 0.5; document.getElementById('label').value = 2")
        browser.find_element("id", "file").send_keys(str(Path("generator.onnx").absolute()))
        found = WebDriverWait(browser, 60).until(lambda _: browser.execute_script(FIRST))
        assert len(browser.find_elements("tag name", "canvas")) == 16 and not browser.get_log("browser")
        browser.find_element("id", "file").send_keys(str(Path("other.onnx").absolute()))
        assert "Error" in WebDriverWait(browser, 60).until(lambda _: browser.find_element("id", "message").text)

    latent = np.full((1, *model.latent_shape), -np.sqrt(2 * np.log(2)))
    expected = model.space.picture(model.generate((latent, [2]) if model.classes else latent)).convert("RGBA")
    found = np.array(found, np.uint8).reshape(expected.height, expected.width, 4)
    assert np.abs(pictures.over(found).astype(int) - pictures.over(np.asarray(expected))).max() <= 2
