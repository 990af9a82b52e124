"""Runs one derivation in a separate Maxima process, timed from command to reply, excluding startup."""

import os
import re
import select
import signal
import subprocess
import time

from benchmarks.derivations import Derivation
from benchmarks.timing import Timeout

MAX_OUTPUT_LENGTH = 100_000
_DEFINITIONS = """display2d: false$ linel: 100000$ gamma_expand: true$ oo: inf$
integrate(z^3*exp(-z^2), z, 0, inf)$ integrate(sqrt(z)*(1-z)^2, z, 0, 1)$ factor(makegamma(beta(z, y)/gamma(z+1)))$
"""


class PromptError(Exception):
    """Maxima prompted for a sign. Prompts about integer exponents are irrelevant here and are
    answered automatically.
    """


def _write_line(process: subprocess.Popen, line: str) -> None:
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()


def _execute_commands(process: subprocess.Popen, commands: str, timeout: float) -> str:
    """Return the output of `commands`, sent as one statement so that a prompt cannot consume the next as its answer."""
    _write_line(process, f'({commands.replace("$", ",")} print(sconcat("FINI", "SHED")))$')
    output, deadline = "", time.monotonic() + timeout
    while "FINISHED" not in output:
        if prompt := re.search(r"^Is .*\?", output, re.MULTILINE):
            if not prompt[0].endswith("an integer?"):
                raise PromptError
            _write_line(process, "no;")
            output = output[prompt.end() :]
            continue
        if (
            len(output) > MAX_OUTPUT_LENGTH
            or not select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
        ):
            raise Timeout
        chunk = os.read(process.stdout.fileno(), 4096)
        output += chunk.decode(errors="replace")
        if not chunk or "-- an error" in output:
            raise RuntimeError("Maxima stopped")
    return output


def derive_with_maxima(derivation: Derivation, values: dict[str, float], timeout: float) -> tuple[float, float | None]:
    """Return the elapsed seconds and the result at `values`, which is None if there is no closed form."""
    kernel, (lo, hi) = derivation.kernel, derivation.bounds
    # Besides the signs, assume what a user would answer at the first prompts: n is a count, shapes are large.
    assumptions = ", ".join([*(f"{name} > 0" for name in values), "a > 2", "b > 1", "c < 1", "n > 1", "S > 1", "w < 1"])
    if derivation.formula == "mode":
        commands = f"answer: factor(rhs(first(solve(ratsimp(diff(log({kernel}), t)), t))))$"
    else:
        commands = f"Z: I(1)$ answer: factor(makegamma({derivation.formula}))$"
    setup = f"assume({assumptions})$ I(g) := integrate(g*{kernel}, t, {lo}, {hi})$ E(g) := I(g)/Z$"
    bindings = ", ".join(f"{name} = {value}" for name, value in values.items())
    evaluation = f'if freeof(t, answer) then print("VALUE", float(subst([{bindings}], answer)))$'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["maxima", "--very-quiet"], start_new_session=True, **pipes) as process:
        try:
            _execute_commands(process, _DEFINITIONS + setup, 30)
            start = time.perf_counter()
            _execute_commands(process, commands, timeout)
            seconds = time.perf_counter() - start
            match = re.search(
                r"VALUE (-?[\d.]+(?:[eE][-+]?\d+)?)\s*$", _execute_commands(process, evaluation, timeout), re.MULTILINE
            )
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    return seconds, match and float(match[1])
