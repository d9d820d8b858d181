//! Where input and output go, and sharing them with `sattach`.

use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, send, two_other_users};

#[test]
fn input_goes_where_it_is_sent() {
    let cluster = Cluster::with_conf(TWO_NODES);
    for (name, text) in [("in", "file"), ("in.0", "zero"), ("in.1", "one")] {
        cluster.write(name, text);
    }
    for (input, expected) in [
        ("all", "0: hi|1: hi"),
        ("none", ""),
        ("1", "1: hi"),
        ("in", "0: file|1: file"),
        ("in.%t", "0: zero|1: one"),
    ] {
        assert_eq!(cluster.sorted(&format!("echo hi | srun -l -N2 -i {input} cat")), expected);
    }
    for option in ["", "--unbuffered"] {
        cluster.ok(&format!("head -c 3000000 /dev/urandom >data && srun {option} cat <data | cmp data"));
    }
}

#[test]
fn labels_are_padded_wherever_output_goes() {
    let cluster = Cluster::with_conf(TWO_NODES);
    assert_eq!(cluster.ok("srun -l -O -n11 -o 9 printf 'a\\nb'"), " 9: a\n 9: b");
    assert_eq!(cluster.ok("srun -l -O -n11 -o out.%t printf 'a\\nb' && cat out.3"), " 3: a\n 3: b");
}

#[test]
fn unbuffered_output_arrives_while_the_task_runs() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let mut srun = cluster.spawn("srun -u sed s/a/b/ >out");
    srun.type_in("a\n");
    cluster.until("cat out", "b");
    srun.finish().ok();
}

#[test]
fn sattach_shows_recent_and_new_output_and_takes_the_tasks_exit() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("task", &format!("echo early\n{AWAIT_GATE}\necho late\nexit $SLURM_PROCID"));
    let srun = cluster.spawn("srun -N2 ./task >out");
    cluster.until("cat out", "early\nearly");
    let layout = "Job step layout:\n\t2 tasks, 2 nodes (n[1-2])\n\n\tNode 0 (n1), 1 task(s): 0 \n\tNode 1 (n2), 1 task(s): 1";
    assert_eq!(cluster.ok("sattach --layout 1.0"), layout);
    cluster.run("sattach 1.1").fails_with("Invalid job id specified");

    let [all, one, leaves] = [("-l", "all"), ("--output-filter=1", "one"), ("", "leaves")]
        .map(|(options, file)| cluster.spawn(&format!("exec sattach {options} 1.0 >{file}")));
    cluster.until("cat all one leaves | wc -l", "5");
    send(leaves.pid(), Signal::SIGINT);
    leaves.finish();
    cluster.open_gate();
    assert_eq!([srun, all, one].map(|command| command.finish().code), [1; 3]);
    assert_eq!(cluster.sorted("cat all"), "0: early|0: late|1: early|1: late");
    assert_eq!([cluster.read("one"), cluster.read("out")], ["early\nlate\n", "early\nearly\nlate\nlate\n"]);
}

#[test]
fn sattach_types_to_the_task_that_it_names() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let srun = cluster.spawn("srun -l -n2 sh -c 'touch up.$SLURM_PROCID; exec cat' >out");
    cluster.until("echo up.*", "up.0 up.1");
    let sattach = cluster.spawn("echo typed | sattach --input-filter=1 1.0");
    cluster.until("cat out", "1: typed");
    srun.finish().ok();
    assert_eq!(sattach.finish().ok(), "typed");
    assert_eq!(cluster.read("out"), "1: typed\n");
}

#[test]
fn only_a_job_s_owner_reaches_its_streams_and_nodes() {
    let Some([owner, other]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.run_as(&owner, &format!("sbatch --wrap \"srun sh -c 'touch up; {AWAIT_GATE}'\"")).ok();
    cluster.until("ls up", "up");
    cluster.run_as(&other, "sattach 1.0").fails_with("Access/permission denied");
    cluster.run_as(&other, "sbcast -j 1 slurm.conf copy").fails_with("Access/permission denied");

    cluster.ok("mkdir closed && sbcast -j 1 slurm.conf copy");
    assert_eq!(cluster.ok("stat -c %U copy"), owner.name);
    assert_eq!(cluster.run_as(&owner, "sbcast -j 1 slurm.conf closed/copy").code, nix::libc::EACCES);
}
