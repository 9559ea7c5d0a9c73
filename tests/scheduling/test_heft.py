"""The compiler's scheduler and the runtime's against brute force, and on a model of the Odroid XU4."""

import ctypes
from itertools import permutations, product
from math import inf
from pathlib import Path
from random import Random

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.build.runtime_target import target_files
from nnc.resources import CPP_RUNTIME
from nnc.scheduling import DeviceProfile, Offload, OperatorTime, TransferCost, fingerprint, heft, offload
from nnc.scheduling.heft import single_device
from nnc.scheduling.timeline import Job, Plan, Problem
from nnc.targets import find_target
from tests.support.caffe_models import seeded_caffemodel
from tests.support.environment import shared, tool
from tests.support.native import WARNINGS, run


@pytest.fixture(scope="module", params=["compiler", "runtime"])
def best_plan(request, tmp_path_factory):
    if request.param == "compiler":
        return heft.best_plan
    library, source = tmp_path_factory.mktemp("heft") / "heft.so", Path(__file__).with_name("heft_driver.cpp")
    library.with_name("target.h").write_text(target_files(find_target("scalar"))["target.h"])
    includes = f"-I{CPP_RUNTIME / 'device_runtime'}", f"-I{library.parent}"
    flags = "-std=c++17", "-ffp-contract=off", *WARNINGS, "-shared", "-fPIC", *includes
    run(tool("g++", "g++"), *flags, source, "-o", library)
    schedule = ctypes.CDLL(str(library)).schedule
    schedule.restype = ctypes.c_double

    def of_runtime(problem):
        jobs, crossings = problem.jobs, np.float64(problem.crossings)
        times = np.float64([job[:2] for job in jobs])
        lists = np.intc([tensor for job in jobs for tensor in (*job.reads, -1, *job.writes, -1)])
        order, on_gpu = np.zeros(len(jobs), np.intc), np.zeros(len(jobs), bool)
        time = schedule(
            len(jobs), times.ctypes, lists.ctypes, len(crossings), crossings.ctypes, order.ctypes, on_gpu.ctypes
        )
        plan = Plan(order.tolist(), on_gpu.tolist())
        assert time == problem.simulate(plan)
        return plan

    return of_runtime


def test_a_timeline_worked_out_on_paper():
    """x -> a on the CPU and b on the GPU -> c on the CPU; d on the GPU reads x again, which is there already."""
    jobs = [Job(5, 9, (0,), (1,)), Job(9, 4, (0,), (2,)), Job(1, 9, (1, 2), (3,)), Job(9, 3, (0,), (4,))]
    problem = Problem([*jobs, Job(0, inf, (3, 4), ())], crossings=[1, 100, 2, 100, 0.5])
    steps = []
    assert problem.simulate(Plan(range(5), [False, True, False, True, False]), steps) == 10.5
    assert steps == [
        ("cpu", 0, 0, 5),
        ("upload", 0, 0, 1),
        ("gpu", 1, 1, 4),
        ("download", 2, 5, 2),
        ("cpu", 2, 7, 1),
        ("gpu", 3, 7, 3),
        ("download", 4, 10, 0.5),
        ("cpu", 4, 10.5, 0),
    ]


def random_problem(seed, count):
    """Job k writes tensor k + 1. The last one hands over whatever nothing else reads."""
    random, jobs = Random(seed), []
    for k in range(count):
        cpu, reads = random.uniform(1, 10), random.sample(range(k + 1), min(k + 1, random.randint(1, 2)))
        jobs.append(Job(cpu, inf if random.random() < 0.1 else cpu * 3 ** random.uniform(-1, 1), (*reads,), (k + 1,)))
    unread = set(range(1, count + 1)).difference(*(job.reads for job in jobs))
    dearest = random.choice((0.5, 3, 10))
    return Problem([*jobs, Job(0, inf, (*unread,), ())], [random.uniform(0, dearest) for _ in range(count + 1)])


def is_in_order(problem, order):
    return all(order.index(earlier) < k for k, job in enumerate(order) for earlier in problem.before[job])


def optimum(problem):
    last = len(problem.jobs) - 1
    orders = [order for first in permutations(range(last)) if is_in_order(problem, order := (*first, last))]
    sides = product(*([False, True][: 1 + (job.gpu < inf)] for job in problem.jobs))
    return min(problem.simulate(Plan(order, on_gpu)) for on_gpu in sides for order in orders)


@pytest.mark.parametrize(("graphs", "jobs"), [(30, 6), pytest.param(100, 7, marks=pytest.mark.slow)])
def test_random_graphs_are_near_the_optimum_and_never_worse_than_one_device(graphs, jobs, best_plan):
    ratios, gains = [], []
    for seed in range(graphs):
        problem = random_problem(seed, jobs)
        plan = best_plan(problem)
        assert sorted(plan.order) == list(range(jobs + 1)) and is_in_order(problem, list(plan.order))
        time = problem.simulate(plan)
        ratios.append(time / optimum(problem))
        gains.append(min(problem.simulate(single_device(problem, gpu)) for gpu in (False, True)) / time)
    print(f"over the optimum: {np.mean(ratios):.4f} on average, {max(ratios):.4f} at worst")
    assert np.mean(ratios) <= 1.05 and min(ratios) >= 1 - 1e-9
    assert min(gains) >= 1


@pytest.mark.parametrize(("gpu_time", "on_gpu"), [(0.5, True), (1.5, False)])
def test_a_chain_stays_on_its_faster_device(gpu_time, on_gpu, best_plan):
    chain = [Job(1, gpu_time + 0.6 * (k == 4) * (1 if on_gpu else -1), (k,), (k + 1,)) for k in range(9)]
    problem = Problem([*chain, Job(0, inf, (9,), ())], [0.2] * 10)
    assert list(best_plan(problem).on_gpu) == [on_gpu] * 9 + [False]


def test_pinned_and_free_jobs_in_a_larger_graph(best_plan):
    problem = random_problem(0, 30)
    jobs = [job._replace(cpu=0, gpu=0) if k % 7 == 3 else job for k, job in enumerate(problem.jobs[:-1])]
    jobs[5], jobs[20] = jobs[5]._replace(cpu=inf, gpu=50), jobs[20]._replace(cpu=50, gpu=inf)
    problem = Problem([*jobs, problem.jobs[-1]], problem.crossings)
    plan = best_plan(problem)
    assert is_in_order(problem, list(plan.order)) and plan.on_gpu[5] and not plan.on_gpu[20]
    assert problem.simulate(plan) < min(problem.simulate(single_device(problem, gpu)) for gpu in (False, True))


@pytest.mark.slow
def test_inception_v3_on_a_model_of_the_xu4(tmp_path, best_plan, monkeypatch):
    """Each device takes 533 ms, shared out by FLOPs, and transfers move 400 bytes in a microsecond."""
    prototxt, pipeline = shared("topologies/inception_v3.prototxt"), Pipeline.of(target="odroid-xu4")
    graph = pipeline.prepare(nnc.load(prototxt, weights=seeded_caffemodel(prototxt, tmp_path / "net.caffemodel")))
    per_flop = 0.533 / sum(node.flops for node in graph.nodes)
    times = tuple(OperatorTime(n.name, n.op.kind, n.flops * per_flop, n.flops * per_flop) for n in graph.nodes)
    profile = DeviceProfile(fingerprint(graph), "odroid-xu4", "float32", 4, None, TransferCost(0, 400e6), times)
    monkeypatch.setattr(offload, "best_plan", best_plan)
    predicted = Offload("hetero", profile=profile).schedule(graph, pipeline.target).prediction
    print(f"{predicted.seconds * 1e3:.0f} ms, {0.533 / predicted.seconds:.3f} times faster")
    assert predicted.cpu_seconds == pytest.approx(0.533) and predicted.opencl_seconds > 0.533
    assert 1.3 * predicted.seconds <= 0.533
