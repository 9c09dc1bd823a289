"""A requirements file, as pip reads it."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from runner.axes.requirements import is_url, parse_package_url, parse_requirement
from runner.axes.values import matching, parse_url
from runner.errors import InputError
from runner.files import MIB, read_paste
from runner.spec.project.draft import Draft
from runner.spec.project.folder import BUILD_FILES, add_project
from runner.spec.project.locks import read_lock
from runner.wording import quote

_SHORT = {
    "-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url",
    "-f": "--find-links",
}  # fmt: skip
# The hosts file decides what is trusted, and the rest changes nothing that is installed.
_IGNORED = ("--trusted-host", "--require-hashes", "--prefer-binary", "--use-feature", "--no-index")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[ \t=]*(.*?)(?:\s+(?=--?[a-z])|$)")
_LOCAL = re.compile(
    r"(?:([\w.-]+) *(\[[^\]]*\])? *@ *)?(?:file:(?://)?|(?=\.|/))(.*)|([\w.-]+[/\\].*|.*\.whl)"
)
_OTHER_FILES = (
    (r"poetry\.lock|pdm\.lock|Pipfile(\.lock)?", "export it as a requirements file, and name that"),
    (r"pyproject\.toml|setup\.(py|cfg)", "name its folder under project"),
    (r".*\.ya?ml", "name it under conda"),
)
_parse_names = matching(r":all:|:none:|[\w.-]+(, *[\w.-]+)*", "a list of packages, or :all:")


def read_requirements(
    draft: Draft, entry: str, *, constrains: bool = False, above: tuple[Path, ...] = ()
) -> str:
    """Adds a requirements file or a lock, and spells it as the working folder has it."""
    path = draft.collector.find(entry := entry.strip().replace("\\", "/"))
    for pattern, advice in _OTHER_FILES:
        if re.fullmatch(pattern, path.name):
            raise InputError(f"{quote(entry)} is no requirements file; {advice}")
    if path in above:
        raise InputError(f"{quote(entry)} includes itself; remove this line")
    text = read_paste(path, 16 * MIB)
    if not text.strip():
        draft.notes.append(f"{entry} is empty, so it added no packages.")
    if path.suffix == ".toml" or re.match(r"version = 1\n", text):
        read_lock(draft, text, entry)
    else:
        read_lines(draft, _lines(text), entry, constrains=constrains, above=(*above, path))
    return draft.collector.add(entry)


def read_lines(
    draft: Draft,
    lines: Iterable[tuple[int | None, str]],
    entry: str,
    *,
    constrains: bool = False,
    above: tuple[Path, ...] = (),
) -> None:
    """Adds the numbered lines of the file `entry`."""
    reader = _Reader(draft, entry, constrains, above)
    for number, line in lines:
        try:
            reader.read(re.sub(r"\s+--hash[ =]\S+", "", line))
        except InputError as error:
            raise InputError(str(error), entry, number) from None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where one ends in a backslash."""
    start, joined = 1, ""
    for number, written in enumerate([*text.split("\n"), ""], 1):
        joined += (line := re.sub(r"(^|\s)#.*|^```.*", "", written).rstrip()).removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield start, joined.strip()
            start, joined = number + 1, ""


class _Reader:
    def __init__(self, draft: Draft, entry: str, constrains: bool, above: tuple[Path, ...]) -> None:
        self._draft, self._entry, self._constrains, self._above = draft, entry, constrains, above
        self._beside = partial(posixpath.join, posixpath.dirname(entry))

    def read(self, line: str) -> None:
        if "${" in line:
            raise InputError(
                "a matrix reads none of your variables; an index's login belongs in the hosts file"
            )
        if not line.startswith("-"):
            self._requirement(line)
        while line.startswith("-"):
            if not (match := _OPTION.match(line)):
                raise InputError(f"{quote(line)} is neither an option nor a requirement")
            self._option(_SHORT.get(match[1], match[1]), match[2].strip("\"'"))
            line = line[match.end() :]

    def _option(self, option: str, value: str) -> None:
        draft = self._draft
        if option in ("--requirement", "--constraint"):
            if is_url(value):
                raise InputError(f"{quote(value)} is not beside the matrix; download it, and name the copy")
            constrains = self._constrains or option == "--constraint"
            read_requirements(draft, self._beside(value), constrains=constrains, above=self._above)
        elif option == "--editable":
            self._requirement(value, editable=True)
        elif option in ("--index-url", "--extra-index-url"):
            draft.add_index(value, replaces=option == "--index-url")
        elif option == "--find-links" and is_url(value):
            draft.options.append(f"{option}={parse_url(value, ('https', 'http'))}")
        elif option == "--find-links":
            draft.options.append(f"{option}=./{draft.collector.add(self._beside(value))}")
        elif option in ("--no-binary", "--only-binary"):
            draft.options += (f"{option}={name.strip()}" for name in _parse_names(value).split(","))
        elif option == "--pre":
            draft.options.append(option)
        elif option not in _IGNORED:
            raise InputError(f"{option} is not an option of a requirements file; remove it")

    def _requirement(self, line: str, *, editable: bool = False) -> None:
        draft = self._draft
        if local := _LOCAL.fullmatch(line):
            name, extras, place = local[1], local[2] or "", unquote(local[3] or local[4] or "")
            if name and posixpath.isabs(place) and not Path(place).exists():  # as pip freeze writes in conda
                draft.notes.append(
                    f"{self._entry} has packages from another machine's files. They are unpinned."
                )
                draft.requirements.append(name + extras)
            elif not self._constrains:
                add_project(
                    draft, self._located(re.sub(r"#egg=[\w.-]+", "", place)) + extras, editable=editable
                )
            return
        if is_url(line) and (egg := re.fullmatch(r"(.*)#egg=([\w.-]+(?:\[[\w,.-]*\])?)&?(.*)", line)):
            line = f"{egg[2]} @ {parse_package_url(egg[1] + (egg[3] and '#' + egg[3]))}"
        if not re.fullmatch(r"pkg[-_]resources==0\.0\.0", line):  # Debian's pip lists it, and no index has it
            (draft.constraints if self._constrains else draft.requirements).append(parse_requirement(line))

    def _located(self, place: str) -> str:
        """pip starts at the folder where it is run, which is the file's own or one above it."""
        path, folder = place.partition("[")[0], posixpath.dirname(self._entry)
        for start in (folder, posixpath.dirname(folder), ""):
            found = self._draft.collector.folder / start / path
            if found.is_file() or any((found / name).is_file() for name in BUILD_FILES):
                return posixpath.join(start, place)
        return self._beside(place)
