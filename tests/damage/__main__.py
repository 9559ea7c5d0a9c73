"""Hands nnc damaged files of every kind. Each must be refused with a message, or get as far as C++."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.damage.subjects import SELF_CONTAINED, SUBJECTS
from tests.damage.trials import SOUND_ENDINGS, damage, run_trials
from tests.support.environment import TEST_DATA


def main():
    available = SUBJECTS if (TEST_DATA / "corpus").is_dir() else SELF_CONTAINED
    parser = argparse.ArgumentParser(prog="python -m tests.damage", description=__doc__)
    parser.add_argument("subjects", nargs="*", metavar="KIND", help=f"of {', '.join(available)}; by default all")
    parser.add_argument("--count", type=int, default=150, help="files of each kind")
    parser.add_argument("--seed", type=int, default=0, help="that of the first file")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write each failing file there")
    options = parser.parse_args()
    if unknown := set(options.subjects) - set(available):
        parser.error(f"there is no kind {min(unknown)}")

    subjects, seeds = options.subjects or list(available), range(options.seed, options.seed + options.count)
    outcomes = []
    for outcome in run_trials((subject, seed) for subject in subjects for seed in seeds):
        outcomes.append(outcome)
        if outcome.ending not in SOUND_ENDINGS:
            print(f"{outcome.subject} --seed {outcome.seed}: {outcome.ending}\n{outcome.detail}", flush=True)
            if options.keep:
                (folder := options.keep / f"{outcome.subject}-{outcome.seed}").mkdir(parents=True, exist_ok=True)
                damage(outcome.subject, outcome.seed, folder)
    for subject in (*subjects, "all"):
        own = [outcome for outcome in outcomes if subject in (outcome.subject, "all")]
        counts = ", ".join(f"{count} {ending}" for ending, count in sorted(Counter(x.ending for x in own).items()))
        print(f"{subject:16} {counts}; the slowest took {max(x.seconds for x in own):.1f} s")
    return any(outcome.ending not in SOUND_ENDINGS for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
