"""Real Chromium, for tests of what users see."""

import re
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
    tab.context.route(
        lambda url: not url.startswith(f"{access.ui_url}/"), lambda route: route.abort()
    )
    tab.context.add_init_script(f"localStorage.setItem('prefect-password', btoa({access.auth!r}))")
    return tab


def add_to_list(tab, label, value):
    """In a run's form, add a value to the list that has this label."""
    title = tab.get_by_text(re.compile(rf"^{label}( \(Optional\))?$")).first
    field = title.locator("xpath=ancestor::div[.//button[.='Add item']][1]")
    field.get_by_role("button", name="Add item").click()
    field.get_by_role("textbox").fill(value)
