//! Drover's own commands.

use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, one_pool, send, wait_for};

#[test]
fn with_no_file_this_machine_is_the_node_and_accounting_needs_no_set_up() {
    let cluster = Cluster::unstarted();
    cluster.resume();
    assert_eq!(cluster.ok("sinfo -h -o '%N %t'"), cluster.ok("echo $(uname -n | cut -d. -f1) idle"));
    let job = cluster.submit("--hold", "true");
    assert_eq!(cluster.ok(&format!("sacct -nXP -j {job} -o JobID,State")), format!("{job}|PENDING"));
    assert_eq!(cluster.ok("sacctmgr -nP show cluster format=Cluster"), "drover");
    cluster.ok(&format!("scontrol release {job}"));
    cluster.until_ended(job, "COMPLETED|0:0");
}

#[test]
fn in_the_foreground_sigterm_leaves_jobs_running_and_sigint_ends_them() {
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", TWO_NODES);
    let up = || {
        let controller = cluster.spawn("exec drover up --emulate slurm.conf");
        cluster.until("sinfo -h -o %D", "2");
        controller
    };
    let controller = up();
    let survivor = cluster.submit("", &format!("echo once >> ran; {AWAIT_GATE}"));
    let victim = cluster.submit("", "sleep 3600");
    cluster.until_state(victim, "RUNNING");
    send(controller.pid(), Signal::SIGTERM);
    controller.finish().ok();

    let controller = up();
    cluster.open_gate();
    cluster.until_ended(survivor, "COMPLETED|0:0");
    assert_eq!(cluster.read("ran"), "once\n");
    send(controller.pid(), Signal::SIGINT);
    controller.finish().ok();
    cluster.until_no_process_is_left();
}

#[test]
fn a_second_up_is_refused_and_disturbs_nothing() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let controller = cluster.controller();
    cluster.run("drover up --detach").fails_with("already running");
    assert_eq!(cluster.controller(), controller);
    cluster.ok("sbatch --wait --wrap true");
}

#[test]
fn up_with_a_bad_file_starts_nothing() {
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", format!("{TWO_NODES}NoSuchKey=1\n"));
    cluster.run("drover up --detach slurm.conf").fails_with("NoSuchKey");
    assert!(!cluster.dir.exists());
    for line in ["drover env", "drover down", "drover why 1"] {
        cluster.run(line).fails_with(cluster.dir.to_str().unwrap());
    }
}

#[test]
fn any_folder_will_do_and_env_leads_a_shell_to_it() {
    for name in ["it's a \"$folder\"\n*é%j", &format!("{0}/{0}", "long".repeat(50))] {
        let mut cluster = Cluster::unstarted();
        cluster.dir = cluster.path(name);
        cluster.write("cluster.yaml", one_pool("", "max: 1", ""));
        cluster.ok(
            r#"mkdir -p "$DROVER_DIR/bin"; echo mine | tee "$DROVER_DIR/notes" > "$DROVER_DIR/bin/tool""#,
        );
        cluster.ok(r#"folder=$DROVER_DIR; unset DROVER_DIR; PATH=${PATH%%:*}:/usr/bin:/bin
            drover up --detach --dir "$folder" cluster.yaml && eval "$(drover env --dir "$folder")" &&
            sbatch --wait -o out --wrap 'sinfo -h -o %N'"#);
        assert_eq!(cluster.read("out"), "cpu-1\n");
        cluster.ok("drover down");
        assert_eq!(cluster.ok(r#"cat "$DROVER_DIR/notes" "$DROVER_DIR/bin/tool""#), "mine\nmine");
        cluster.until_no_process_is_left();
    }
}

#[test]
fn clusters_run_side_by_side_and_keep_their_ports() {
    let [one, other] = [(); 2].map(|()| Cluster::with_conf(TWO_NODES));
    let url = r#"eval "$(drover env)"; echo $SLURMRESTD_URL"#;
    let before = one.ok(url);
    assert_has(&before, "http://127.0.0.1:");
    assert_ne!(other.ok(url), before);
    one.submit("--hold", "true");
    assert_eq!(other.ok("squeue -h"), "");
    one.crash();
    one.resume();
    assert_eq!(one.ok(url), before);
}

#[test]
fn a_script_knows_its_cluster_whatever_is_exported() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let script = format!("echo $SLURM_CLUSTER_NAME; {}/bin/sinfo -h -o %R", cluster.dir.display());
    for export in ["ALL", "NONE", "NIL"] {
        cluster.submit(&format!("--wait --export={export} -o {export}.out"), &script);
        assert_eq!(cluster.read(&format!("{export}.out")), "test\nmain\n", "{export}");
    }
}

#[test]
fn down_ends_every_process_and_keeps_the_state_even_after_a_crash() {
    for crash in [false, true] {
        for cluster in [Cluster::with_conf(TWO_NODES), Cluster::with_blueprint(&one_pool("", "max: 2", ""))] {
            let running =
                cluster.submit("", "trap '' TERM; setsid sleep 3600 & echo yes > started; sleep 3600");
            let held = cluster.submit("--hold", "true");
            cluster.until("cat started", "yes");
            if crash {
                cluster.crash();
            }
            // By another path than the one that it was started with.
            cluster.ok("ln -s $DROVER_DIR link; drover down --dir link");
            cluster.until_no_process_is_left();
            assert_ne!(cluster.run("squeue").code, 0);
            cluster.ok("drover down");

            cluster.resume();
            assert_eq!(cluster.ok("squeue -h -o %i"), held.to_string());
            assert_has(&cluster.ok(&format!("sacct -nXP -j {running} -o State")), "CANCELLED");
        }
    }
}

#[test]
fn down_ends_nodes_that_have_gone_silent() {
    let elastic = Cluster::with_blueprint(&one_pool("", "max: 1", "node_timeout: never"));
    for cluster in [elastic, Cluster::with_conf(TWO_NODES)] {
        cluster.submit("", "echo yes > started; sleep 3600");
        cluster.until("cat started", "yes");
        let agents = cluster.instances().into_iter().chain(cluster.agent("n1"));
        agents.for_each(|agent| send(agent, Signal::SIGSTOP));
        cluster.ok("drover down");
        cluster.until_no_process_is_left();
    }
}

#[test]
fn shell_takes_its_commands_exit_code_and_leaves_nothing() {
    let cluster = Cluster::unstarted();
    cluster.write("cluster.yaml", one_pool("", "max: 2", ""));
    let output = cluster.run(
        "drover shell cluster.yaml -- sh -c \
         'sbatch -Q --wait -N2 -o out --wrap \"printenv SLURM_JOB_NODELIST\"; cat out; rm out
          sbatch -Q -o /dev/null --wrap \"sleep 3600\"; exit 42'",
    );
    assert_eq!((output.code, &*output.stdout), (42, "cpu-[1-2]\n"), "{output:?}");
    assert_eq!(cluster.run("drover shell -- no-such-program").code, 127);

    cluster.run("drover shell sinfo").fails_with("drover shell -- sinfo");

    let mut interactive = cluster.spawn("drover shell cluster.yaml");
    interactive.type_in("sinfo -h -o %N\n");
    assert_eq!(interactive.finish().ok(), "cpu-[1-2]");

    let signalled = cluster.spawn("exec drover shell -- sh -c 'touch started; exec sleep 3600'");
    wait_for("the command to start", || cluster.path("started").exists());
    send(signalled.pid(), Signal::SIGTERM);
    assert_eq!(signalled.finish().code, 128 + Signal::SIGTERM as i32);

    cluster.until_no_process_is_left();
    assert_eq!(cluster.ok("ls"), "cluster.yaml\nstarted");
}

#[test]
fn check_names_every_problem_with_its_line() {
    let cluster = Cluster::unstarted();
    cluster.write("good.yaml", one_pool("", "max: 2", ""));
    assert_has(&cluster.ok("drover check good.yaml"), "is valid");
    cluster.write("bad.yaml", one_pool("colour: red", "max: lots", ""));
    let output = cluster.run("drover check bad.yaml");
    output.fails_with("bad.yaml:2").fails_with("colour").fails_with("bad.yaml:3");
    assert_eq!(output.code, 1);
}

#[test]
fn why_explains_waits_failures_and_nodes() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let failed = cluster.submit("", "exit 3");
    cluster.until_ended(failed, "FAILED|3:0");
    cluster.ok("scontrol update NodeName=n2 State=DRAIN Reason='bad fan'");
    let running = cluster.submit("-c4", "sleep 3600");
    cluster.until_state(running, "RUNNING");
    let job = |options: &str| cluster.submit(options, "true").to_string();
    for (subject, words) in [
        (failed.to_string(), "exit code 3"),
        (failed.to_string(), &*format!("work/slurm-{failed}.out")),
        (running.to_string(), "running on n1"),
        (job("-w n1"), "busy"),
        (job("--hold"), "scontrol release"),
        (job(&format!("-d afterok:{failed}")), "never start"),
        (job("-w n2"), "bad fan"),
        ("n2".into(), "State=RESUME"),
    ] {
        assert_has(&cluster.ok(&format!("drover why {subject}")), words);
    }
    cluster.run("drover why 999").fails_with("no job 999");
    cluster.run("drover why n9").fails_with("sinfo -N");
}
