//! `strigger`, `scrontab` and `sdiag`.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

#[test]
fn ctl_6_a_trigger_that_hangs_delays_no_other() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let folder = cluster.ok("pwd");
    cluster.write(
        "note",
        format!("#!/bin/sh\ncd {folder}\necho \"$@\" >>notes\n[ $1 != slow ] || {AWAIT_GATE}\n"),
    );
    cluster.ok("chmod +x note && strigger --set --drained -nn1 -p \"$PWD/note slow\"");
    cluster.ok("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    cluster.until("cat notes", "slow n1");
    let job = cluster.submit("--hold", "true");
    cluster.ok(&format!("strigger --set --fini -j {job} -p \"$PWD/note ;$HOME\" && scontrol release {job}"));
    cluster.until("tail -n +2 notes | cut -c1", ";");
    assert_eq!(cluster.ok("strigger --get"), "");
    cluster.run("strigger --clear --id=1").fails_with("slurm_clear_trigger: No such process");
    cluster.open_gate();
}

#[test]
fn a_crontab_is_installed_whole_or_not_at_all_and_cancelling_disables_an_entry() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}ScronParameters=enable\n"));
    cluster.write("table", "#SCRON -J yearly\n@yearly true\n");
    cluster.ok("scrontab table");
    assert_has(&cluster.ok("printf '#SCRON -p none\\n@daily true' | scrontab - || true"), "on lines 1-2");
    assert_eq!(cluster.ok("squeue -h -o '%j %T %r'"), "yearly PENDING BeginTime");
    cluster.ok("scancel -n yearly");
    assert_eq!(cluster.ok("scrontab -l"), "#DISABLED: #SCRON -J yearly\n#DISABLED: @yearly true");
}

#[test]
fn sdiag_counts_jobs_and_requests_since_its_reset() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("sbatch -W --wrap true && sdiag --reset && sbatch -W -a 1-3 --wrap true");
    let report = cluster.ok("sdiag");
    assert_has(&report, "Jobs submitted: 3\nJobs started:   3\nJobs completed: 3\n");
    assert_has(&report, "( 4003) count:1 ");
}
