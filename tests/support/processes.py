"""The command line, the HTTP server and a browser as child processes."""

import contextlib
import os
import re
import shutil
import subprocess
import sys

WRITE_TOKEN, READ_TOKEN = "token-that-writes", "token-that-reads"


def build_command(*arguments, python=sys.executable):
    return [python, "-m", "visword_app", *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, timeout=300, **options)


@contextlib.contextmanager
def start_server(environment=None, python=sys.executable):
    """Run `visword serve`, and yield its URL."""
    environment = (environment or os.environ) | {"VISWORD_TOKEN": WRITE_TOKEN, "VISWORD_READ_TOKEN": READ_TOKEN}
    command = build_command("serve", "--port", 0, python=python)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[^/]+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextlib.contextmanager
def launch_chromium():
    """Yield the system's Chromium or Chrome, or else Playwright's own."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
