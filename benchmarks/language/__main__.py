"""The command line of `python -m benchmarks.language`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import nnc
from benchmarks.language.exports import Exports
from benchmarks.language.parts import PARTS, Bench
from benchmarks.nets import DEFAULT_FOLDER


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).absolute()


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.language", description="Measures SmolLM2-135M and Whisper-tiny's encoder."
    )
    option = parser.add_argument
    option("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}")
    option("--threads", type=_counts, default=[1, 2], metavar="N,M", help="default: 1,2")
    option("--rounds", type=_count, default=Bench.rounds, metavar="N", help="default: %(default)s")
    option("--cache", type=_path, default=str(DEFAULT_FOLDER), metavar="DIR", help="where the models are kept")
    option("--artifacts", type=_path, metavar="DIR", help="where the libraries go; default: libraries/ in the cache")
    option("--reuse", action="store_true", help="take the libraries that an earlier run compiled")
    option("--llama-cpp", type=_path, metavar="DIR", help="llama.cpp's sources, for its converter; needed once")
    arguments = parser.parse_args(argv)
    for unknown in set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown!r}; choose from {', '.join(PARTS)}")

    exports, artifacts = Exports(arguments.cache, arguments.llama_cpp), arguments.artifacts
    bench = Bench(
        exports, artifacts or exports.cache / "libraries", arguments.threads, arguments.rounds, arguments.reuse
    )
    status = 0
    for part in arguments.parts or PARTS:
        rows = PARTS[part](bench)
        heading = next(rows)
        print(f"| {' | '.join(heading)} |\n|---{'|--:' * (len(heading) - 1)}|", flush=True)
        try:
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
        except nnc.Error as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
        print()
    return status


if __name__ == "__main__":
    sys.exit(main())
