"""Installation of Solr and Java from conda-forge."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from visword.errors import ViswordError
from visword.runtime.config import RuntimeConfig
from visword.runtime.files import create_once

SOLR_VERSION = "10.0.0"
PACKAGES = [f"apache-solr={SOLR_VERSION}", "openjdk=21"]
_MAX_ERROR_LENGTH = 300

logger = logging.getLogger(__name__)


def ensure_installation(config: RuntimeConfig) -> Path:
    """Return the conda prefix in `config.cache` that holds Solr and Java, installing them if necessary."""
    prefix = config.cache / f"solr-{SOLR_VERSION}"
    marker = prefix / ".complete"

    def run_installer() -> None:
        logger.info(
            "Installing Solr %s and Java into %s, once (600 MB to download, 1.3 GB on disk)", SOLR_VERSION, prefix
        )
        # A child process, because rattler sometimes aborts the interpreter at exit. The channel goes through standard
        # input, because its URL may hold a token and command lines are public.
        command = [sys.executable, "-m", __name__, str(prefix)]
        installer = subprocess.run(command, input=config.conda_channel, stdout=subprocess.PIPE, text=True)
        if installer.returncode:
            raise ViswordError(
                f"could not install Solr from conda-forge: {installer.stdout.strip() or 'the installer crashed'}. "
                "Check the network and retry, set VISWORD_CONDA_CHANNEL to a mirror, "
                "or use a running SolrCloud with --solr URL"
            )
        marker.touch()

    create_once(marker, run_installer, Path(f"{prefix}.lock"))
    return prefix


def get_solr_directory(prefix: Path) -> Path:
    """Return the Solr distribution in the conda `prefix`. The package is the same on all platforms."""
    return prefix / "libexec" / "apache-solr"


def get_java_path(prefix: Path, platform: str = sys.platform) -> Path:
    """Return the Java executable in the conda `prefix` on `platform`."""
    return prefix / ("Library/lib/jvm/bin/java.exe" if platform == "win32" else "lib/jvm/bin/java")


async def _install_packages(prefix: Path, channel: str) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "conda"
    records = await solve(
        [channel], PACKAGES, gateway=Gateway(cache_dir=downloads / "index"), virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


if __name__ == "__main__":
    import asyncio

    try:
        asyncio.run(_install_packages(Path(sys.argv[1]), sys.stdin.read()))
    except Exception as error:
        print(" ".join(str(error).split())[:_MAX_ERROR_LENGTH], flush=True)
        os._exit(1)
    os._exit(0)
