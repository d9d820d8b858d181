//! A site's own programs power real nodes up and down, and reboot them.

use std::path::Path;

use crate::failover::{host, ip};
use crate::harness::namespace::{Mount, isolated};
use crate::harness::{AWAIT_GATE, Cluster, assert_has, free_address, two_other_users};

/// Each machine is a folder, which a host joins from and `drover down` ends.
const BOOT: &str = r#"for node in $(scontrol show hostnames "$1"); do
    drover token --name "$node" | drover join --dir "$PWD/$node" -
    scontrol update NodeName="$node" InstanceId="i-$node" InstanceType=small
done"#;
const HALT: &str = r#"for node in $(scontrol show hostnames "$1"); do drover down --dir "$PWD/$node"; done"#;

const STATES: &str = "sinfo -hN -o '%N %t'";

/// Writes a program that runs in the working folder, and notes each call in `NAME.log`.
fn program(head: &Cluster, name: &str, body: &str) -> String {
    head.write(
        name,
        format!("#!/bin/sh\ncd {}\necho \"$@\" >>{name}.log\n{body}\n", head.path("").display()),
    );
    head.ok(&format!("chmod +x {name}"));
    head.path(name).display().to_string()
}

fn write_conf(head: &Cluster, resume: &str, suspend: &str, more: &str) {
    let (resume, suspend) = (program(head, "resume", resume), program(head, "suspend", suspend));
    head.write(
        "slurm.conf",
        format!(
            "ClusterName=test\nDefMemPerCPU=100\nKillWait=1
            ResumeProgram={resume}\nSuspendProgram={suspend}\nResumeTimeout=300\nSuspendTimeout=2
            NodeName=c[1-2] State=CLOUD CPUs=1 RealMemory=500
            PartitionName=main Nodes=ALL Default=YES\n{more}"
        ),
    );
}

/// Submits as an ordinary user, since root's jobs cannot run steps across hosts.
fn sbatch(head: &Cluster, options: &str, script: &str) -> u32 {
    let user = if nix::unistd::geteuid().is_root() {
        "setpriv --reuid 65534 --regid 65534 --clear-groups"
    } else {
        ""
    };
    head.write("job", format!("#!/bin/sh\n{script}\n"));
    head.ok(&format!("{user} sbatch --parsable {options} job")).parse().unwrap()
}

fn start(resume: &str, suspend: &str, more: &str) -> Cluster {
    let head = Cluster::unstarted_for_all_users();
    write_conf(&head, resume, suspend, more);
    head.ok(&format!("drover up --detach --listen {} slurm.conf", free_address()));
    head
}

#[test]
fn programs_boot_real_nodes_for_a_job_and_end_them_when_they_are_idle() {
    let head = start(&format!("cp \"$SLURM_RESUME_FILE\" jobs.json\n{BOOT}"), HALT, "SuspendTime=1");
    assert_eq!(head.ok(STATES), "c1 idle~\nc2 idle~");
    let job = sbatch(&head, "-N2 -o out", &format!("srun printenv SLURMD_NODENAME | sort; {AWAIT_GATE}"));
    head.until("cat out", "c1\nc2");
    head.until("scontrol show node c2 | grep -o 'InstanceId.*'", "InstanceId=i-c2 InstanceType=small");
    assert_has(
        &head.read("jobs.json"),
        &format!(r#""job_id":{job},"nodes_alloc":"c[1-2]","nodes_resume":"c[1-2]""#),
    );
    head.open_gate();
    head.until_ended(job, "COMPLETED|0:0");
    head.until(STATES, "c1 idle~\nc2 idle~");
    head.until("ls c?/controller.pid", "");
    assert_eq!(head.read("resume.log"), "c[1-2]\n");
    assert!(!head.ok("scontrol show node").contains("InstanceId"));

    // The same name serves again, and a cluster that shuts down takes the machine with it.
    head.ok("scontrol update SuspendExcNodes=c[1-2]:1");
    assert_eq!(head.ok("srun -w c2 printenv SLURMD_NODENAME"), "c2");
    assert_has(&head.ok("scontrol show config"), "SuspendExcNodes         = c[1-2]:1\n");
    head.ok("drover down");
    head.until_no_process_is_left();
}

#[test]
fn ctl_6_a_program_that_hangs_or_dies_delays_only_its_own_job() {
    let resume = format!("case $1 in c1) {AWAIT_GATE};; c3) kill -9 $$;; esac\n{BOOT}");
    let head = start(&resume, HALT, "NodeName=c3 State=CLOUD CPUs=1 RealMemory=500");
    let (slow, _killed) = (head.submit("-w c1", "true"), head.submit("-w c3", "true"));
    head.until("drover why c3 | grep -c 'ResumeProgram failed with signal: 9'", "1");
    head.ok("srun -w c2 true");
    assert_eq!(head.ok("squeue -h -t CF -o %N | sort"), "c1\nc3");

    // The next controller neither repeats the calls nor loses the one that is under way.
    head.crash();
    head.resume();
    head.open_gate();
    head.until_ended(slow, "COMPLETED|0:0");
    assert_eq!(head.ok("sort resume.log"), "c1\nc2\nc3");
}

#[test]
fn a_program_that_outlasts_every_timeout_is_killed_with_its_children() {
    let head = Cluster::unstarted();
    let fail = program(&head, "fail", "");
    write_conf(
        &head,
        "sleep 600 & echo $! >child; wait",
        "",
        &format!("ResumeTimeout=2\nResumeFailProgram={fail}"),
    );
    head.ok("drover up --detach slurm.conf");
    let job = head.submit("-w c1", "true");
    head.until("cat fail.log", "c1");
    assert_eq!(head.ok("sinfo -h -n c1 -o '%t %E'"), "down~ ResumeTimeout reached");
    assert_has(&head.ok(&format!("scontrol show job {job}")), "Restarts=1");
    head.until("drover why c1 | grep -c 'ResumeProgram was killed after 2 s'", "1");
    head.until("cat /proc/$(cat child)/cmdline", "");
}

#[test]
fn a_call_that_was_made_and_never_recorded_is_not_made_again() {
    let head = Cluster::unstarted();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/power_saving/die_on_fork.rs");
    let mut rustc = std::process::Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(head.path("shim.so"));
    assert!(rustc.status().unwrap().success());
    write_conf(&head, "", "", "");
    for (moment, node, log) in [("before", "c1", "c1"), ("after", "c2", "c1\nc2")] {
        head.ok("LD_PRELOAD=$PWD/shim.so DIE_SWITCHES=$PWD drover up --detach slurm.conf");
        let controller = head.controller();
        head.write(moment, "");
        let _request = head.spawn(&format!("scontrol power up {node}"));
        crate::harness::wait_for("the controller to die", || !head.processes().contains(&controller));
        head.ok(&format!("rm {moment}"));
        head.resume();
        let said = if moment == "before" { "running ResumeProgram" } else { "already been run" };
        head.until(&format!("grep -c '{said} nodes=.{node}' $DROVER_DIR/controller.log"), "1");
        head.until("cat resume.log", log);
        head.crash();
    }
}

#[test]
fn nod_2_a_node_that_returns_elsewhere_takes_part_in_steps_at_once() {
    let Some(_) = two_other_users() else { return };
    isolated(|| {
        let _own_names = Mount::tmpfs(Path::new("/run"), 1);
        ip("link add switch up type bridge");
        let head = host(2);
        write_conf(&head, "", "", "");
        head.ok("drover up --detach --listen 10.0.0.2:6817 slurm.conf");
        let boot = |node: &str, number: u8| {
            head.until(&format!("sinfo -h -n {node} -o %t"), "alloc#");
            let (machine, join) = (host(number), head.ok(&format!("drover token --name {node}")));
            machine.ok(&format!("unshare --uts sh -c 'hostname host{number} && {join}'"));
            machine
        };
        // The script runs on c1, so the other node has to reach its `srun` at the new address.
        let run = |out: &str| sbatch(&head, &format!("-N2 -o {out}"), "srun -l hostname | sort");
        let job = run("first");
        let (first, _other) = (boot("c1", 11), boot("c2", 12));
        head.until_ended(job, "COMPLETED|0:0");
        assert_eq!(head.read("first"), "0: host11\n1: host12\n");

        head.ok("scontrol power down c1");
        first.ok("drover down");
        ip("link delete v11");
        let job = run("second");
        let _second = boot("c1", 21);
        head.until_ended(job, "COMPLETED|0:0");
        assert_eq!(head.read("second"), "0: host21\n1: host12\n");
        assert_has(&head.ok("scontrol show node c1"), "NodeAddr=10.0.0.21 NodeHostName=host21");
    });
}

#[test]
fn het_2_a_heterogeneous_job_on_dynamic_nodes_keeps_its_order_across_a_restart() {
    let head = start("", "", "PartitionName=joined");
    let _nodes = ["z9", "z10", "a1"].map(|name| head.joined(&format!("--name {name} --partition joined")));
    head.until("sinfo -h -p joined -o '%D %t'", "3 idle");
    let ranks = "srun --het-group=0,1 -l printenv SLURMD_NODENAME | sort";
    let script = format!("{ranks} >before\n{AWAIT_GATE}\n{ranks} >after");
    sbatch(&head, "-p joined -N2 -w z10,z9 : -p joined -w a1", &script);
    let (expected, layout) = ("0: z9\n1: z10\n2: a1", "squeue -h -o '%i %T %N'");
    head.until("cat before", expected);
    let running = head.ok(layout);
    head.crash();
    head.resume();
    assert_eq!(head.ok(layout), running);
    head.open_gate();
    head.until("cat after", expected);
    head.until("sacct -nXP --duplicates -o State", "COMPLETED\nCOMPLETED");
}

#[test]
fn nod_1_a_node_runs_its_reboot_program_once_and_keeps_its_drain_if_that_fails() {
    let head = Cluster::unstarted();
    let spool = head.dir.join("nodes/n1").display().to_string();
    let reboot = program(
        &head,
        "reboot",
        &format!("[ -e gate ] && rm {spool}/boot.id && kill $(cat {spool}/agent.pid)"),
    );
    let conf = |timeout: u32| {
        let node = "NodeName=n1 NodeHostname=localhost\nPartitionName=p Nodes=n1 Default=YES";
        head.write(
            "slurm.conf",
            format!("ClusterName=test\nRebootProgram=\"{reboot} now\"\nResumeTimeout={timeout}\n{node}"),
        );
    };
    conf(300);
    head.ok("drover up --detach slurm.conf && scontrol update NodeName=n1 State=DRAIN Reason=bios && scontrol reboot n1");
    head.until("cat reboot.log", "now");
    head.crash();
    head.resume();
    assert_eq!(head.ok("sinfo -h -o '%t %E'"), "boot^ bios : reboot issued");
    conf(1);
    head.ok("scontrol reconfigure");
    head.until("sinfo -h -o '%t %E'", "drain bios : reboot issued : reboot timed out");

    conf(300);
    head.open_gate();
    head.ok("scontrol reconfigure && scontrol reboot nextstate=resume ALL && srun true");
    assert_eq!(head.read("reboot.log"), "now\nnow\n");
}

#[test]
fn an_emulated_node_reboots_without_the_program() {
    let head = Cluster::unstarted();
    head.write(
        "slurm.conf",
        format!("{}RebootProgram={}", crate::harness::TWO_NODES, program(&head, "reboot", "")),
    );
    head.ok("drover up --detach --emulate slurm.conf");
    let before = head.agent("n1");
    head.ok("scontrol reboot asap n1 && srun -w n1 true");
    assert!(head.agent("n1") != before && !head.path("reboot.log").exists());
}
