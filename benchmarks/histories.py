"""Real git repositories with a planted bug, and a bisection of them that builds nothing."""

import random
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.planted import EvenCosts, drive, outcome
from runner.app.search import Goal, bisection
from runner.model import COMMIT, Boundary, Cell, Environment, Matrix, Observation, Outcome, Repo, Script
from runner.plan.commits import expand_commits

SHAPES = ("linear", "merges", "reverts", "broken", "apart")


class Repository:
    """Each commit has the changes of all its ancestors, the later over the earlier. None removes a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parents: list[tuple[int, ...]] = []
        self.changes: list[dict[str, str | None]] = []
        self.ancestors: list[set[int]] = []  # with the commit itself
        self.reverts: dict[int, int] = {}
        self.shas: list[str] = []

    def commit(self, changes: Mapping[str, str | None] = {}, parents: tuple[int, ...] | None = None) -> int:
        number = len(self.parents)
        self.parents.append((number - 1,)[:number] if parents is None else parents)
        self.changes.append(dict(changes))
        self.ancestors.append({number}.union(*(self.ancestors[each] for each in self.parents[-1])))
        return number

    def files(self, number: int) -> dict[str, str]:
        merged = {
            name: text for at in sorted(self.ancestors[number]) for name, text in self.changes[at].items()
        }
        return {name: text for name, text in merged.items() if text is not None}

    def write(self) -> "Repository":
        """Writes the commits, and points `main` at the last."""
        self.git("init", "--quiet", "--template=")
        self.git("symbolic-ref", "HEAD", "refs/heads/main")
        # A revert's message names a SHA, which only an earlier pass can tell.
        for _ in range(1 + len(self.reverts)):
            stream = "".join(map(self._entry, range(len(self.parents))))
            self.git("fast-import", "--quiet", "--force", "--export-marks=.git/marks", text=stream)
            self.shas = (self.path / ".git/marks").read_text().split()[1::2]
        return self

    def git(self, *words: str, text: str = "") -> str:
        self.path.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(["git", *words], cwd=self.path, input=text.encode(), stdout=-1, check=True)
        return done.stdout.decode().strip()

    def _entry(self, number: int) -> str:
        def data(text: str) -> str:
            return f"data {len(text.encode())}\n{text}\n"

        message = f"Change {number}"
        if number in self.reverts and self.shas:
            message += f"\n\nThis reverts commit {self.shas[self.reverts[number]]}."
        parents = (
            f"{'merge' if at else 'from'} :{each + 1}\n" for at, each in enumerate(self.parents[number])
        )
        files = (f"M 644 inline {name}\n{data(text)}" for name, text in self.files(number).items())
        return (
            f"reset refs/heads/main\ncommit refs/heads/main\nmark :{number + 1}\n"
            f"committer Ada Byron <ada@example.com> {1_700_000_000 + number} +0000\n{data(message)}"
            f"{''.join(parents)}deleteall\n{''.join(files)}\n"
        )


@dataclass
class World:
    """A commit fails if it has the file `bug`, and does not build if it has `broken`."""

    repository: Repository
    good: int
    culprit: int

    @property
    def span(self) -> str:
        return f"{self.repository.shas[self.good]}..{self.repository.shas[-1]}"

    def is_right(self, boundary: Boundary | None) -> bool:
        """The commit is named; or, where some do not build, it is among those that are left."""
        sha = self.repository.shas[self.culprit]
        if boundary is None or boundary.direction != "broke":
            return False
        if boundary.commit:
            return boundary.commit.sha == sha
        return bool(boundary.untestable) and sha in (*boundary.untestable, boundary.bad)


def plant(path: Path, shape: str, size: int, rng: random.Random, files: Mapping[str, str] = {}) -> World:
    repository = Repository(path)
    tips = [repository.commit(files)]  # the first is main's
    good, early = 0, set[int]()
    if shape == "apart":  # the good end is on a release branch that was never merged
        for _ in range(rng.randint(1, 5)):
            good = repository.commit()
    while len(repository.parents) < size or len(tips) > 1:
        at, luck = rng.randrange(len(tips)), rng.random() if shape != "linear" else 1
        if len(tips) > 1 and (luck < 0.2 or len(repository.parents) >= size):
            branch = tips.pop(max(at, 1))
            into = rng.randrange(len(tips))
            if branch not in repository.ancestors[tips[into]]:
                tips[into] = repository.commit(parents=(tips[into], branch))
        elif luck < 0.35:
            tips.append(repository.commit(parents=(tips[at],)))
        else:
            tips[at] = repository.commit(parents=(tips[at],))
    end = repository.commit(parents=(tips[0],))
    plain = [at for at in sorted(repository.ancestors[end] - {0}) if len(repository.parents[at]) == 1]

    def later(number: int) -> list[int]:
        return [at for at in plain if at != number and number in repository.ancestors[at]]

    if shape == "reverts":  # the bug came, was taken back, and came again
        first = rng.choice([at for at in plain if any(map(later, later(at)))])
        revert = rng.choice([at for at in later(first) if later(at)])
        repository.changes[first]["bug"], repository.changes[revert]["bug"] = "", None
        repository.reverts[revert] = first
        early = set(plain) - set(later(revert))
    for number, at in enumerate(rng.sample(plain[:-1], 3) if shape == "broken" else ()):
        repository.changes[at][f"broken/{number}"] = ""
        repository.changes[rng.choice(later(at)[:3])][f"broken/{number}"] = None
    culprit = rng.choice([at for at in plain if at not in early])
    repository.changes[culprit]["bug"] = ""
    return World(repository.write(), good, culprit)


@dataclass
class Builds(EvenCosts):
    """Counts builds. With `leaves_files`, those after the first are incremental unless asked not to be."""

    leaves_files: bool = False
    clean: set[str] = field(default_factory=set)
    made: dict[tuple[str, bool], Environment] = field(default_factory=dict)

    def build_clean(self, commits: set[str]) -> None:
        self.clean.update(commits)

    def environment(self, sha: str) -> Environment:
        is_incremental = self.leaves_files and bool(self.made) and sha not in self.clean
        built = Environment(sha, commit=sha, is_incremental=is_incremental)
        return self.made.setdefault((sha, sha in self.clean), built)


def bisected(
    repository: Repository,
    span: str,
    fails: Callable[[dict[str, str], Environment], bool],
    builds: Builds,
    goal: Goal,
) -> Boundary | None:
    """`fails` gets a commit's files and its build."""
    repo = Repo("project", repository.path, roots=None)
    matrix = expand_commits(Matrix("bug", Script("true"), {COMMIT: (span,)}, repo=repo), None)
    _, strategy = bisection(matrix, goal, COMMIT)

    def run(cell: Cell) -> Observation:
        files, built = repository.files(repository.shas.index(cell[COMMIT])), builds.environment(cell[COMMIT])
        if any(name.startswith("broken/") for name in files):
            return Observation(cell, Outcome.UNBUILDABLE)
        return replace(outcome(cell, fails(files, built)), environment=built)

    drive(strategy, run, builds, jobs=2)
    summary = strategy.summary()
    return summary and summary.boundary
