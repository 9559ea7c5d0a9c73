"""The scheduler's model of a run: the host, and one queue that takes the GPU's kernels and all transfers in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple


class Job(NamedTuple):
    cpu: float  # Its time there; infinite where it may not run.
    gpu: float
    reads: tuple[int, ...]  # Tensors. One that no job writes is on the host from the start.
    writes: tuple[int, ...]


class Plan(NamedTuple):
    order: Sequence[int]
    on_gpu: Sequence[bool]  # For each job.


class Step(NamedTuple):
    kind: Literal["cpu", "gpu", "upload", "download"]
    subject: int  # A job or a tensor.
    start: float
    duration: float


@dataclass(frozen=True)
class Problem:
    jobs: Sequence[Job]  # Producers first. The results are what jobs that stay on the CPU read.
    crossings: Sequence[float]  # For each tensor, the time to move it either way.

    @cached_property
    def readers(self) -> list[list[int]]:
        readers: list[list[int]] = [[] for _ in self.crossings]
        for number, job in enumerate(self.jobs):
            for tensor in job.reads:
                readers[tensor].append(number)
        return readers

    @cached_property
    def after(self) -> list[list[int]]:
        """For each job, those that read its results."""
        return [[reader for tensor in job.writes for reader in self.readers[tensor]] for job in self.jobs]

    @cached_property
    def before(self) -> list[list[int]]:
        writer = {tensor: number for number, job in enumerate(self.jobs) for tensor in job.writes}
        return [[writer[tensor] for tensor in job.reads if tensor in writer] for job in self.jobs]

    def simulate(self, plan: Plan, steps: list[Step] | None = None) -> float:
        """The time of a run, as `crossings.interleave` orders it.

        A tensor crosses at most once: up just before its first reader on the GPU, or down just after it is written.
        """
        jobs, crossings, readers, on_gpu = self.jobs, self.crossings, self.readers, plan.on_gpu
        on_host_at, on_device = [0.0] * len(crossings), [False] * len(crossings)
        host = queue = 0.0
        for number in plan.order:
            cpu, gpu, reads, writes = jobs[number]
            if not on_gpu[number]:
                for tensor in reads:
                    host = max(host, on_host_at[tensor])
                if steps is not None:
                    steps.append(Step("cpu", number, host, cpu))
                host += cpu
                for tensor in writes:
                    on_host_at[tensor] = host
                continue
            for tensor in reads:
                if not on_device[tensor]:
                    queue, on_device[tensor] = max(queue, on_host_at[tensor]), True
                    if steps is not None:
                        steps.append(Step("upload", tensor, queue, crossings[tensor]))
                    queue += crossings[tensor]
            if steps is not None:
                steps.append(Step("gpu", number, queue, gpu))
            queue += gpu
            for tensor in writes:
                on_device[tensor] = True
                for reader in readers[tensor]:
                    if not on_gpu[reader]:
                        if steps is not None:
                            steps.append(Step("download", tensor, queue, crossings[tensor]))
                        on_host_at[tensor] = queue = queue + crossings[tensor]
                        break
        return max(host, queue)
