"""Save a report's first screen: ``python docs/scripts/screenshot.py REPORT.html PICTURE.png``."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    program = shutil.which(os.environ.get("PROBESTATS_CHROMIUM", "chromium"))
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page(
            viewport={"width": 1200, "height": 640}
        )
        page.goto(Path(sys.argv[1]).resolve().as_uri())
        page.wait_for_selector("body[data-ready]", timeout=120_000)
        page.screenshot(path=sys.argv[2])
