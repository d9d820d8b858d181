//! The programs that run where they lie: the controller's prologs, health checks, mail and completion records.

use crate::harness::{Cluster, TWO_NODES, assert_has};

/// Notes that it ran, and then does as the job's comment says.
const PROGRAM: &str = r#"#!/bin/sh
cd "${0%/*}"; name=${0##*/}
echo "$SLURM_JOB_ID$JOBID$SLURMD_NODENAME${JOBSTATE:+ $JOBSTATE}${1:+ $*}" >>"$name.log"
case $SLURM_JOB_COMMENT in
fail-$name) exit 3 ;;
hang-$name) until [ -e gate ]; do sleep 0.1; done ;;
esac
"#;

/// `@` stands for the folder of the programs.
fn with_hooks(conf: &str) -> Cluster {
    let cluster = Cluster::unstarted();
    for name in ["prolog", "epilog", "mail", "record", "health"] {
        cluster.write(name, PROGRAM);
        cluster.ok(&format!("chmod +x {name}"));
    }
    cluster.write("slurm.conf", format!("{TWO_NODES}{}\n", conf.replace('@', &cluster.ok("pwd"))));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster
}

/// CTL-6
#[test]
fn a_hung_program_of_the_controllers_delays_only_its_own_job() {
    let cluster = with_hooks("PrologSlurmctld=@/prolog\nEpilogSlurmctld=@/epilog\nMailProg=@/mail");
    for name in ["prolog", "epilog", "mail"] {
        cluster.submit(&format!("--comment hang-{name} --mail-type END"), "true");
    }
    cluster.ok("sbatch -W --mail-type END --wrap true");
    cluster.until("squeue -h -S i -o '%i %T'", "1 CONFIGURING\n2 COMPLETING");
    cluster.until("cut -c1 mail.log | sort", "3\n4");
    assert_has(&cluster.ok("drover why 1"), "PrologSlurmctld");
    cluster.crash();
    cluster.resume();
    cluster.open_gate();
    cluster.until("cut -c1 mail.log | sort", "1\n2\n3\n4");
    assert_eq!(cluster.ok("sort epilog.log"), "1\n2\n3\n4");
}

#[test]
fn a_controller_prolog_that_fails_or_overruns_keeps_its_job_from_running() {
    let cluster = with_hooks("PrologSlurmctld=@/prolog\nPrologEpilogTimeout=2");
    cluster.run("srun --comment fail-prolog touch ran").fails_with("PrologSlurmctld failed, job killed");
    let job = cluster.submit("--comment hang-prolog", "touch ran");
    cluster.until(&format!("squeue -h -j {job} -o '%T %r'"), "PENDING BeginTime");
    assert!(!cluster.path("ran").exists());
}

#[test]
fn mail_and_a_completion_script_get_a_jobs_name_as_text() {
    let cluster =
        with_hooks("MailProg=@/mail\nMailDomain=lab.org\nJobCompType=jobcomp/script\nJobCompLoc=@/record");
    cluster.run("sbatch -W -J '$(touch oops)' --mail-type FAIL --wrap 'exit 3'");
    cluster.until("cat record.log", "1 FAILED");
    let expected = format!(
        "1 -s Slurm Job_id=1 Name=$(touch oops) Failed, FAILED, ExitCode 3 {}@lab.org",
        cluster.ok("id -un")
    );
    cluster.until("sed 's/ Run time [0-9:]*,//' mail.log", &expected);
}

/// ACC-8
#[test]
fn completion_records_wait_for_their_file_and_are_written_once() {
    let cluster = with_hooks("JobCompType=jobcomp/filetxt\nJobCompLoc=@/later/jobs");
    cluster.ok("sbatch -W --wrap true && sbatch -H --wrap true && scancel 2");
    cluster.crash();
    cluster.resume();
    cluster.ok("mkdir later");
    cluster.until("cut -d' ' -f1,5 later/jobs", "JobId=1 JobState=COMPLETED\nJobId=2 JobState=CANCELLED");
}

/// NOD-7
#[test]
fn the_health_check_runs_in_each_interval_on_the_nodes_in_its_states() {
    let cluster = with_hooks(
        "HealthCheckProgram=@/health\nHealthCheckInterval=1\nHealthCheckNodeState=NONDRAINED_IDLE",
    );
    let checks = |node| format!("[ $(grep -c {node} health.log) -ge 3 ] && echo enough");
    ["n1", "n2"].into_iter().for_each(|node| cluster.until(&checks(node), "enough"));
    cluster.ok("scontrol update NodeName=n2 State=DRAIN Reason=fan && : >health.log");
    cluster.until(&checks("n1"), "enough");
    // One check may have been on its way.
    assert!(cluster.read("health.log").matches("n2").count() <= 1);
}

#[test]
fn the_sites_srun_prolog_is_only_a_default() {
    let cluster = with_hooks("SrunProlog=@/prolog\nSrunEpilog=@/epilog");
    cluster.ok("srun true one && srun --prolog=none true two");
    assert_eq!(
        cluster.ok("grep -o 'one\\|two' prolog.log epilog.log"),
        "prolog.log:one\nepilog.log:one\nepilog.log:two"
    );
}
