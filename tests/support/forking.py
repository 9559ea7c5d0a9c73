"""Checks in a forked copy of the test's process."""

import multiprocessing


def in_child(check):
    """`check` must return. A child that hangs is killed."""
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()
    child.join()
    assert status == 0, "the child hangs" if status is None else f"the child ended with status {status}"
