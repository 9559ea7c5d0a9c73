from nnc.cli.text import say, say_table


def targets() -> None:
    """List the targets, and the optimisations that can be disabled."""
    from nnc.api import OPTIMISATIONS
    from nnc.targets import TARGETS, find_target, runs_on_host

    say("Targets, for --target")
    rows = [(name, "runs here" * runs_on_host(target), target.description) for name, target in TARGETS.items()]
    say_table("<<<", [("host", "runs here", f"this machine: {find_target('host').name}"), *rows])
    say("", "Optimisations, for --disable")
    say_table("<<", OPTIMISATIONS.items())
