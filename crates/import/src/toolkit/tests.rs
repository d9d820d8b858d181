use drover_model::{Market, MiB, MountSource, TimeLimit};

use crate::tests::{Outcome, attempt, refusal};

const SAMPLE: &str = include_str!("../../fixtures/toolkit.yaml");

fn of(text: &str) -> Outcome {
    attempt(&[("t.yaml", text)], &[("setup.sh", "echo set up\r\n")]).unwrap()
}

#[test]
fn a_nodeset_takes_settings_then_variables_then_defaults() {
    let it = of(SAMPLE);
    let (gpu, plain) = (it.pool("gpu"), it.pool("plain"));
    assert_eq!((gpu.min, gpu.max, gpu.weight, &gpu.search.markets[..]), (3, 84, 7, &[Market::Spot][..]));
    assert_eq!(gpu.search.zones, ["europe-west4-b".into(), "europe-west4-a".into()]);
    assert_eq!((gpu.idle_timeout.as_secs(), gpu.boot_timeout.as_secs()), (60, 900));
    let build = &gpu.build;
    assert_eq!((build.image.as_deref(), build.boot_disk_size), (Some("baked"), Some(MiB(80 << 10))));
    assert_eq!((build.local_ssds, build.scratch.as_deref()), (2, Some("/mnt/fast")));
    assert_eq!((build.fast_network, build.one_thread_per_core, build.compact), (true, false, false));
    assert_eq!(build.gpus.as_ref().map(|it| (&*it.kind, it.count)), Some(("nvidia-tesla-t4", 2)));
    assert_eq!(Vec::from_iter(build.labels.values()), ["bio", "ml"]);
    assert_eq!(
        (plain.max, &plain.machines[..], plain.search.zones.len()),
        (10, &["c2-standard-60".into()][..], 1)
    );
    assert!(plain.build.one_thread_per_core && plain.build.compact && plain.build.startup.is_none());
}

#[test]
fn the_controller_gathers_the_cluster() {
    let it = of(SAMPLE);
    let (config, foundation) = (&it.loaded.config, it.loaded.foundation.as_ref().unwrap());
    assert_eq!((&*config.name, config.settings.backfill_depth), ("north-lab", 7));
    assert_eq!(config.account().unwrap().subnets, ["labnet"]);
    let (ml, all) = (it.partition("ml"), it.partition("all"));
    assert_eq!((ml.is_default, ml.exclusive, ml.max_time), (true, true, TimeLimit::Minutes(36 * 60)));
    assert_eq!((all.exclusive, all.pools.len()), (false, 2));
    let sources = Vec::from_iter(config.storage.iter().map(|it| it.source.clone()));
    assert_eq!(
        sources,
        [MountSource::Managed, MountSource::Lustre("10.0.0.9@tcp:/fs".into()), MountSource::Head]
    );
    assert_eq!(foundation.managed_storage["/apps"], Some(2560));
    let (head, login) = (&foundation.head.host, foundation.login.as_ref().unwrap());
    assert_eq!((&*head.machine, head.boot_disk_gib, head.public), ("n2-standard-8", 80, false));
    assert_eq!(head.startup.as_deref(), Some("#!/bin/bash\necho ${HOME}\n"));
    assert_eq!((login.count, login.host.public), (2, true));
    assert_eq!(foundation.backend.as_ref().unwrap().settings["prefix"], "drover/north-lab");
    assert_eq!(it.blanks(), ["cloud.gcp.project"]);
}

#[test]
fn all_that_is_dropped_is_listed_with_its_line() {
    let it = of(SAMPLE);
    let dropped = it.report.iter().filter_map(|line| line.strip_prefix("dropped: t.yaml:"));
    let dropped = Vec::from_iter(dropped.map(|line| Vec::from_iter(line.split(": ").take(2)).join(" ")));
    let expected = [
        "13 vars.unused",
        "16 terraform_backend_defaults.configuration.prefix",
        "16 terraform_backend_defaults.configuration.credentials",
        "23 apps",
        "42 the module board (dashboard)",
        "57 gpu.settings.additional_disks",
        "61 gpu.settings.enable_oslogin",
        "86 SchedulerParameters=defer",
    ];
    assert_eq!(dropped, expected);
    assert!(!format!("{}{:?}", it.text, it.report).contains("hunter2"));
}

#[test]
fn runners_become_one_script_in_which_their_text_stays_text() {
    let it = of(SAMPLE);
    let expected = "#!/bin/bash\nset -e\ncd \"$(mktemp -d)\"\n\n\
        mkdir -p \"/etc/it's here\"\ncat >\"/etc/it's here/motd\" <<'END_'\nEND\n${HOME} north\nEND_\n\n\
        cat >./go.sh <<'END'\n#!/bin/bash\necho $(date) $(hostname) $(uname -r)\nEND\nchmod u+x ./go.sh\n./go.sh --fast\n";
    assert_eq!(it.pool("gpu").build.startup.as_deref(), Some(expected));
    it.reports("note: t.yaml:40: a `$(` in this value starts no expression");

    let staged = |name| {
        of(&SAMPLE.replace(
            "content: \"END\\n${HOME} $(vars.site)\"",
            &format!("source: $(ghpc_stage(\"{name}\"))"),
        ))
    };
    assert!(
        staged("setup.sh")
            .pool("gpu")
            .build
            .startup
            .as_ref()
            .unwrap()
            .contains("<<'END'\necho set up\nEND\n")
    );
    assert!(staged("absent.sh").blanks().contains(&"pools.gpu.startup"));
}

#[test]
fn what_only_a_deployment_knows_is_a_placeholder() {
    let text = SAMPLE.replace("$(hostname)", "$(vars.project_id)").replace("n1-standard-8", "$(file(\"a\"))");
    let it = of(&text.replace("[1] * 2 + 1", "[9]"));
    assert_eq!(
        it.blanks(),
        ["cloud.gcp.project", "pools.gpu.machines", "pools.gpu.max", "pools.gpu.startup"]
    );
    assert!(it.text.contains("echo $(date) $(vars.project_id)"));
}

#[test]
fn a_deployment_file_fills_the_variables_in_any_order() {
    let deployment = ("d.yaml", "vars: { project_id: my-project, site: south }");
    for files in [[("t.yaml", SAMPLE), deployment], [deployment, ("t.yaml", SAMPLE)]] {
        let it = attempt(&files, &[]).unwrap();
        assert_eq!((&*it.loaded.config.name, it.blanks().len()), ("south-lab", 0));
        assert_eq!(it.pool("gpu").search.markets, [Market::OnDemand]);
    }
}

#[test]
fn in_version_5_the_partition_places_its_node_groups() {
    let it = of(include_str!("../../fixtures/toolkit-v5.yaml"));
    let (near, far, plain) = (it.pool("cards"), it.pool("cards-2"), it.pool("plain"));
    assert_eq!(it.partition("far").pools, ["cards-2".into()]);
    assert_eq!([near.max, far.max, plain.max], [4, 4, 20]);
    assert_eq!(near.search.zones, ["us-central1-a".into(), "us-central1-b".into()]);
    assert_eq!(far.search.zones, ["us-central1-f".into()]);
    assert_eq!(near.build.gpus.as_ref().map(|it| it.count), Some(2));
    assert_eq!(near.build.image.as_deref(), Some("projects/our-images/global/images/family/baked"));
    assert_eq!(near.build.startup.as_deref(), Some("#!/bin/bash\necho hello\n"));
    assert!(far.build.startup.is_none() && !plain.build.compact);
    let (account, foundation) = (it.loaded.config.account().unwrap(), it.loaded.foundation.as_ref().unwrap());
    assert_eq!(account.subnets, ["default"]);
    assert_eq!(account.public_addresses, Some(true));
    assert_eq!(account.node_identity.as_deref(), Some("nodes@my-project.iam.gserviceaccount.com"));
    assert!(foundation.managed_storage.contains_key("/data") && foundation.head.host.public);
    let login = &foundation.login.as_ref().unwrap().host;
    assert_eq!((&*login.machine, login.public), ("n2-standard-4", false));
}

#[test]
fn local_ssds_make_way_for_storage_at_scratch() {
    let text = SAMPLE.replace("local_ssd_filesystem: { mountpoint: /mnt/fast }", "");
    let it = of(&text.replace("local_mount: /apps", "local_mount: /scratch"));
    assert_eq!(it.pool("gpu").build.scratch.as_deref(), Some("/mnt/localssd"));
}

#[test]
fn a_shared_subnet_is_kept() {
    let path = "projects/host-project/regions/europe-west4/subnetworks/lab";
    let link = format!("subnetwork_self_link: 'https://www.googleapis.com/compute/v1/{path}'");
    for settings in [link.as_str(), "subnetwork_name: lab, project: host-project"] {
        let text = SAMPLE.replace("pre-existing-vpc", "pre-existing-subnetwork");
        let it = of(&text.replace("network_name: labnet", settings));
        assert_eq!(it.loaded.config.account().unwrap().subnets, [path]);
    }
}

#[test]
fn variables_that_loop_or_explode_are_refused() {
    let doubling = String::from_iter((0..40).map(|n| format!("  v{}: $(vars.v{n})$(vars.v{n})\n", n + 1)));
    for vars in ["  a: $(vars.b)\n  b: [$(vars.a)]".to_owned(), format!("  v0: xx\n{doubling}")] {
        assert!(refusal(&[("t", &format!("blueprint_name: a\nvars:\n{vars}"))]).contains("refer to itself"));
    }
}
