"""Finding a good plan: HEFT's list scheduling, and then a seeded search around it.

HEFT places a job where it ends earliest, blind to the transfer back that this may force later. On two devices with
dear transfers that alone often loses to one device, so the search judges whole plans.
"""

from math import inf, log
from random import Random

from nnc.scheduling.timeline import Plan, Problem

MARGIN = 0.98  # A smaller gain is within the error of a profile, and not worth two devices.
_TRIALS_PER_JOB = 200
MOST_SIMULATED_JOBS = 4_000_000  # A few seconds.
LONGEST_MOVE = 8


def single_device(problem: Problem, gpu: bool) -> Plan:
    """Everything on one device, but for what may only run on the other."""
    return Plan(range(len(problem.jobs)), [job.gpu < inf if gpu else job.cpu == inf for job in problem.jobs])


def best_plan(problem: Problem) -> Plan:
    single = min((single_device(problem, gpu) for gpu in (False, True)), key=problem.simulate)
    order = _by_rank(problem)
    start = min(_earliest_finish(problem, order), Plan(order, single.on_gpu), key=problem.simulate)
    found = _anneal(problem, start)
    return found if problem.simulate(found) < MARGIN * problem.simulate(single) else single


def _by_rank(problem: Problem) -> list[int]:
    """The job with the longest way to the end first. A way is counted in average times, transfers included."""
    ranks = [0.0] * len(problem.jobs)
    for number, job in reversed(list(enumerate(problem.jobs))):
        times = [time for time in (job.cpu, job.gpu) if time < inf]
        ways = (problem.crossings[t] / 2 + ranks[reader] for t in job.writes for reader in problem.readers[t])
        ranks[number] = sum(times) / len(times) + max(ways, default=0)
    return sorted(range(len(ranks)), key=lambda number: -ranks[number])


def _earliest_finish(problem: Problem, order: list[int]) -> Plan:
    on_gpu, free = [False] * len(order), [0.0, 0.0]
    ready = [{False: 0.0} for _ in problem.crossings]  # When each tensor is on each device that has it.

    def arrival(tensor: int, gpu: bool) -> float:
        return ready[tensor][gpu] if gpu in ready[tensor] else ready[tensor][not gpu] + problem.crossings[tensor]

    for number in order:
        job = problem.jobs[number]
        ends = [
            max([free[gpu], *(arrival(t, gpu) for t in job.reads)]) + (job.cpu, job.gpu)[gpu] for gpu in (False, True)
        ]
        gpu = on_gpu[number] = ends[True] < ends[False]
        free[gpu] = ends[gpu]
        for tensor in job.reads:
            ready[tensor][gpu] = arrival(tensor, gpu)
        for tensor in job.writes:
            ready[tensor] = {gpu: ends[gpu]}
    return Plan(order, on_gpu)


def _anneal(problem: Problem, plan: Plan) -> Plan:
    """Accepts a slower neighbour by a random amount, which shrinks to nothing."""
    count, random = len(problem.jobs), Random(0)
    trials = min(_TRIALS_PER_JOB * count, MOST_SIMULATED_JOBS // max(count, 1))
    best = plan
    least = time = problem.simulate(plan)
    for trial in range(trials):
        temperature = 0.1 * least / count * (1 - trial / trials) ** 2
        neighbour = _neighbour(problem, plan, random)
        if (taken := problem.simulate(neighbour)) < time - temperature * log(1 - random.random()):
            plan, time = neighbour, taken
            if time < least:
                best, least = plan, time
    return best


def _neighbour(problem: Problem, plan: Plan, random: Random) -> Plan:
    """A path of jobs goes to one device, or a stretch of the order changes sides, or a job changes its turn."""
    order, on_gpu, kind = list(plan.order), list(plan.on_gpu), random.random()
    position = random.randrange(len(order))
    number, length = order[position], random.randint(1, random.randint(1, LONGEST_MOVE))

    def move(job: int, gpu: bool) -> None:
        if (problem.jobs[job].gpu if gpu else problem.jobs[job].cpu) < inf:
            on_gpu[job] = gpu

    if kind < 0.5:
        gpu, links = not on_gpu[number], random.choice((problem.before, problem.after))
        for _ in range(length):
            move(number, gpu)
            number = random.choice(links[number] or [number])
    elif kind < 0.65:
        for job in order[position : position + 2 * length - 1]:
            move(job, not on_gpu[job])
    else:
        del order[position]
        first = max((order.index(job) + 1 for job in problem.before[number]), default=0)
        last = min((order.index(job) for job in problem.after[number]), default=len(order))
        order.insert(random.randint(first, last), number)
        if kind < 0.75:
            move(number, not on_gpu[number])
    return Plan(order, on_gpu)
