"""Puts the repository's own src/limner and licence into limner-slim's wheel and source archive."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source archive holds its own copy of both. In a clone they are one folder up.
        root = Path(self.root) if (Path(self.root) / "src").is_dir() else Path(self.root).parent
        package, licence = str(root / "src" / "limner"), str(root / "LICENSE")
        if self.target_name == "wheel":
            build_data["force_include"][package] = "limner"
            build_data["extra_metadata"][licence] = "LICENSE"
        else:
            build_data["force_include"] |= {package: "src/limner", licence: "LICENSE"}
