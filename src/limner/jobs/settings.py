"""The settings that decide what a job writes, and that it must repeat in order to resume."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from limner.captioner import Captioner
from limner.errors import UsageError
from limner.jobs.formats import SUBTITLES
from limner.jobs.inputs import relative_path
from limner.jobs.plan import Plan
from limner.options import CaptionOptions, as_options
from limner.store.model_folder import BUILT_IN

_WORKING_FOLDER = "working folder, from the output's"


@dataclass(frozen=True)
class Settings:
    plan: Plan
    captioner: Captioner

    @cached_property
    def values(self) -> dict[str, Any]:
        """The settings as JSON data. Defaults are left out, so that new options change nothing."""
        job, lengths = self.plan.job, self.plan.lengths
        options = TypeAdapter(CaptionOptions).dump_python(job.options, mode="json", exclude_defaults=True)
        vocabulary = json.dumps(job.options.vocabulary).encode()
        others = {
            "vocabulary": job.options.vocabulary and f"digest {hashlib.sha256(vocabulary).hexdigest()[:12]}",
            "model": self._model(),
            "format": self.plan.format,
            "segments": lengths and [lengths.shortest, lengths.longest],
            "frame_spacing": lengths and lengths.frame_spacing,
            "keywords_only": job.keywords_only,
            "full_names": job.full_names,
            "embed": job.embed,
            "prepend": job.prepend,
            "append": job.append,
            "min_confidence": job.min_confidence,
            "min_support": job.min_support,
        }
        return options | {name: value for name, value in others.items() if value} | self._paths()

    def refusal(self, stored: dict[str, Any], output: Path) -> UsageError | None:
        """Return the error, if a job that was begun with the `stored` settings cannot go on with these."""
        if stored.get("gender") and not self._takes_gender():  # It had no effect, and cannot be repeated.
            stored = {name: value for name, value in stored.items() if name != "gender"}
        if (begun_in := stored.get(_WORKING_FOLDER)) not in (None, self.values.get(_WORKING_FOLDER)):
            return UsageError(
                f"{output}: its paths start from another working folder, "
                f"{(output.resolve().parent / begun_in).resolve()}. "
                "Run the command there, choose another --output, or pass --overwrite"
            )
        changes = "; ".join(
            f"{name} = {_shown(stored, name)}, not {_shown(self.values, name)}"
            for name in stored | self.values
            if stored.get(name) != self.values.get(name)
        )
        remedy = "Repeat those settings, choose another --output, or pass --overwrite"
        return UsageError(f"{output}: it was begun with {changes}. {remedy}") if changes else None

    def _model(self) -> str:
        """A built-in model goes by its name, so that a job outlasts an upgrade. Others go by their files."""
        job = self.plan.job
        if job.model is None or job.model in BUILT_IN.values():
            return f"{job.model or '+'.join(BUILT_IN.values())} (built-in, {job.quality} quality)"
        return self.captioner.models.fingerprint()

    def _paths(self) -> dict[str, str]:
        """Return what an output's file names depend on. Moving the whole tree does not change it."""
        plan, settings = self.plan, {}
        if plan.output and not all(Path(path).is_absolute() for path in plan.paths):
            settings[_WORKING_FOLDER] = relative_path(str(Path.cwd()), str(plan.output.resolve().parent))
        if plan.output and plan.single_file and plan.format in ("text", *SUBTITLES):  # These omit its name.
            settings["input"] = os.path.normpath(plan.single_file)
        return settings

    def _takes_gender(self) -> bool:
        try:
            self.captioner.models.check(as_options(self.plan.job.options, gender=True))
        except UsageError:
            return False
        return True


def _shown(settings: dict[str, Any], name: str) -> str:
    return json.dumps(settings[name], ensure_ascii=False) if name in settings else "the default"
