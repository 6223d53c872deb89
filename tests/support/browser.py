"""Real Chromium, for tests of what users see."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """Playwright holds this thread's event loop meanwhile, so `asyncio.run` must come before."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def prefect_tab(browser, access, **options):
    """A tab that is logged in to a local Prefect server's UI, and can reach nothing else."""
    size = {"width": 1280, "height": 900}
    tab = browser.new_page(**{"viewport": size} | options)
    tab.set_default_timeout(90_000)
    tab.route(lambda url: not url.startswith(f"{access.ui_url}/"), lambda route: route.abort())
    tab.add_init_script(f"localStorage.setItem('prefect-password', btoa({access.auth!r}))")
    return tab
