"""The jobs and the command lines that differential.py sends, and readers for what comes back."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random

# Each row's fields by name, under the row's own name.
Table = dict[str, dict[str, str]]

SQUEUE_FIELDS = """Account AccrueTime admin_comment AllocNodes AllocSID ArrayJobID ArrayTaskID AssocID
BatchFlag BatchHost BoardsPerNode BurstBuffer BurstBufferState Cluster ClusterFeature Command Comment
Container ContainerID Contiguous Cores CoreSpec cpus-per-task cpus-per-tres Deadline DelayBoot Dependency
DerivedEC EligibleTime EndTime ExcNodes exit_code Feature GroupID GroupName HetJobID HetJobIDSet HetJobOffset
JobID LastSchedEval Licenses MaxCPUs MaxNodes MCSLabel mem-per-tres MinCpus MinMemory MinTime MinTmpDisk Name
Network Nice NodeList NTPerBoard NTPerCore NTPerNode NTPerSocket NumCPUs NumNodes NumTasks Origin OriginRaw
OverSubscribe Partition PendingTime PreemptTime Prefer Priority PriorityLong Profile QOS Reason ReasonList
Reboot ReqNodes ReqSwitch Requeue Reservation ResizeTime RestartCnt SchedNodes SCT SiblingsActive
SiblingsActiveRaw SiblingsViable SiblingsViableRaw Sockets SPerBoard StartTime State StateCompact StdErr StdIn
StdOut SubmitTime system_comment Threads TimeLeft TimeLimit TimeUsed tres-alloc tres-bind tres-freq
tres-per-job tres-per-node tres-per-socket tres-per-task UserID UserName Wait4Switch WCKey WorkDir"""
STEP_FIELDS = """ArrayJobID ArrayTaskID Cluster Container ContainerID CPUFreq cpus-per-tres JobID mem-per-tres
Network Nodes NumCPUs NumTasks Partition ResvPorts StartTime StepName StepState TimeLimit TimeUsed tres-bind
tres-freq tres-per-job tres-per-node tres-per-socket tres-per-step tres-per-task UserID UserName"""
SINFO_FIELDS = """AllocMem AllocNodes Available Cluster Comment Cores CPUs CPUsLoad CPUsState DefaultTime Disk
Extra Features features_act FreeMem Gres GresUsed Groups MaxCPUsPerNode Memory NodeAddr NodeAI NodeAIOT
NodeHost Nodes OverSubscribe Partition PartitionName Port PreemptMode PriorityJobFactor PriorityTier Reason
Root Size SocketCoreThread Sockets StateCompact StateComplete StateLong Threads Time TimeStamp User UserLong
Version Weight"""

# Generated formats draw on the fields whose values two clusters can agree on to the byte.
SQUEUE_LETTERS = "aAcCdDEfFgGhHiIjJkKlmnNoOPqtTuUvVwWxXyzZb"
SQUEUE_NAMES = (
    "JobID JobArrayID Name State NumCPUs NumNodes MinMemory TimeLimit tres-per-node HetJobID Licenses"
)
SINFO_LETTERS = "aAbBcCdDEfFgGhHIlLmMNpPrRsSuUwXYzZ"
SINFO_NAMES = "AllocMem CPUs CPUsState Features Gres GresUsed Memory NodeList Nodes Partition Time Weight"
SACCT_NAMES = """JobID JobIDRaw JobName Partition Account AllocCPUS AllocNodes AllocTRES State ExitCode
ReqCPUS ReqMem ReqTRES NNodes NodeList NTasks Timelimit TimelimitRaw User UID Group Cluster QOS Start End"""

TASK_VARIABLES = """SLURM_PROCID SLURMD_NODENAME SLURM_LOCALID SLURM_NODEID SLURM_NTASKS SLURM_NNODES
SLURM_CPUS_ON_NODE SLURM_CPUS_PER_TASK SLURM_JOB_CPUS_PER_NODE SLURM_TASKS_PER_NODE SLURM_JOB_PARTITION
SLURM_JOB_NAME SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_GPUS_ON_NODE CUDA_VISIBLE_DEVICES""".split()
TASK_REPORT = 'echo "' + "|".join(f"${name}" for name in TASK_VARIABLES) + '"'


@dataclass(frozen=True)
class Site:
    """What the cluster has. `nodes` and `features` are those of the default partition."""

    cluster: str
    partitions: list[str]
    nodes: list[str]
    features: list[str]
    gpu_partition: str | None
    licence: str | None

    @staticmethod
    def read(run: Callable[..., str]) -> "Site":
        rows = [line.split("|") for line in run("sinfo", "-hNo%P|%N|%f|%G").splitlines()]
        default = [row for row in rows if row[0].endswith("*")]
        return Site(
            cluster="".join(re.findall(r"ClusterName\s*= (\S+)", run("scontrol", "show", "config"))),
            partitions=sorted({row[0].rstrip("*") for row in rows}),
            nodes=[row[1] for row in default],
            features=sorted({name for row in default for name in row[2].split(",")} - {"(null)"}),
            gpu_partition=next((row[0].rstrip("*") for row in rows if row[3].startswith("gpu:")), None),
            licence=next(iter(re.findall(r"LicenseName=(\S+)", run("scontrol", "show", "licenses"))), None),
        )


@dataclass
class Scene:
    """The jobs that listings are compared on: the id of each, by its actor's name."""

    prefix: str
    began: str
    jobs: dict[str, str] = field(default_factory=dict)

    def names(self, *unlike: str) -> str:
        """An option for the jobs, less those that a documented difference would show in."""
        return "--name=" + ",".join(f"{self.prefix}-{name}" for name in self.jobs if name not in unlike)

    def label(self, row: str) -> str:
        """`held` for that job's id, and `done.batch` for its script's."""
        names = {job: name for name, job in self.jobs.items()}
        names[str(int(self.jobs["parts"]) + 1)] = "parts+1"
        return re.sub(r"^\d+", lambda job: names.get(job[0], job[0]), row)

    def ids(self) -> list[str]:
        parts = [f"{self.jobs['throttled']}_1", f"{self.jobs['parts']}+1"]
        return [*self.jobs.values(), *parts]


@dataclass(frozen=True)
class Actor:
    """A job, and the commands that follow it. One that has an output is run until it prints that."""

    name: str
    options: str
    script: str
    course: Sequence[tuple[str, str | None]]


def actors(site: Site, admin: bool) -> Iterator[Actor]:
    """The default partition needs three nodes of four CPUs."""

    def states(wanted: str) -> tuple[str, str]:
        return "squeue -h -tall -j{job} -Si -o%t", wanted.replace(" ", "\n")

    def steps(wanted: str) -> tuple[str, str]:
        return "squeue -hs -j{job} -Sj -o%j", wanted.replace(" ", "\n")

    a, b, c = (site.nodes * 3)[:3]
    # Slurm lists a script a moment before it can take SIGTERM.
    started = [steps("batch"), ("sleep 1", None)]
    wait, running, pending = "exec sleep 3000", states("R"), [states("PD")]
    yield Actor("done", f"-w{a},{b} -n3 -t5", "srun true; srun -n1 -N1 false; true", [states("CD")])
    yield Actor("failed", f"-w{a} --mem=1536 -e err", "exit 3", [states("F")])
    yield Actor("killed", f"-w{a} -c2", "kill -9 $$", [states("F")])
    yield Actor("unwritable", f"-w{a} -o /dev/null/out", "true", [states("F")])
    yield Actor("withdrawn", "--hold -N2", "true", [("scancel {job}", None), states("CA")])
    yield Actor("cancelled", f"-w{a}", wait, [*started, ("scancel {job}", None), states("CA")])
    yield Actor("requeued", f"-w{a}", wait, [*started, ("scontrol requeuehold {job}", None), *pending])
    yield Actor("shrunk", f"-w{a},{b},{c}", wait, [running, ("scontrol update job={job} NumNodes=2", None)])
    yield Actor("steps", f"-w{a},{b} -t90 --comment=note", "srun -t9 sleep 3000", [steps("batch sleep")])
    yield Actor("array", "--hold -a1-5,9%2", wait, pending)
    yield Actor("throttled", f"-w{c} -a0-5%2 --mem-per-cpu=100", wait, [states("R R PD")])
    yield Actor("parts", f"--mem=100 -w{a} : --mem=200 -w{b}", wait, [states("R R")])
    yield Actor("heldparts", "--hold -n2 : -c2", wait, [states("PD PD")])
    yield Actor("held", f"--hold -N1-2 -n2 -x{c} --nice=5 --time-min=3 --no-requeue", wait, pending)
    yield Actor("after", "-d afterok:{steps}", wait, pending)
    yield Actor("never", "-d afterok:{failed}?afternotok:{done}", wait, pending)
    yield Actor("later", "--begin=now+2hours --exclusive", wait, pending)
    if site.licence:
        yield Actor("licensed", f"-w{b} -L{site.licence}", wait, [running])
    if site.gpu_partition:
        gpu = f"-p{site.gpu_partition}"
        yield Actor("gpu", f"{gpu} --gres=gpu:1 -c2", "srun sleep 3000", [steps("batch sleep")])
        yield Actor("gpuheld", f"{gpu} --hold -G1 --cpus-per-gpu=2 --mem-per-gpu=1G", wait, pending)
    if admin:
        yield Actor("suspended", f"-w{c}", wait, [*started, ("scontrol suspend {job}", None)])


def latecomer(site: Site) -> Actor:
    """A job that waits for a node, which changes the state that Slurm shows for the node."""
    return Actor("queued", f"-w{site.nodes[0]} --exclusive", "true", [("squeue -hj{job} -o%r", "Resources")])


def columns(names: Sequence[str], text: str) -> Table:
    """Lines of values between `|`, of which the first names the row."""
    table: Table = {}
    for line in text.splitlines():
        row, *values = line.split("|")
        while row in table:
            row += "'"
        table[row] = dict(zip(names, values, strict=False))
    return table


def with_header(text: str) -> Table:
    header, _, rows = text.partition("\n")
    return columns(header.split("|")[1:], rows)


def records(text: str) -> Table:
    """What `scontrol show` prints."""
    pairs = (re.findall(r"(?:^|\s)([A-Z][\w:/]*)=(\S*)", record) for record in re.split(r"\n(?=\S)", text))
    return dict(sorted((found[0][1], dict(found)) for found in pairs if found))


def tasks(text: str) -> Table:
    return dict(sorted(columns(TASK_VARIABLES[1:], text).items()))


def sweeps(site: Site, scene: Scene) -> Iterator[tuple[list[str], Callable[[str], Table]]]:
    """Commands that show every field once."""
    jobs = "--jobs=" + ",".join(scene.jobs.values())
    for words, key, fields in [
        (["squeue", "-tall", "-Si", jobs], "JobArrayID", SQUEUE_FIELDS),
        (["squeue", "-s"], "StepID", STEP_FIELDS),
        (["sinfo", "-N"], "NodeList", SINFO_FIELDS),
    ]:
        names = fields.split()
        yield [*words, "-O" + ",".join(f"{name}:|" for name in [key, *names])], partial(columns, names)
    for options in (["-D"], ["-X", "--units=K", "--expand-patterns"]):
        yield ["sacct", "-P", *options, jobs, "-oJobID,ALL"], with_header
    for job in scene.jobs.values():
        yield ["scontrol", "-d", "show", "job", job], records
    for entity in ("steps", "nodes", "partitions", *["licenses"] * bool(site.licence)):
        yield ["scontrol", "-d", "show", entity], records


def some(dice: Random, items: Sequence[str], most: int = 3) -> list[str]:
    return dice.sample(items, dice.randint(1, min(most, len(items))))


def listed(dice: Random, items: Sequence[str], most: int = 3) -> str:
    return ",".join(some(dice, items, most))


def width(dice: Random) -> str:
    return dice.choice(["", "", "."]) + dice.choice(["", "0", "1", "4", "9", "25"])


def layout(dice: Random, letters: str, names: str) -> str:
    suffixes = ["", " ", " ", "|", " - ", ";x"]
    if dice.random() < 0.6:
        pieces = (f"%{width(dice)}{letter}{dice.choice(suffixes)}" for letter in some(dice, letters, 6))
        return f"--format={dice.choice(['', '', '> '])}{''.join(pieces)}"
    sizes = ("", f":{width(dice)}", f":{width(dice)}{dice.choice(suffixes)}")
    return "--Format=" + ",".join(name + dice.choice(sizes) for name in some(dice, names.split(), 5))


def sort_keys(dice: Random, letters: str) -> str:
    return ",".join(dice.choice(["", "+", "-"]) + letter for letter in some(dice, letters, 2))


def squeue(dice: Random, site: Site, scene: Scene) -> list[str]:
    filters = [
        f"--jobs={listed(dice, [*scene.ids(), scene.jobs['array'] + '_2'], 6)}",
        f"--partition={listed(dice, site.partitions)}",
        f"--nodelist={listed(dice, site.nodes)}",
        *["--me", "--noheader", "--noconvert", "--array", "--all", "--priority", "--qos=normal"],
        f"--clusters={site.cluster}",
        f"--licenses={site.licence}",
    ]
    if dice.random() < 0.15:
        shown = layout(dice, "AijlNPuU", "StepID StepName NumTasks Nodes Partition")
        return ["--steps", shown, f"--sort={sort_keys(dice, 'ilNPu')},i", *some(dice, filters[:5], 2)]
    states = dice.choice(["all", "all", "r", listed(dice, ["PD", "r", "S", "completed", "F", "CA"])])
    return [
        layout(dice, SQUEUE_LETTERS, SQUEUE_NAMES),
        scene.names("shrunk", "parts"),
        f"--states={states}",
        f"--sort={sort_keys(dice, 'CdDgGHIjJlmPtTuUz' + 'N' * (states == 'r'))},i",
        *some(dice, filters),
    ]


def sinfo(dice: Random, site: Site, _: Scene) -> list[str]:
    options = [
        f"--partition={listed(dice, site.partitions)}",
        f"--nodes={listed(dice, site.nodes)}",
        f"--states={listed(dice, ['idle', 'alloc', 'mix', 'drain', 'draining', 'down'])}",
        f"--sort={sort_keys(dice, 'acdDfglmNPRXYZ')},P,N",
        *["--Node", "--exact", "--noheader", "--responding", "--dead"],
        f"--clusters={site.cluster}",
    ]
    shown = dice.choice(["--summarize", "--list-reasons", *[layout(dice, SINFO_LETTERS, SINFO_NAMES)] * 6])
    return [shown, *some(dice, options)]


def sacct(dice: Random, site: Site, scene: Scene) -> list[str]:
    ids = [*scene.ids(), f"{scene.jobs['done']}.0", f"{scene.jobs['steps']}.batch"]
    widths = ["", "", "", "%3", "%-12", "%30"]
    fields = ",".join(name + dice.choice(widths) for name in some(dice, SACCT_NAMES.split(), 6))
    options = [
        f"--jobs={listed(dice, ids, 6)}",
        f"--state={listed(dice, ['PD', 'R', 'S', 'CD', 'F', 'CA', 'RQ', 'RS'])}",
        f"--partition={listed(dice, site.partitions)}",
        f"--nodelist={listed(dice, site.nodes)}",
        f"--nnodes={dice.choice(['1', '2', '2-3'])}",
        f"--ncpus={dice.choice(['1', '2', '2-8'])}",
        f"--timelimit-min={dice.choice(['5', '60', '90'])}",
        f"--units={dice.choice('KMGT')}",
        f"--whole-hetjob={dice.choice(['yes', 'no'])}",
        *["-X", "-X", "-D", "-n", "-p", "-P", "--array", "--noconvert", "--delimiter=;", "--allusers"],
        f"--clusters={site.cluster}",
    ]
    options = some(dice, options, 4)
    unlike = ["shrunk", "throttled", "heldparts", "gpuheld", "requeued"]
    unlike += ["gpu"] * any(option.startswith("--ncpus") for option in options)
    window = [f"--starttime={scene.began}", "--endtime=now", scene.names(*unlike)]
    return [f"--format=JobID,{fields}", *window, *options]


LISTINGS = {"squeue": squeue, "sinfo": sinfo, "sacct": sacct}


def submission(dice: Random, site: Site, command: str) -> list[str]:
    """Options for `sbatch` or `srun`. Some of them are bad, alone or together."""
    choices = {
        "nodes": ["1", "2", "3", "1-2", "2-3"],
        "ntasks": ["1", "2", "3", "5", "8"],
        "ntasks-per-node": ["1", "2", "4"],
        "cpus-per-task": ["1", "2", "3", "999"],
        dice.choice(["mem", "mem-per-cpu"]): ["100", "1G", "1536M", "9T", "x"],
        "time": ["5", "1:30", "2:00:00", "0-1", "x"],
        "job-name": ["a", "two words"],
        "nodelist": site.nodes,
        "exclude": site.nodes,
        "distribution": ["block", "cyclic"],
        "constraint": [*site.features, "nosuch"],
        "licenses": [f"{site.licence}:1", "nosuch"],
        "mincpus": ["1", "2"],
        "exclusive": [""],
        "overcommit": [""],
    }
    if command == "sbatch":
        choices |= {
            "output": ["out-%j", "/dev/null"],
            "comment": ["note"],
            "nice": ["", "10"],
            "time-min": ["1", "600"],
            "begin": ["now+1hour", "tomorrow", "x"],
            "signal": ["USR1@30", "B:2", "x"],
            "tmp": ["0"],
            dice.choice(["requeue", "no-requeue"]): [""],
            "contiguous": [""],
        }
    words = []
    if site.gpu_partition and dice.random() < 0.25:
        del choices["nodelist"], choices["constraint"], choices["nodes"]
        gpus = dice.choice(["gres=gpu:", "gpus=", "gpus-per-node=", "gpus-per-task="])
        words = [f"--partition={site.gpu_partition}", f"--{gpus}{dice.choice('112')}"]
    for name in some(dice, list(choices), 4):
        value = dice.choice(choices[name])
        words.append(f"--{name}={value}" if value else f"--{name}")
    return words
