"""Results as Markdown."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import nnc
from benchmarks.results import Results, engines_of, setting

_LEGENDS = {
    "speed": "Times are medians, each with its share of the cores' peak. The ratio is the fastest peer's time over "
    "nnc's within a round: its median and quartiles, which need not follow from the median times.",
    "footprint": "nnc's figures are its whole process's. The peers' leave out Python, and their time its imports.",
}


def markdown(results: Results) -> str:
    rows = _speed_rows(results) if results["mode"] == "speed" else _footprint_rows(results)
    notes = [f"- {entry['model']}: {why}" for entry in results["entries"] for why in entry["left_out"].values()]
    notes += [f"- {model} was skipped: {why}" for model, why in results["skipped"].items()]
    notes += [f"- {model} FAILED: {' '.join(why.split())}" for model, why in results["failures"].items()]
    parts = [table(list(rows)), f"{_LEGENDS[results['mode']]}\n{setting(results)}."] if results["entries"] else []
    return "\n\n".join(filter(None, [*parts, "\n".join(dict.fromkeys(notes))]))


def _speed_rows(results: Results) -> Iterator[list[str]]:
    names = engines_of(results)
    yield ["Model", "Source", "Threads", *(f"{name} (ms)" for name in names), "Ratio", "nnc's error"]
    for entry in results["entries"]:
        times = [_time_and_share(entry, name) for name in names]
        ratio = "{:.2f} ({:.2f}-{:.2f})".format(entry["ratio"], *entry["ratio_quartiles"])
        error = f"{entry['engines']['nnc']['error']:.1e}"
        yield [entry["model"], entry["source"], str(entry["threads"]), *times, ratio, error]


def _time_and_share(entry: dict[str, Any], engine: str) -> str:
    if engine not in entry["engines"]:
        return "-"
    seconds = entry["engines"][engine]["seconds"]
    return f"{digits(seconds * 1e3)} ({entry['flops'] / seconds / (entry['threads'] * entry['peak_gflops'] * 1e9):.0%})"


def _footprint_rows(results: Results) -> Iterator[list[str]]:
    sizes = {"Peak memory": "peak_bytes", "Code": "code_bytes", "Weights": "weights_bytes", "Arena": "arena_bytes"}
    yield ["Model", "Engine", "Threads", "First result (ms)", *(f"{title} (MB)" for title in sizes), "Error"]
    for entry in results["entries"]:
        for name, engine in entry["engines"].items():
            figures = [_number(engine["first_result_seconds"], 1e-3)]
            figures += [_number(engine.get(key), 1e6) for key in sizes.values()]
            yield [entry["model"], name, str(entry["threads"]), *figures, f"{engine['error']:.1e}"]


def digits(value: float) -> str:
    """At least three significant ones, and no exponent for a large value."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _number(value: float | None, unit: float) -> str:
    return "-" if value is None else digits(value / unit)


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first two columns hold names, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width if k < 2 else "-" * (width - 1) + ":" for k, width in enumerate(widths)]
    lines = (
        [cell.ljust(widths[k]) if k < 2 else cell.rjust(widths[k]) for k, cell in enumerate(row)]
        for row in (rows[0], rule, *rows[1:])
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def print_races(heading: list[str], models: Iterable[str], rows_of: Callable[[str], Iterable[list[str]]]) -> int:
    """Returns the exit status. One model's failure does not stop the others."""
    lines, status = [heading], 0
    for name in models:
        try:
            lines += rows_of(name)
        except nnc.Error as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            status = 1
    print(f"{table(lines)}\n\nTimes are medians in ms, and ratios are paired by round.")
    return status
