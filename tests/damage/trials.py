"""Trying damaged files in another process, each under a limit of time and one of memory."""

import logging
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from random import Random
from typing import NamedTuple

import nnc
from tests.damage.harm import damaged
from tests.damage.subjects import SUBJECTS

CPU_SECONDS, MEMORY_BYTES = 20, 4 * 2**30
_WALL_SECONDS = 300  # For what does not return to Python, or waits. A trial's preparation counts too.
SOUND_ENDINGS = ("refused", "accepted")
UNDAMAGED = -1  # This seed leaves the files whole, to show that a refusal is due to the damage.


class Outcome(NamedTuple):
    subject: str
    seed: int
    ending: str  # One of SOUND_ENDINGS, or else "crashed", "hung" or "out of memory".
    detail: str = ""
    seconds: float = 0


class _OutOfTime(BaseException):
    pass


def run_trials(trials):
    """The outcome of each (subject, seed). A process that dies or hangs is replaced."""
    pending, context = list(trials), multiprocessing.get_context("spawn")
    while pending:
        reader, writer = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory(prefix="nnc-damage-") as scratch:
            worker = context.Process(target=_work, args=(pending, writer, scratch))
            worker.start()
            writer.close()
            try:
                while pending and reader.poll(_WALL_SECONDS):
                    yield reader.recv()
                    del pending[0]
                if pending:
                    yield Outcome(*pending.pop(0), "hung")
                else:
                    worker.join()
            except EOFError:
                worker.join()
                yield Outcome(*pending.pop(0), "crashed", f"the process ended with {worker.exitcode}")
            finally:
                worker.kill()
                worker.join()


def damage(subject, seed, folder):
    """Fills the folder, damages one file in it, and returns the function that hands it to nnc."""
    random = Random(f"{subject} {seed}")
    files, use = SUBJECTS[subject](folder, random)
    for path in random.sample(list(files), min(len(files), seed != UNDAMAGED)):
        if (content := damaged(path.read_bytes(), random, files[path])) is None:
            path.unlink()
        else:
            path.write_bytes(content)
    return use


def _work(trials, results, scratch):
    os.chdir(scratch)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _out_of_time)
    for subject, seed in trials:
        with tempfile.TemporaryDirectory(dir=scratch) as tempfile.tempdir:
            use = damage(subject, seed, Path(tempfile.mkdtemp()))
            start = time.process_time()
            results.send(Outcome(subject, seed, *_ending(use), time.process_time() - start))


def _ending(use):
    unlimited = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + MEMORY_BYTES, unlimited[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        use()
        return "accepted", ""
    except nnc.Error as error:
        if re.search("MemoryError|out of memory|Unable to allocate|OOM when", error.message):
            return "out of memory", error.message
        return "refused", error.message
    except (Exception, _OutOfTime) as fault:
        ending = "hung" if isinstance(fault, _OutOfTime) else "out of memory" if isinstance(fault, MemoryError) else ""
        return ending or "crashed", "".join(traceback.format_exception(fault, limit=-8, chain=False))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, unlimited)


def _out_of_time(*_):
    raise _OutOfTime
