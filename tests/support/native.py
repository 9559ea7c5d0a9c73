"""Running compilers and the programs that they make."""

import subprocess

WARNINGS = ("-Wall", "-Wextra", "-Werror")


def run(*command, status=0, **options):
    """The output of a command that must exit with `status`."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=300,
        **options,
    )
    assert done.returncode == status, done.stdout
    return done.stdout
