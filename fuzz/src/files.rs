//! `slurm.conf` with its `gres.conf` and includes, and blueprints.

use std::io::ErrorKind;
use std::path::Path;

use drover_fixtures as fixtures;
use drover_model::{ClusterConfig, ClusterView};
use drover_slurm::conf::{self, Source};
use drover_slurm::display::Clock;

use crate::input::split;
use crate::messages;

/// NULs divide the input into the file, its `gres.conf`, and whatever it includes or its `topology.conf`.
pub fn conf(bytes: &[u8]) {
    let (main, rest) = split(bytes, 0);
    let (gres, included) = split(rest, 0);
    check("slurm.conf", main, &|path| match if path.ends_with("gres.conf") { gres } else { included } {
        [] => Err(ErrorKind::NotFound.into()),
        text => Ok(String::from_utf8_lossy(text).into()),
    });
}

pub fn blueprint(bytes: &[u8]) {
    check("cluster.yaml", bytes, &|_| Err(ErrorKind::NotFound.into()));
}

fn check(name: &str, text: &[u8], read: conf::ReadFile) {
    match drover_blueprint::parse(&Source::new(Path::new(name), &String::from_utf8_lossy(text)), read) {
        Err(problems) => assert!(problems.to_string().contains(name) || name.ends_with(".conf")),
        Ok(loaded) => {
            assert!(loaded.placeholders.iter().take(3).all(|it| it.to_string().contains(name)));
            let config = loaded.config;
            messages::survives_the_wire(&config);
            assert!(drover_blueprint::compare(&config, &config, &[], &[]).is_empty());
            drover_blueprint::compare(&ClusterConfig::default(), &config, &[], &[]).to_string();
            conf::show(
                &ClusterView { config: config.into(), ..fixtures::cluster() },
                &Clock::utc(fixtures::NOW),
                "root",
            );
        }
    }
}

pub fn conf_seeds() -> Vec<Vec<u8>> {
    const SITE: &str = "ClusterName=c\nNodeName=n1 Gres=gpu:2\nPartitionName=p Nodes=ALL\n";
    let whole = "ClusterName=lab # a note\nInclude more.conf\nNodeName=DEFAULT RealMemory=9 \\\n Sockets=2\n\
        NodeName=n[1-4] Features=\"a,b\" Gres=gpu:t4:2,shard:8\nNodeSet=s Feature=a\nDownNodes=n4 Reason=\"x y\"\n\
        PartitionName=p Nodes=s,n1 Default=YES MaxTime=1-0\0NodeName=n[1-4] Name=gpu Type=t4 File=/dev/nvidia[0-1] \
        Cores=0-1\0Licenses=a:2\nSchedulerParameters=bf_max_job_test=5\n";
    let line = |row: conf::Row| {
        let pair = format!("{}={}", row.key, row.option.unwrap_or("2"));
        match row.section {
            "Cluster" => format!("{SITE}{pair}"),
            "gres.conf" => format!("{SITE}\0Name=gpu {pair}"),
            "topology.conf" => {
                format!("{SITE}TopologyPlugin=topology/tree\0\0SwitchName=s Nodes=n1\nSwitchName=t {pair}")
            }
            section => format!("{SITE}{section}=x {pair}"),
        }
    };
    conf::keys().into_iter().map(line).chain([whole.into()]).map(Into::into).collect()
}

pub fn blueprint_seeds() -> Vec<Vec<u8>> {
    let anchored = "name: a\ncloud: {local: {machines: {m: &m {cpus: 4, memory: 7.5GiB, gpus: 2, shards_per_gpu: 2, \
        gres: {x: 1G}}, k: {<<: *m, sockets: 2, boot_time: 1h30m}}}}\npools: {p: {machines: [m, k], max: 3, min: 1}}\n\
        settings:\n  licenses: {tool: 2}\n  kill_wait: \"30s\"\n  backfill: false\n";
    let remote = |cloud: &str, pool: &str| {
        format!(
            "name: a\ncloud: {{{cloud}, public_addresses: no, behind_nat: yes, orphan_timeout: 1h, agents: {{aarch64: b/c}}, \
             endpoints: {{compute: 'http://[::1]:80/a', metadata: 'http://127.0.0.1:1'}}}}}}\nhead: {{}}\n\
             login: {{machine: m, architecture: aarch64}}\npools: {{p: {{machines: m, max: 2, retry_after: 5s, gpu_drivers: no, {pool}}}}}\n\
             storage: {{/a: {{managed: true}}, /a/b: {{lustre: 'h@tcp:i@tcp:/fs', options: [ro, flock]}}}}\n\
             prices: {{m: $0.5}}\nbudget: {{accounts: {{x: 1e3}}}}\n"
        )
    };
    let aws = remote(
        "aws: {region: us-east-1, profile: p, subnets: subnet-1, security_groups: sg-1, instance_profile: n",
        "image: ami-1, reservation: cr-1, zones: us-east-1-bos-1a, startup: \"a\\r\\nb\"",
    );
    let gcp = remote(
        "gcp: {project: my-lab, region: us-east1, subnet: s, network_tags: t, service_account: a@b.c",
        "image: projects/debian-cloud/global/images/family/d, reservation: projects/my-lab/reservations/r",
    );
    let oci = remote(
        "oci: {region: us-ashburn-1, compartment: ocid1.tenancy.oc1..a, security_groups: ocid1.networksecuritygroup.oc1..a",
        "image: ocid1.image.oc1..a, zones: ['Uocm:PHX-AD-1'], labels: {a: b}",
    );
    let varied = "vars: {n: 2, m: '${n}$${', k: 'FILL-IN: é'}\nname: a${n}\ncloud: {aws: {region: '${k}'}}\n\
        pools: {p: {machines: [FILL-IN: a type], max: '${n}', labels: {a: '${m}'}, startup: 'echo ${n'}}\n";
    let examples = [
        include_str!("../../examples/local.yaml"),
        include_str!("../../examples/aws.yaml"),
        include_str!("../../examples/gcp.yaml"),
        include_str!("../../examples/oci.yaml"),
        include_str!("../../crates/blueprint/samples/aws.yaml"),
        include_str!("../../crates/blueprint/samples/gcp.yaml"),
        include_str!("../../crates/blueprint/samples/oci.yaml"),
        include_str!("../../crates/blueprint/samples/local.yaml"),
    ];
    examples.into_iter().chain([anchored, varied, &aws, &gcp, &oci]).map(Into::into).collect()
}
