"""Turns a decoder's failure into a MediaError, and lets a bug in Limner stay a bug.

Put a guard around the call of the decoder alone. `limner.media.reader` adds the file's name to the error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from limner.errors import LimnerError, MediaError, first_line
from limner.media import png

OUT_OF_MEMORY = "too large for this machine's memory"
_PILLOW_PACKAGES = ("PIL", "pillow_heif", "pillow_jxl")


@contextmanager
def decoder_errors(*types: type[Exception]) -> Iterator[None]:
    """Guard a call of a library that has its own types of error for a damaged file."""
    try:
        yield
    except types as error:
        raise MediaError(cause_of(error)) from error


@contextmanager
def pillow_errors() -> Iterator[None]:
    """Guard a call that makes Pillow read the file, such as `open`, `load`, `seek` or `getexif`.

    On a damaged file its plugins raise nearly every type there is, so an error is judged by where it comes
    from. One that never was inside Pillow, as that of an unknown keyword, is a bug and passes through.
    """
    try:
        yield
    except (LimnerError, MemoryError):
        raise
    except Exception as error:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
        if not any(module.partition(".")[0] in _PILLOW_PACKAGES for module in modules):
            raise
        if "MAX_TEXT_" in str(error):  # Pillow's own check catches a PNG inside an icon.
            raise png.too_much_text() from error
        raise MediaError(cause_of(error)) from error


def cause_of(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":
        return f"cannot be read: {first_line(error).lower()}"
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    return f"the file is damaged or cut short ({first_line(error)}); copy or download it again"
