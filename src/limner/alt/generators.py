"""Tells from a site's config which generator builds it, and where that looks for pictures.

A config is only parsed. What is code in it, as in Sphinx's or Docusaurus', is read as far as it is constant.
"""

import ast
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from limner.alt.shortcodes import Shortcodes
from limner.errors import MediaError
from limner.media.reader import open_regular_file


@dataclass(frozen=True, eq=False)
class Site:
    """What a generator's config says.

    Attributes:
        sources: The folder of the documents.
        statics: The folders that "/" stands for, likeliest first.
        dialect: Of its Markdown: commonmark, hugo, mkdocs, kramdown, myst, quarto, pandoc or mdx.
        addresses: Those at which it is published. Some are only a path.
        outputs: The folders that the generator writes.
        aliases: The starts of addresses that stand for other folders.
        has_folder_addresses: Whether guide.md is published as guide/.
        rst_suffixes: The endings, besides .rst, of its reStructuredText.
    """

    sources: Path
    statics: Sequence[Path] = ()
    dialect: str = "commonmark"
    addresses: Sequence[str] = ()
    repository: str = ""
    language: str = ""
    outputs: Sequence[Path] = ()
    templates: Sequence[Path] = ()
    aliases: Sequence[tuple[str, Path]] = ()
    has_folder_addresses: bool = False
    rst_suffixes: Sequence[str] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    is_generated: bool = True

    @cached_property
    def surroundings(self) -> "Site":
        """The site as it is for a file outside `sources`, such as a template or a README."""
        return replace(
            self, dialect="commonmark", language="", has_folder_addresses=False, is_generated=False
        )

    @cached_property
    def shortcodes(self) -> Shortcodes:
        return Shortcodes(self.templates)


class Sites:
    """Finds the site that a folder belongs to, by the nearest config up to the top of its repository."""

    def __init__(self) -> None:
        self._found: dict[Path, Site | None] = {}

    def of(self, folder: Path) -> Site | None:
        if folder not in self._found:
            is_top = folder == folder.parent or os.path.lexists(folder / ".git")
            self._found[folder] = _site_in(folder) or (None if is_top else self.of(folder.parent))
        return self._found[folder]


class _Config:
    """A folder and the settings in one of its files, which may have any shape."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.text = folder, _text_of(folder / name)
        self.values = parse_settings(self.text, Path(name).suffix)

    def texts(self, *keys: str) -> list[str]:
        """Return the values of dotted keys, in any letter case."""
        found: list[Any] = []
        for key in keys:
            values: list[Any] = [self.values]
            for name in key.lower().split("."):
                tables = [each for each in values if isinstance(each, dict)]
                values = [value for each in tables for own, value in each.items() if str(own).lower() == name]
                values = [item for each in values for item in (each if isinstance(each, list) else [each])]
            found += values
        return [each for each in found if isinstance(each, str) and "\0" not in each]

    def first(self, *keys: str) -> str:
        return next(iter(self.texts(*keys)), "")

    def folders(self, *keys: str, default: str = "") -> list[Path]:
        names = self.texts(*keys) or default.split()
        return [Path(os.path.normpath(self.folder / each)) for each in names]


def parse_settings(text: str, suffix: str) -> dict[str, Any]:
    """Return what can be made out. The generator itself will report a config that is wrong."""
    values: Any = None
    with suppress(ValueError, SyntaxError, RecursionError, yaml.YAMLError):
        if suffix == ".toml":
            values = tomllib.loads(text)
        elif suffix == ".py":
            values = _python_constants(text)
        elif suffix in (".yml", ".yaml", ".json"):
            values = yaml.load(text, yaml.BaseLoader)  # It makes only text, whatever the tags say.
        else:
            values = _script_constants(text)
    return values if isinstance(values, dict) else {}


def _python_constants(text: str) -> dict[str, Any]:
    values = {}
    with warnings.catch_warnings(action="ignore"):
        statements = ast.parse(text).body
    for each in statements:
        if isinstance(each, ast.Assign) and isinstance(name := each.targets[0], ast.Name):
            with suppress(ValueError, TypeError):
                values[name.id] = ast.literal_eval(each.value)
    return values


def _script_constants(text: str) -> dict[str, Any]:
    pairs = re.findall(r"""\b(\w+): *(\[[^\[\]]*\]|'[^'\n]*'|"[^"\n]*")""", text)
    return {name: re.findall(r"""['"]([^'"]*)['"]""", value) for name, value in reversed(pairs)}


def _text_of(path: Path) -> str:
    try:
        with open_regular_file(path) as file:
            return file.read(2**20).decode("utf-8-sig", "replace")
    except MediaError:
        return ""


def _mkdocs(config: _Config) -> Site:
    docs = config.folders("docs_dir", "project.docs_dir", default="docs")[0]
    is_flat = config.first("use_directory_urls").lower() in ("false", "no", "off")
    return Site(
        docs,
        [docs, *config.folders("theme.custom_dir")],
        "mkdocs",
        config.texts("site_url", "project.site_url"),
        config.first("repo_url"),
        config.first("theme.language", "theme.locale"),
        config.folders("site_dir", default="site"),
        has_folder_addresses=not is_flat,
    )


def _jekyll(config: _Config) -> Site:
    if os.path.lexists(config.folder / "_toc.yml"):  # Jupyter Book's config has the same name.
        return _myst(config)
    is_hexo = bool(config.first("source_dir"))
    source = config.folders("source", "source_dir", default=".")[0]
    url = config.first("url") or "".join(f"//{each}" for each in _text_of(source / "CNAME").split()[:1])
    base = config.first("baseurl", "root")
    return Site(
        source,
        [source],
        "commonmark" if is_hexo else "kramdown",
        [url.rstrip("/") + base, base],
        config.first("repository"),
        config.first("lang", "locale", "language"),
        config.folders("destination", "public_dir", default="_site"),
        [source / (config.first("includes_dir") or "_includes")],
        has_folder_addresses=is_hexo or config.first("permalink").endswith(("/", "pretty")),
        variables={"site": config.values},
    )


def _hugo(config: _Config) -> Site | None:
    """Zola has the same layout."""
    content = config.folders("contentDir", default="content")[0]
    if not (config.first("baseURL", "base_url") or os.path.isdir(content)):  # noqa: PTH112
        return None
    themes = config.texts("theme", "module.imports.path")
    tops = [
        config.folder,
        *(config.folder / within / each for each in themes for within in ("themes", "_vendor")),
    ]
    mounts = zip(config.texts("module.mounts.target"), config.folders("module.mounts.source"), strict=False)
    shortcodes = ("layouts/shortcodes", "layouts/_shortcodes", "templates/shortcodes")
    return Site(
        content,
        [
            *config.folders("staticDir", default="static"),
            content,
            *config.folders("assetDir", default="assets"),
        ]
        + [each / "static" for each in tops[1:]],
        dialect="hugo",
        addresses=config.texts("baseURL", "base_url"),
        language=config.first("defaultContentLanguage", "default_language", "languageCode"),
        outputs=[*config.folders("publishDir", "output_dir", default="public"), config.folder / "resources"],
        templates=[each / name for each in tops for name in shortcodes],
        aliases=[("@/", content)]
        + [(f"{target.partition('/')[2]}/".lstrip("/"), source) for target, source in mounts],
        has_folder_addresses=True,
    )


def _sphinx(config: _Config) -> Site | None:
    if not re.search(r"^\s*(?:extensions|project|html_\w+|master_doc|root_doc)\b", config.text, re.MULTILINE):
        return None
    suffixes = config.values.get("source_suffix")
    return Site(
        config.folder,
        [config.folder, *config.folders("html_extra_path")],
        "myst",
        config.texts("html_baseurl"),
        language=config.first("language"),
        outputs=[config.folder / "_build"],
        aliases=[("_static/", each) for each in config.folders("html_static_path")],
        rst_suffixes=[".txt"] if isinstance(suffixes, str | list | dict) and ".txt" in suffixes else [],
    )


def _myst(config: _Config) -> Site:
    language = config.first("sphinx.config.language")
    return Site(config.folder, [config.folder], "myst", language=language, outputs=[config.folder / "_build"])


def _quarto(config: _Config) -> Site:
    return Site(
        config.folder,
        [config.folder],
        "quarto",
        config.texts("website.site-url", "book.site-url"),
        config.first("website.repo-url", "book.repo-url"),
        config.first("lang"),
        [*config.folders("project.output-dir", default="_site _book"), config.folder / "_freeze"],
    )


def _mdbook(config: _Config) -> Site:
    source = config.folders("book.src", default="src")[0]
    outputs = config.folders("build.build-dir", default="book")
    return Site(source, [source], language=config.first("book.language"), outputs=outputs)


def _pelican(config: _Config) -> Site:
    source = config.folders("PATH", default=".")[0]
    return Site(
        source,
        [source],
        "mkdocs",
        config.texts("SITEURL"),
        language=config.first("DEFAULT_LANG"),
        outputs=config.folders("OUTPUT_PATH", default="output"),
    )


def _javascript(statics: str, outputs: str, dialect: str = "commonmark") -> Callable[[_Config], Site]:
    def read(config: _Config) -> Site:
        base = config.first("baseUrl", "base", "basePath", "pathPrefix")
        return Site(
            config.folder,
            config.folders("staticDirectories", "publicDir", default=statics),
            dialect,
            [config.first("url", "site").rstrip("/") + base, base],
            language=config.first("defaultLocale", "lang"),
            outputs=config.folders(default=outputs),
            aliases=[("@site/", config.folder), ("@/", config.folder / "src"), ("~/", config.folder / "src")],
        )

    return read


_READERS: dict[str, Callable[[_Config], Site | None]] = {
    r"mkdocs\.ya?ml|zensical\.toml": _mkdocs,
    r"_quarto\.ya?ml": _quarto,
    r"conf\.py": _sphinx,
    r"myst\.yml": _myst,
    r"(?:hugo|config)\.(?:toml|ya?ml|json)|config/_default/(?:hugo|config)\.(?:toml|ya?ml)": _hugo,
    r"docusaurus\.config\.\w+": _javascript("static", "build", "mdx"),
    r"astro\.config\.\w+": _javascript("public", "dist"),
    r"next\.config\.\w+": _javascript("public", "out"),
    r"gatsby-config\.\w+": _javascript("static", "public"),
    r"\.vitepress": _javascript("public .", ""),
    r"\.vuepress": _javascript(".vuepress/public", ""),
    r"\.?eleventy(?:\.config)?\.\w+": _javascript(". public src", "_site"),
    r"book\.toml": _mdbook,
    r"pelicanconf\.py": _pelican,
    r"_config\.(?:ya?ml|toml)": _jekyll,
    r"_posts": _jekyll,
}


def _site_in(folder: Path) -> Site | None:
    names: list[str] = []
    for within in ("", "config/_default/"):
        with suppress(OSError):
            names += (within + each for each in sorted(os.listdir(folder / within)))  # noqa: PTH208
    for pattern, read in _READERS.items():
        for name in filter(re.compile(pattern).fullmatch, names):
            if name == "_posts" and os.path.lexists(folder.parent / "_config.yml"):
                continue
            if site := read(_Config(folder, name)):
                return site
    return None
