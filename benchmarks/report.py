"""Figures as Markdown tables and JSON, saved as each one comes."""

import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

RESULTS = Path(__file__).parent / "results"


class Report:
    """Tables of rows. A row that is measured again replaces the saved one; the others stay."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{name}.json"
        self._commit = _commit()
        self.tables: dict[str, dict[str, Any]] = {}
        if self._path.exists():
            self.tables = orjson.loads(self._path.read_bytes())

    def add(self, table: str, cells: dict[str, str], data: Any = None) -> None:
        """The first cell names the row, and `data` holds the unrounded figures of every run."""
        self.tables.setdefault(table, {})[next(iter(cells.values()))] = {
            "cells": cells,
            "data": data,
            "commit": self._commit,
            "measured_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        self._path.write_bytes(orjson.dumps(self.tables, option=orjson.OPT_INDENT_2))
        self._path.with_suffix(".md").write_text(self.markdown(), encoding="utf-8")
        print(" | ".join(cells.values()), file=sys.stderr, flush=True)

    def markdown(self) -> str:
        commits = {row["commit"] for rows in self.tables.values() for row in rows.values()}
        parts = [f"{_machine()}. Commit {', '.join(sorted(commits))}."]
        for title, rows in self.tables.items():
            parts += [f"### {title}", _table([row["cells"] for row in rows.values()])]
        return "\n\n".join(parts) + "\n"


def figure(value: float) -> str:
    """Three significant digits, but whole numbers in full."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def summary(runs: Sequence[float]) -> str:
    """The median, and half the range of the runs as a share of it."""
    median = statistics.median(runs)
    return f"{figure(median)} ±{(max(runs) - min(runs)) / 2 / median:.0%}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def target_cells(ratio: float, must: float | None, aim: float | None) -> dict[str, str]:
    targets = {"Must": must, "Aim": aim}
    return {name: f"{n}× {verdict(ratio >= n)}" if n else "" for name, n in targets.items()}


def _table(rows: list[dict[str, str]]) -> str:
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines = [header, ["---"] * len(header)]
    lines += [[row.get(name, "") for name in header] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    return found.stdout.strip() or "unknown"
