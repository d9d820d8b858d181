#!/usr/bin/env python3
"""Usage: scripts/test_gpu.py BINARY

Checks a drover binary against this machine's real NVIDIA GPUs, in a throwaway cluster.
It needs only python3 and nvidia-smi. Run it as root to check confinement by cgroup.
"""

import ctypes
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

PATIENCE = 120  # seconds for one command
PATTERN = 0x5EED


def probe() -> None:
    """Prints what this process can do with CUDA. A GPU counts only if its memory can be written and read."""
    seen: dict[str, Any] = {"variable": os.environ.get("CUDA_VISIBLE_DEVICES"), "gpus": [], "error": None}

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            raise OSError(f"{name} returned {status}")

    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        count = ctypes.c_int()
        call("cuInit", 0)
        call("cuDeviceGetCount", ctypes.byref(count))
        for ordinal in range(count.value):
            device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
            name, word = ctypes.create_string_buffer(16), ctypes.c_uint32()
            call("cuDeviceGet", ctypes.byref(device), ordinal)
            call("cuDeviceGetUuid_v2", name, device)
            call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
            call("cuCtxSetCurrent", context)
            call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(4))
            call("cuMemsetD32_v2", memory, PATTERN, ctypes.c_size_t(1))
            call("cuMemcpyDtoH_v2", ctypes.byref(word), memory, ctypes.c_size_t(4))
            if word.value == PATTERN:
                seen["gpus"].append(str(uuid.UUID(bytes=name.raw)))
    except (OSError, AttributeError) as error:
        seen["error"] = str(error)
    print(json.dumps(seen))


class Checks:
    def __init__(self, binary: str, folder: str) -> None:
        self.binary, self.folder, self.failures = binary, folder, 0
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "CUDA_VISIBLE_DEVICES"))
        }
        self.env |= {"DROVER_DIR": f"{folder}/cluster", "PATH": f"{folder}/cluster/bin:{os.environ['PATH']}"}
        self.probe = [sys.executable, str(Path(__file__).resolve()), "--probe"]

    def run(self, *command: str) -> str:
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True,
            timeout=PATIENCE,
        )  # fmt: skip
        if done.returncode:
            raise OSError(f"{shlex.join(command)} exited {done.returncode}: {done.stderr}{done.stdout}")
        return done.stdout

    def check(self, what: str, holds: bool, detail: object) -> None:
        self.failures += not holds
        print(f"{'ok  ' if holds else 'FAIL'} {what}: {detail}", flush=True)

    def tasks(self, *options: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.run("srun", *options, *self.probe).splitlines()]

    def usable_gpus(self) -> set[str]:
        """The UUIDs of the whole GPUs and MIG instances, as nvidia-smi lists them."""
        found: list[str] = []
        for line in self.run("nvidia-smi", "-L").splitlines():
            if "UUID: " in line:
                name = line.split("UUID: ")[1].rstrip(") ")
                if name.startswith("MIG-") and found[-1].startswith("GPU-"):
                    found.pop()
                found.append(name)
        return {name[len("GPU-") :] for name in found}

    def all(self) -> None:
        print(self.run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"), end="")
        gpus = self.usable_gpus()
        outside = json.loads(self.run(*self.probe))
        self.check("CUDA works outside a job", bool(outside["gpus"]), outside)

        self.run(self.binary, "up", "--detach")
        self.run("srun", "true")
        gres = self.run("sinfo", "-h", "-o", "%G").strip()
        offered = sum(
            int(entry.split("(")[0].rsplit(":", 1)[1]) for entry in gres.split(",") if "gpu:" in entry
        )
        self.check(f"the node offers nvidia-smi's {len(gpus)} GPUs", offered == len(gpus) > 0, gres)

        [one] = self.tasks("--gres=gpu:1")
        self.check(
            "a step with a GPU uses exactly one", len(one["gpus"]) == 1 and set(one["gpus"]) <= gpus, one
        )
        self.run("sbatch", "--wait", "--gres=gpu:1", "-o", "batch.out", "--wrap", shlex.join(self.probe))
        batch = json.loads(Path(self.folder, "batch.out").read_text())
        self.check("a script with a GPU uses exactly one", len(batch["gpus"]) == 1, batch)
        each = self.tasks("-O", f"-n{len(gpus)}", "--gpus-per-task=1")
        used = sorted(name for task in each for name in task["gpus"])
        self.check("--gpus-per-task gives each task its own", used == sorted(gpus), each)

        [none] = self.tasks()
        self.check("a job without a GPU can use none", not none["gpus"], none)
        [unmasked] = self.tasks("env", "-u", "CUDA_VISIBLE_DEVICES")
        if unmasked["gpus"]:
            print("isolation: CUDA_VISIBLE_DEVICES alone; a job that unsets it reaches other GPUs")
        else:
            print(f"isolation: device cgroup; with CUDA_VISIBLE_DEVICES unset, {unmasked['error']}")
            [own] = self.tasks("--gres=gpu:1", "env", "-u", "CUDA_VISIBLE_DEVICES")
            self.check("the cgroup lets a job reach just its own GPU", len(own["gpus"]) == 1, own)


def main(binary: str) -> int:
    folder = tempfile.mkdtemp(prefix="drover-gpu-")
    checks = Checks(os.path.abspath(binary), folder)
    try:
        checks.all()
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        checks.check("the checks ran to their end", False, error)
    finally:
        if Path(folder, "cluster").exists():
            subprocess.run([checks.binary, "down"], env=checks.env, timeout=PATIENCE, check=False)
    for log in Path(folder).rglob("*.log") if checks.failures else []:
        print(f"--- {log.relative_to(folder)}", *log.read_text(errors="replace").splitlines()[-30:], sep="\n")
    shutil.rmtree(folder, ignore_errors=True)
    print(f"{checks.failures} checks failed" if checks.failures else "all checks passed")
    return 1 if checks.failures else 0


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    if sys.argv[1] == "--probe":
        probe()
    else:
        sys.exit(main(sys.argv[1]))
