"""The failures that Limner expects. Each message is one line that a user can act on."""

from importlib.util import find_spec


class LimnerError(Exception):
    """The base class of every failure that Limner expects."""


class UsageError(LimnerError, ValueError):
    """The call itself is wrong: an unknown name, an impossible value, a mistyped recipe key."""


class MediaError(LimnerError):
    """One image or video cannot be read.

    Args:
        cause: What is wrong with it, and what to do.
        path: The file, or None if the source was not a path.
    """

    def __init__(self, cause: str, path: str | None = None) -> None:
        super().__init__(cause, path)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" if self.path else self.cause

    def to_record(self) -> dict[str, str | None]:
        """Return the failure as one line of JSONL output."""
        return {"path": self.path, "error": self.cause}


class UnsuitedOptionsError(MediaError, UsageError):
    """The model for this file's kind cannot follow the options, though the model for the other kind can."""


class DataError(LimnerError):
    """Annotations or results cannot be read, or do not fit together."""


class ModelError(LimnerError):
    """A model folder or a backbone cannot be found or loaded."""


class TrainingError(LimnerError):
    """A training run cannot start or go on."""


class JobError(LimnerError):
    """A captioning job cannot go on. What it has finished is kept."""


def install_hint(extra: str) -> str:
    """Return the command that adds an extra to whichever of the two distributions is installed."""
    from importlib import metadata  # It takes 20 ms to import, and only a failure needs it.

    is_slim = any(metadata.distributions(name="limner-slim"))
    return f'pip install "{"limner-slim" if is_slim else "limner"}[{extra}]"'


def require_pytorch(task: str) -> None:
    """Raise ModelError if `task` cannot be done because this install lacks PyTorch or transformers."""
    if not all(map(find_spec, ("torch", "transformers", "accelerate"))):
        raise ModelError(f"{task} needs PyTorch: {install_hint('torch')}")


def first_line(error: BaseException) -> str:
    """Return the gist of another library's exception, for use inside a one-line message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]
