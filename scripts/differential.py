#!/usr/bin/env python3
"""Sends the same generated commands to Drover and to a real Slurm, and reports where they differ.

The Slurm is the one whose commands are on PATH. It must be idle: the script submits jobs to it, and
cancels those jobs and no others. Drover is started in a temporary folder, on emulated nodes, from a
slurm.conf that describes the same nodes and partitions. The exit code is 1 if a difference is found that
docs/differences.md does not list.
"""

import argparse
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import differential_cases as cases
from differential_cases import Actor, Scene, Site
from differential_known import KNOWN, VOLATILE, Difference, explain

PATIENCE_SECONDS = 120
# Slurm's accounting hears of a job that has not started only every few seconds.
ACCOUNTING_LAG_SECONDS = 7
# Both sides print every instant as this text, which is as wide as a real one.
TIME_FORMAT = "%Y-MM-DDThh:mm:ss"
DOCS = Path(__file__).resolve().parent.parent / "docs/differences.md"
PARTS = ("squeue", "sinfo", "sacct", "scontrol", "sbatch", "srun")


class SetupError(Exception):
    """The comparison cannot go on."""


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str


@dataclass
class Side:
    """One of the two clusters."""

    name: str
    variables: dict[str, str]
    folder: Path
    submitted: list[str] = field(default_factory=list)

    def run(self, words: Sequence[str]) -> Result:
        try:
            done = subprocess.run(
                words,
                env=self.variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PATIENCE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Result(-1, "", "timed out\n")
        except OSError as error:
            raise SetupError(f"cannot run {self.name}'s {words[0]}: {error}") from error
        if words[:2] == ["sbatch", "--parsable"]:
            self.submitted += re.findall(r"^\d+", done.stdout)
        return Result(done.returncode, done.stdout, re.sub(r"(?m)^drover: hint: .*\n", "", done.stderr))

    def ok(self, *words: str) -> str:
        result = self.run(list(words))
        if result.code:
            raise SetupError(f"{self.name}: `{shlex.join(words)}` failed: {result.stderr.strip()}")
        return result.stdout.strip()

    def until(self, words: Sequence[str], is_ready: Callable[[str], bool]) -> None:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while not is_ready(last := self.run(words).stdout.strip()):
            if time.monotonic() > give_up:
                raise SetupError(f"{self.name}: gave up on `{shlex.join(words)}`, which prints {last!r}")
            time.sleep(0.2)

    def spend_id(self) -> int:
        job = self.ok("sbatch", "--parsable", "--hold", "--wrap=true").split(";")[0]
        self.ok("scancel", job)
        return int(job)

    def cancel_own_jobs(self) -> None:
        if self.submitted:
            self.run(["scancel", *self.submitted])
            self.until(["squeue", "-ho%i", f"--jobs={','.join(self.submitted)}"], lambda text: not text)
            self.submitted.clear()


class Comparison:
    def __init__(self, slurm: Side, drover: Side) -> None:
        self.sides = (slurm, drover)
        self.commands = 0
        self.documented: Counter[str] = Counter()
        self.new: dict[tuple[str, ...], Difference] = {}

    def both(self, words: Sequence[str]) -> tuple[Result, Result]:
        self.commands += 1
        with ThreadPoolExecutor() as pool:
            slurm, drover = pool.map(lambda side: side.run(words), self.sides)
        return slurm, drover

    def note(self, words: Sequence[str], subject: str, name: str, slurm: str, drover: str) -> None:
        if VOLATILE.fullmatch(name):
            slurm, drover = (re.sub(r"\d[\d:.-]*", "0", value) for value in (slurm, drover))
        if slurm == drover:
            return
        difference = Difference(shlex.join(words), subject, name, slurm, drover)
        if topic := explain(difference):
            self.documented[topic] += 1
        elif self.new.setdefault((words[0], name, slurm, drover), difference) is difference:
            print(difference, flush=True)

    def outcomes(self, words: Sequence[str], slurm: Result, drover: Result) -> bool:
        """Compares how the command ended. True if it succeeded on both sides."""
        self.note(words, "", "outcome", *(f"exit {it.code}\n{it.stderr}" for it in (slurm, drover)))
        return slurm.code == drover.code == 0

    def text(self, words: Sequence[str]) -> None:
        slurm, drover = self.both(words)
        if self.outcomes(words, slurm, drover):
            undated = (
                re.sub(r"(?m)^\w{3} \w{3} .. ..:..:.. \d{4}$", "DATE", it.stdout) for it in (slurm, drover)
            )
            self.note(words, "", "output", *undated)

    def cells(self, words: Sequence[str], slurm: cases.Table, drover: cases.Table) -> None:
        for row in slurm | drover:
            self.note(words, row, "row", *("present" if row in it else "absent" for it in (slurm, drover)))
        self.note(
            words,
            "",
            "order",
            *(" ".join(filter(b.__contains__, a)) for a, b in permutations((slurm, drover))),
        )
        for row in (row for row in slurm if row in drover):
            for name in slurm[row] | drover[row]:
                self.note(words, row, name, *(it[row].get(name, "(absent)") for it in (slurm, drover)))

    def align_ids(self) -> int:
        """Spends job ids until both sides have the same one next, so that no output needs rewriting."""
        last = [side.spend_id() for side in self.sides]
        while last[0] != last[1]:
            behind = last.index(min(last))
            last[behind] = self.sides[behind].spend_id()
        return last[0] + 1

    def stage(self, scene: Scene, actors: Iterable[Actor]) -> None:
        """Brings each job to the same state on both sides."""
        for actor in actors:
            name = f"--job-name={scene.prefix}-{actor.name}"
            options = shlex.split(actor.options.format_map(scene.jobs))
            words = ["sbatch", "--parsable", name, *options, f"--wrap={actor.script}"]
            ids = {result.stdout.strip().split(";")[0] for result in self.both(words)}
            if len(ids) > 1 or "" in ids:
                raise SetupError(f"`{shlex.join(words)}` did not give one id on both sides, but {ids}")
            job = scene.jobs[actor.name] = ids.pop()
            for line, wanted in actor.course:
                words = shlex.split(line.format(job=job))
                for side in self.sides:
                    side.ok(*words) if wanted is None else side.until(words, wanted.__eq__)
        time.sleep(ACCOUNTING_LAG_SECONDS)

    def listings(self, site: Site, options: argparse.Namespace) -> None:
        scene = Scene(
            f"d{self.align_ids()}", time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() - 2))
        )
        self.stage(scene, cases.actors(site, options.admin))
        with ExitStack() as stack:
            for side in self.sides if options.admin else ():
                node = f"NodeName={site.nodes[-1]}"
                side.ok("scontrol", "update", node, "State=DRAIN", "Reason=differential test")
                stack.callback(side.ok, "scontrol", "update", node, "State=RESUME")
            for command, generate in cases.LISTINGS.items():
                dice = random.Random(f"{options.seed} {command}")
                for _ in range(options.cases if command in options.only else 0):
                    self.text([command, *generate(dice, site, scene)])
            self.stage(scene, [cases.latecomer(site)])
            for words, read in cases.sweeps(site, scene):
                if words[0] in options.only and self.outcomes(words, *(results := self.both(words))):
                    tables = (read(result.stdout).items() for result in results)
                    self.cells(words, *({scene.label(row): it for row, it in table} for table in tables))

    def sbatch(self, options: Sequence[str]) -> None:
        words = ["sbatch", "--parsable", "--hold", *options, "--wrap=true"]
        results = self.both(words)
        if self.outcomes(words, *results):
            tables = []
            for side, result in zip(self.sides, results, strict=True):
                job = result.stdout.strip().split(";")[0]
                shown = side.ok("scontrol", "show", "job", job)
                tables.append(cases.records(re.sub(rf"(JobId=|slurm-|out-){job}\b", r"\1ID", shown)))
            self.cells(words, *tables)

    def srun(self, options: Sequence[str]) -> None:
        words = ["srun", "--quiet", "--immediate=20", *options, "sh", "report"]
        slurm, drover = self.both(words)
        if self.outcomes(words, slurm, drover):
            self.cells(words, cases.tasks(slurm.stdout), cases.tasks(drover.stdout))
        for side in self.sides:
            side.until(["squeue", "--me", "-ho%i"], lambda text: not text)


def start_drover(binary: str, conf: Path, first_job: int, slurm: Side, stack: ExitStack) -> Side:
    state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drover-differential-")))
    (state / "slurm.conf").write_text(f"Include {conf.resolve()}\nFirstJobId={first_job}\n")
    drover = Side("Drover", slurm.variables | {"DROVER_DIR": str(state)}, slurm.folder)
    stack.callback(drover.run, [binary, "down"])
    drover.ok(binary, "up", "--detach", "--emulate", str(state / "slurm.conf"))
    drover.variables["PATH"] = drover.ok("sh", "-c", 'eval "$("$0" env)"; printenv PATH', binary)
    drover.until(["sinfo", "-aho%t"], lambda states: states == "idle")
    return drover


def compare(options: argparse.Namespace, stack: ExitStack) -> Comparison:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.folder)))
    inputs = re.compile(r"(SBATCH|SRUN|SQUEUE|SINFO|SACCT|SCANCEL|SCONTROL|DROVER)_.*|SLURM_(?!CONF).*")
    variables = {name: value for name, value in os.environ.items() if not inputs.fullmatch(name)}
    slurm = Side("Slurm", variables | {"SLURM_TIME_FORMAT": TIME_FORMAT}, folder.resolve())
    (folder / "report").write_text(cases.TASK_REPORT)
    if slurm.ok("squeue", "-aho%i"):
        raise SetupError("this Slurm has jobs in its queue, and the comparison needs it idle")
    site = Site.read(slurm.ok)
    stack.callback(slurm.cancel_own_jobs)
    binary = os.path.abspath(options.drover) if "/" in options.drover else options.drover
    comparison = Comparison(slurm, start_drover(binary, options.conf, slurm.spend_id() + 1, slurm, stack))

    if set(options.only) - {"sbatch", "srun"}:
        comparison.listings(site, options)
    for command, check in (("srun", comparison.srun), ("sbatch", comparison.sbatch)):
        for side in comparison.sides:
            side.cancel_own_jobs()
        dice = random.Random(f"{options.seed} {command}")
        for _ in range(options.cases if command in options.only else 0):
            check(cases.submission(dice, site, command))
    return comparison


def undocumented_topics() -> Iterator[str]:
    page = DOCS.read_text()
    return (known.topic for known in KNOWN if f"| {known.topic} |" not in page)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conf", type=Path, help="a slurm.conf with the nodes and partitions of the Slurm")
    parser.add_argument("--drover", default="drover", help="the binary (default: the one on PATH)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=50, help="generated lines for each command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="COMMAND")
    parser.add_argument(
        "--admin", action="store_true", help="also suspend a job, and drain a node for a while"
    )
    parser.add_argument("--folder", default=".", help="where jobs run; Slurm's nodes must share it")
    options = parser.parse_args()
    try:
        if missing := set(undocumented_topics()):
            raise SetupError(f"{DOCS} has no row for: {', '.join(sorted(missing))}")
        with ExitStack() as stack:
            comparison = compare(options, stack)
    except (SetupError, OSError) as error:
        print(f"differential: {error}", file=sys.stderr)
        return 2
    for topic, count in sorted(comparison.documented.items()):
        print(f"documented: {topic} ({count})")
    print(f"seed {options.seed}: {comparison.commands} commands, {len(comparison.new)} new differences")
    return int(bool(comparison.new))


if __name__ == "__main__":
    sys.exit(main())
