"""Holds the REST API to its description. `api/clients.rs` runs each class in a cluster of its own.

DROVER_TEST_REFERENCE_API may name a file with Slurm's own description, which replies must then fit too.
"""

import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import jsonschema_rs
import requests


def sh(line):
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


URL = os.environ["SLURMRESTD_URL"]
TOKEN = sh("scontrol token").removeprefix("SLURM_JWT=")
HTTP = requests.Session()
HTTP.trust_env = False
HTTP.headers["X-SLURM-USER-TOKEN"] = TOKEN
OWN = HTTP.get(f"{URL}/openapi/v3").json()
REFERENCE = os.environ.get("DROVER_TEST_REFERENCE_API")
DESCRIPTIONS = [OWN, *([json.loads(Path(REFERENCE).read_text())] if REFERENCE else [])]


def operations(description):
    return [(path, method) for path, methods in description["paths"].items() for method in methods]


def fill_the_cluster():
    sh("""set -e
        sacctmgr -i add account physics GrpTRES=cpu=9 MaxWall=60
        sacctmgr -i add qos gold MaxTRESPerUser=cpu=2
        sacctmgr -i add user bin account=physics wckey=alpha MaxJobs=3
        sacctmgr -i add coordinator account=physics names=bin
        sbatch --wait --wrap 'srun true; exit 3' || true
        sbatch --gres=gpu:1 --wrap 'srun sleep 600'
        sbatch --array=1-9%1 --wrap 'sleep 600'
        sbatch --hold -n1 : -n1 --wrap true
        scontrol create reservation ReservationName=r1 StartTime=now+1day Duration=9 Users=bin \\
            Nodes=cpu-3 Flags=IGNORE_JOBS
        scontrol update NodeName=cpu-4 State=DRAIN Reason=fan""")
    sh("""timeout 100 sh -c 'until [ "$(squeue -ht R | wc -l)" = 2 ]; do sleep 0.1; done'""")


class Replies(unittest.TestCase):
    """API-4"""

    def check(self, path, method, subject, body=None, query=""):
        reply = HTTP.request(method, URL + re.sub(r"{\w+}", subject, path) + query, json=body)
        # Slurm describes this one as the list of whole jobs, which its own reply does not fit.
        for description in [OWN] if path.endswith("/jobs/state/") else DESCRIPTIONS:
            responses = description["paths"][path][method]["responses"]
            schema = responses["200" if reply.ok else "default"]["content"]["application/json"]["schema"]
            validator = jsonschema_rs.Draft7Validator(schema | {"components": description["components"]})
            faults = [(it.instance_path, it.message[:200]) for it in validator.iter_errors(reply.json())]
            self.assertEqual(faults[:3], [], f"{method} {path}")
        self.assertLess(reply.status_code, 500, reply.text)
        return reply

    def test_each_reply_fits_each_description(self):
        fill_the_cluster()
        subjects = {"job": "2", "node": "cpu-1", "partition": "main", "reservation": "r1"}
        subjects |= {"account": "physics", "user": "bin", "qos": "gold", "cluster": "test", "wckey": "1"}
        for path, method in operations(OWN):
            noun = path.split("/")[3]
            with self.subTest(path=path, method=method):
                if method == "get":
                    query = "?user=bin" if noun == "association" else ""
                    self.assertTrue(self.check(path, method, subjects.get(noun, ""), query=query).ok)
                # Whatever is named does not exist, and no body makes sense.
                if "{" in path or method == "post":
                    self.check(path, method, "999", body=[] if method == "post" else None)
        job = {
            "script": "#!/bin/sh\n",
            "environment": ["A=1"],
            "current_working_directory": "/",
            "hold": True,
        }
        for version in ("v0.0.40", "v0.0.41", "v0.0.42"):
            reply = self.check(f"/slurm/{version}/job/submit", "post", "", {"job": job}).json()
            one, number = f"/slurm/{version}/job/{{job_id}}", str(reply["job_id"])
            self.assertTrue(self.check(one, "post", number, {"name": "doomed"}).ok)
            self.assertTrue(self.check(f"/slurm/{version}/jobs/", "delete", "", {"job_name": "doomed"}).ok)

    def test_each_operation_and_parameter_of_each_description_is_served(self):
        for description in DESCRIPTIONS:
            for path, method in operations(description):
                ours, theirs = (it["paths"][path][method] for it in (OWN, description))
                names = [{it["name"] for it in each.get("parameters", [])} for each in (ours, theirs)]
                self.assertEqual((ours["operationId"], names[1] - names[0]), (theirs["operationId"], set()))


class Fuzzing(unittest.TestCase):
    """DROVER_TEST_EXAMPLES asks for a longer search, of every version."""

    def test_schemathesis_finds_no_server_error_and_no_misfit(self):
        # No job that it makes up may run.
        sh("scontrol update PartitionName=main State=DOWN; scontrol update PartitionName=doomed State=DOWN")
        sh("sbatch --hold --array=1-3 --wrap true")
        examples = os.environ.get("DROVER_TEST_EXAMPLES")
        extent = f"-n {examples}" if examples else "-n 4 --include-path-regex v0.0.42"
        report = sh(
            f"{sys.executable} -m schemathesis.cli run {URL}/openapi/v3 -H 'X-SLURM-USER-TOKEN: {TOKEN}' "
            f"--phases fuzzing {extent} "
            "-c not_a_server_error,response_schema_conformance,content_type_conformance --seed 1 --no-shrink "
            "--suppress-health-check all --generation-database none --exclude-path-regex reconfigure"
        )
        print(report)
        self.assertEqual(sh("squeue -ht R,CF"), "")


if __name__ == "__main__":
    unittest.main()
