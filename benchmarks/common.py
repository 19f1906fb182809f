"""Timing, and tables for the docs."""

import os
import platform
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

PAGES = Path(__file__).parent.parent / "docs" / "benchmarks"


def best_time(function, repeat=3):
    """The shortest of `repeat` calls, in seconds."""
    times = []
    for _ in range(repeat):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def setting(*packages):
    """The hardware and versions behind a table."""
    kernels = {info["architecture"] for info in threadpool_info() if info.get("architecture")}
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", *packages))
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}, BLAS kernel "
        f"{'/'.join(sorted(kernels)) or 'unknown'}; Python {platform.python_version()}, {versions}."
    )


def publish(page, name, header, rows, note=""):
    """Print a table. With --write, also put it between <!-- name --> and <!-- end --> in `page`."""
    lines = [header, ["---"] * len(header), *rows]
    text = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    text = f"{text}\n\n{note}".strip()
    print(text, end="\n\n", flush=True)
    if "--write" in sys.argv:
        path, marker = PAGES / f"{page}.md", f"<!-- {name} -->"
        before, _, rest = path.read_text().partition(marker)
        after = rest[rest.index("<!-- end -->") :]
        path.write_text(f"{before}{marker}\n\n{text}\n\n{after}")
