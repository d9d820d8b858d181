"""The differences that docs/differences.md lists, in a form that differential.py can match."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    line: str
    row: str
    field: str
    slurm: str
    drover: str

    def __str__(self) -> str:
        def block(text: str) -> str:
            return text.rstrip("\n").replace("\n", "\n          ")

        line = (
            self.line
            if self.field in ("output", "outcome") or len(self.line) < 200
            else self.line[:60] + "..."
        )
        where = f"{self.field} of {self.row}" if self.row else self.field
        return f"$ {line}\n  {where}\n  Slurm:  {block(self.slurm)}\n  Drover: {block(self.drover)}"


@dataclass(frozen=True)
class Known:
    """`topic` heads a row of the page. The rest are patterns, which but for `line` must match whole."""

    topic: str
    field: str
    slurm: str = ".*"
    drover: str = ".*"
    row: str = ".*"
    line: str = ""


# Fields whose numbers depend on the moment or the process. Only their form is compared.
VOLATILE = re.compile(
    "TimeUsed|TimeLeft|PendingTime|RunTime|SecsPreSuspend|Elapsed(Raw)?|CPUTime(RAW)?|Planned.*|Suspended"
    "|AllocSID|AllocNode:Sid"
)

USAGE = "(Ave|Max|Min)(CPU|Disk|Pages|RSS|VM)(?!s).*|(Total|User|System)CPU|TRESUsage.*|ConsumedEnergy.*"
PLANS = "(Eligible|Accrue|Start|End)Time|Eligible|Planned.*|SchedNode.*"

KNOWN = [
    Known("Node load", "CPUs?Load|FreeMem"),
    Known("Ports", "Port"),
    Known("Version", "Version", drover=r"24\.11\.0"),
    Known("Host names", "AllocNodes|AllocNode:Sid|NodeHostName|NodeAddr|SrunHost:Pid", line="^(?!sacct)"),
    Known("Planned nodes", "State.*", slurm=r".*(-|\+(?i:planned))"),
    Known("Expected start", PLANS, row="queued"),
    Known("Scheduler", "Scheduler|Flags"),
    Known("Requeued jobs", PLANS, row="requeued'?"),
    Known("Throttled arrays", PLANS, row="throttled.*"),
    Known("Shrunk jobs", "Req.*|ResizeTime", row="shrunk'*"),
    Known("Shrunk jobs", "State|End", row=r"shrunk\.batch"),
    Known("Waiting components", "row|Exc.*", row=r"(held)?parts.*"),
    Known("Failure to start", "system_comment|SystemComment", row="unwritable"),
    Known("Unset task count", "NumTasks", slurm="4294967294"),
    Known("Accounted reason", "Reason", slurm="None", line="^sacct"),
    Known("Accounted comment", "Comment", slurm="", line="^sacct"),
    Known("Accounted limit", "Timelimit(Raw)?", slurm="Partition_Limit"),
    Known("Planned time", "Planned(CPU)?", slurm="INVALID"),
    Known("Node counts", "NumNodes", slurm=r"(\d+)(-\1)?", drover=r"(\d+)(-\1)?"),
    Known("Licence counts", "Licenses", slurm=r"\w+:1", drover=r"\w+"),
    Known("Estimates", "ReqTRES|NumCPUs|NumNodes|NumTasks", line="^sbatch"),
    Known("`srun --mincpus`", ".*", line="^srun.*--mincpus=2"),
    Known("Node ranges", "outcome", slurm=".*More processors requested than permitted.*", drover="exit 0.*"),
    Known("Several faults in a request", "outcome", slurm=".*Invalid license.*", drover=".*Invalid node.*"),
    Known("Planned nodes", "output", slurm=r".* (mix-|plnd).*", line="^sinfo"),
    Known("Sorting", "output", line=r"^sinfo(?=.*--dead).*--sort=\S*N"),
    Known("Merged lines", "output", line="^sinfo(?=.*--list-reasons).*--states", slurm=r".*\nnone .*,.*"),
    Known("Accrue time", "AccrueTime", slurm="Unknown", row=r"\d+"),
    Known("Choice of nodes", "SLURMD_NODENAME", line="^srun.*--nodelist"),
    Known("Overcommitting", "outcome", slurm=".*nodes are busy.*", line="^srun(?=.*--overcommit).*--cpus"),
    Known("Database keys", "DBIndex|SLUID", drover=""),
    Known("Node counts and units", "ReqNodes", line="^sacct.*--units"),
    Known("Step layout", "Layout|Dist", slurm="Block", drover="Cyclic"),
    Known("Usage", USAGE, line="^sacct"),
]


def explain(difference: Difference) -> str | None:
    """The topic of the documented difference that this is a case of."""
    for known in KNOWN:
        parts = ("field", "slurm", "drover", "row")
        matches = (re.fullmatch(getattr(known, part), getattr(difference, part), re.DOTALL) for part in parts)
        if all(matches) and re.search(known.line, difference.line):
            return known.topic
    return None
