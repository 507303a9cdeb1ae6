"""Installs a package from conda-forge with rattler, the conda project's client library, where micromamba is absent."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_package(spec: str, prefix: str) -> None:
    """Installs `spec` and its dependencies in `prefix`. Each download is verified against the channel's checksum."""
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_package(sys.argv[1], sys.argv[2]))
