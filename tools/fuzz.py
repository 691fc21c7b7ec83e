"""Run a coverage-guided fuzzer (atheris) on the parsers that Byre has of its own.

A fault is any error but the parser's own clean one, an input that takes over 20 s, an allocation over 256 MB,
or a viper kernel that writes past its array or stores a value that does not fit. Kernels run as Python here,
so a negative index goes unseen. The emulators' C is not fuzzed, and no target opens a connection.

The shortest input for each fault is saved in tests/findings/TARGET, which the tests replay, and the exit
status is then 1. libFuzzer saves a hang as tests/findings/TARGET-timeout-*; move it into the target's folder.
To add a target, write a function in tools/fuzzing/ that returns its parser and a few valid inputs.
"""

import argparse
import contextlib
import hashlib
import io
import logging
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
FINDINGS = ROOT / "tests" / "findings"
_LIMITS = ["-timeout=20", "-rss_limit_mb=1536", "-malloc_limit_mb=256", "-max_len=4096", "-verbosity=0"]
# Words that mutation would take long to spell.
_WORDS = ["1e308", "-1e308", "1e-320", "nan", "inf", "9" * 20, "0000", "null", "true", "[]", "{}", "\u0663"]
_PACKAGES = ["byre", "byre_node", "byre_emulation"]


class Corruption(BaseException):
    """On a board this would have damaged memory, so no handler may take it for a malformed message."""


def _bounded(kernel: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(kernel)
    def checked(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except (IndexError, OverflowError, ValueError, ZeroDivisionError) as error:
            raise Corruption(f"{kernel.__name__}: {error!r}") from error

    return checked


@contextlib.contextmanager
def instrumented() -> Iterator[None]:
    import atheris

    with atheris.instrument_imports(include=_PACKAGES), contextlib.redirect_stderr(io.StringIO()):
        yield


def load_targets() -> dict[str, Any]:
    from byre_node import compat

    micropython: Any = compat.micropython
    micropython.viper = staticmethod(_bounded)  # before any kernel is imported
    sys.path.insert(0, str(ROOT / "tests"))
    from fuzzing import TARGETS, files, frames, wires  # noqa: F401

    return TARGETS


def fault_of(target: Any, data: bytes) -> BaseException | None:
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(*target.clean):
            target.parse(data)
    except (Exception, Corruption) as error:
        return error
    return None


def replay(names: list[str], targets: dict[str, Any], scratch: Path) -> int:
    faults = 0
    for name in names:
        target = targets[name](Path(tempfile.mkdtemp(dir=scratch)))
        inputs = {f"seed {number}": seed for number, seed in enumerate(target.seeds[:3])}
        inputs |= {path.name: path.read_bytes() for path in sorted((FINDINGS / name).glob("*"))}
        for place, data in inputs.items():
            if fault := fault_of(target, data):
                faults += 1
                print(f"{name}, {place}:", "".join(traceback.format_exception(fault, limit=-4)))
        print(f"{name}: replayed {len(inputs)} inputs")
    return min(faults, 1)


def fuzz(name: str, target: Any, seconds: int, scratch: Path) -> None:
    """Goes on after a fault, and saves the shortest input for each place that fails."""
    import atheris

    corpus, found, runs = Path(tempfile.mkdtemp(dir=scratch)), dict[str, bytes](), 0
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in _WORDS)
    (words := scratch / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    FINDINGS.mkdir(exist_ok=True)
    began = time.process_time()

    def attempt(data: bytes) -> None:
        nonlocal runs
        runs += 1
        if fault := fault_of(target, data):
            stack = traceback.extract_tb(fault.__traceback__)
            ours = [each for each in stack if each.filename.startswith(str(ROOT))][-1]
            place = f"{Path(ours.filename).stem}-{ours.name}-{type(fault).__name__}".replace("<", "").replace(
                ">", ""
            )
            if place not in found:
                print(f"{name}, {place}:", "".join(traceback.format_exception(fault, limit=-3)), flush=True)
            found[place] = min(found.get(place, data), data, key=len)
        if time.process_time() - began > seconds:
            for place, shortest in found.items():
                (FINDINGS / name).mkdir(exist_ok=True)
                (FINDINGS / name / f"{place}-{hashlib.sha1(shortest).hexdigest()[:6]}").write_bytes(shortest)
            print(
                f"{name}: {runs:,} inputs in {seconds} s of processor time, {len(found)} faults", flush=True
            )
            os._exit(bool(found))  # libFuzzer never returns

    atheris.Setup(
        [sys.argv[0], str(corpus), f"-dict={words}", f"-artifact_prefix={FINDINGS}/{name}-", *_LIMITS],
        attempt,
    )
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="TARGET", help="a target, or `all`")
    parser.add_argument("--seconds", type=int, default=30, help="of processor time, for each target")
    parser.add_argument("--replay", action="store_true", help="only run the saved findings again")
    arguments = parser.parse_args()
    logging.disable()
    warnings.simplefilter("ignore")
    with contextlib.nullcontext() if arguments.replay else instrumented():
        targets = load_targets()
    names = list(targets) if arguments.names == ["all"] else arguments.names
    if unknown := set(names) - set(targets):
        parser.error(f"no target {unknown.pop()!r}; use all, {', '.join(targets)}")
    with tempfile.TemporaryDirectory(prefix="byre-fuzz-") as scratch:
        if arguments.replay:
            return replay(names, targets, Path(scratch))
        failed = False
        for name in names:  # each in a process of its own, as libFuzzer runs once
            if not (child := os.fork()):
                try:
                    with instrumented():  # plug-ins and strategies are imported as they are needed
                        target = targets[name](Path(tempfile.mkdtemp(dir=scratch)))
                    fuzz(name, target, arguments.seconds, Path(scratch))
                except BaseException:
                    traceback.print_exc()
                os._exit(1)
            failed |= os.waitpid(child, 0)[1] != 0
        return int(failed)


if __name__ == "__main__":
    sys.exit(main())
