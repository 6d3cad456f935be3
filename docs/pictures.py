"""Draws the manual's pictures again, by following each walk-through and keeping page one of its report.

make pictures    # needs pdftoppm, from Poppler, and openssl
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageChops
from snippets import follow

DOCS = Path(__file__).resolve().parent
REPORTS = {
    "page-one": "demo/report.pdf",
    "capstone": "capstone.pdf",
    "clinical": "clinical.pdf",
    "regulated": "visits/report.pdf",
    "monitoring": "site-5/report.pdf",
}
DOTS, MARGIN, COLOURS = 110, 24, 48  # for each inch; in pixels; enough for smooth type
FOOTER = 0.07  # of the page's height


def draw(report, picture):
    subprocess.run(["pdftoppm", "-png", "-singlefile", "-r", str(DOTS), report, "page"], check=True)
    page = Image.open("page.png").convert("RGB")
    page = page.crop((0, 0, page.width, round(page.height * (1 - FOOTER))))
    left, top, right, bottom = ImageChops.invert(page).getbbox()
    page = page.crop((left - MARGIN, top - MARGIN, right + MARGIN, min(bottom + MARGIN, page.height)))
    page.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(
        picture, optimize=True
    )


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with TemporaryDirectory() as folder, chdir(folder):
        subprocess.run(["selreport", "demo", "--out", "demo"], check=True, stdout=subprocess.DEVNULL)
        for name in ("capstone", "clinical", "regulated"):
            follow(DOCS / f"{name}.md", {})
        for name, report in REPORTS.items():
            draw(report, DOCS / f"{name}.png")
