"""Decodes files in helper processes, so that one which crashes a decoder fails alone.

A helper is started once and then reused. It is sent the name of a function and its arguments as a line of
JSON, and answers each result with a line too, followed by the bytes of any pixels.

No library's pool does this job. loky's workers outlive a program that is killed, and pebble's need a
`__main__` guard in the user's script. Both take twice as long to start, and neither passes on a film's parts
as they come.
"""

import atexit
import importlib
import json
import logging
import os
import signal
import subprocess
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any

import numpy as np
from pydantic import validate_call
from pydantic_core import to_jsonable_python

from limner.errors import JobError, MediaError, UsageError
from limner.media.guards import OUT_OF_MEMORY

log = logging.getLogger(__name__)

Result = tuple[Any, np.ndarray | None]  # JSON data, and pixels in uint8
_CRASH = "it crashed the decoder; copy or download it again, or convert it"
_idle: dict[int, list["subprocess.Popen[bytes]"]] = defaultdict(list)  # by process, as a fork needs its own


def run_isolated(function: Callable[..., Iterator[Result]], path: str, *arguments: Any) -> Iterator[Result]:
    """Yield what `function(path, *arguments)` yields in a helper.

    A crash is raised as a MediaError. A bug is raised as a RuntimeError that holds the helper's traceback.
    """
    limits = {name: value for name, value in os.environ.items() if name.startswith("LIMNER_MAX_")}
    request = [function.__module__, function.__name__, [path, *arguments], os.getcwd(), limits]  # noqa: PTH109
    helper = _take_helper()
    assert helper.stdin and helper.stdout
    is_sound = False
    try:
        helper.stdin.write(json.dumps(request, default=to_jsonable_python).encode() + b"\n")
        helper.stdin.flush()
        while (answer := json.loads(helper.stdout.readline())) and "end" not in answer:
            if "warning" in answer:
                log.warning("%s", answer["warning"])
            else:
                yield answer["data"], answer["shape"] and _read_pixels(helper.stdout, answer["shape"])
        is_sound = True
    except (OSError, ValueError):
        raise MediaError(_CRASH, path) from None
    finally:
        if is_sound:
            _idle[os.getpid()].append(helper)
        else:
            _stop(helper)
    match answer["end"]:
        case "media":
            raise MediaError(answer["message"], path)
        case "usage":
            raise UsageError(answer["message"])
        case "bug":
            raise RuntimeError(f"a bug in Limner stopped the reading of {path}\n\n{answer['message']}")


def _read_pixels(stream: IO[bytes], shape: list[int]) -> np.ndarray:
    return np.frombuffer(bytearray(stream.read(int(np.prod(shape)))), np.uint8).reshape(shape)


def _take_helper() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (helper := _idle[os.getpid()].pop()).poll() is not None:
            _stop(helper)
        return helper
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    if not (helper.stdout and helper.stdout.readline()):
        _stop(helper)
        raise JobError(f"{sys.executable} did not start to decode files; is there memory to spare?")
    return helper


def _stop(helper: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), helper:
        helper.kill()


@atexit.register
def stop_helpers() -> None:
    """Stop the idle helpers. The next file starts a new one."""
    for helper in _idle.pop(os.getpid(), []):
        _stop(helper)


class _Answers(logging.Handler):
    """The helper's end of the pipe. Warnings travel through it too."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # What a library prints must not be taken for an answer.

    def emit(self, record: logging.LogRecord) -> None:
        self.send({"warning": record.getMessage()})

    def send(self, answer: dict[str, Any], pixels: np.ndarray | None = None) -> None:
        try:
            self._stream.write(
                json.dumps(answer).encode() + b"\n" + (b"" if pixels is None else pixels.tobytes())
            )
            self._stream.flush()
        except OSError:  # The job is gone.
            os._exit(0)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the job, which then stops its helpers.
    warnings.filterwarnings("ignore", module="PIL")
    answers = _Answers()
    logging.getLogger("limner").addHandler(answers)
    with_types = cache(validate_call)  # It turns JSON back into what a function's annotations name.
    answers.send({})
    for line in sys.stdin.buffer:
        module, name, arguments, folder, limits = json.loads(line)
        for variable in [each for each in os.environ if each.startswith("LIMNER_MAX_")]:
            del os.environ[variable]
        os.environ.update(limits)
        try:
            os.chdir(folder)
            for data, pixels in with_types(getattr(importlib.import_module(module), name))(*arguments):
                answers.send({"data": data, "shape": None if pixels is None else pixels.shape}, pixels)
            answers.send({"end": None})
        except MediaError as error:
            answers.send({"end": "media", "message": error.cause})
        except MemoryError:
            answers.send({"end": "media", "message": OUT_OF_MEMORY})
        except UsageError as error:
            answers.send({"end": "usage", "message": str(error)})
        except Exception:
            answers.send({"end": "bug", "message": traceback.format_exc().rstrip()})


if __name__ == "__main__":
    _serve()
