//! The `.txt` files here are what Slurm 24.11.5 printed for this site, tree, usage and queue.
//! Its `gres/gpumem=0,gres/gpuutil=0`, which Drover does not track, has been taken out of them.

use std::ffi::OsString;

use drover_slurm::listing::Asked;
use drover_slurm::sprio::Sprio;
use drover_slurm::sshare::{self, Sshare};

use super::*;
use crate::Command;
use crate::Recollection;

const USERS: [&str; 5] = ["root", "daemon", "bin", "games", "nobody"];
const LONG: &str = "averyveryverylongaccountname";

fn config(state: &str, more: &str) -> ClusterConfig {
    let text = format!(
        "ClusterName=test\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100
        GresTypes=gpu\nLicenses=matlab:10\nAccountingStorageTRES=gres/gpu,license/matlab
        AccountingStorageEnforce=associations,limits,qos\nPriorityCalcPeriod=1\nPriorityDecayHalfLife=0
        PriorityUsageResetPeriod=YEARLY\nPriorityMaxAge=10\nPriorityWeightAssoc=700\nPriorityWeightJobSize=3000
        PriorityWeightFairshare=100000\nPriorityWeightPartition=1000\nPriorityWeightQOS=10000
        PriorityWeightTRES=CPU=1000,Mem=2000,GRES/gpu=3000,license/matlab=500,node=-40
        NodeName=n[1-3] CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=8000
        NodeName=g1 CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16000 Gres=gpu:a100:2
        PartitionName=DEFAULT DefaultTime=10 State={state}
        PartitionName=batch Nodes=n[1-3] Default=YES
        PartitionName=urgent Nodes=n[1-2] PriorityJobFactor=4
        PartitionName=gpu Nodes=g1 PriorityJobFactor=3 TRESBillingWeights=\"CPU=1.5,Mem=0.25G,GRES/gpu=2\"
        FirstJobId=25\n{more}"
    );
    let source = drover_slurm::conf::Source::new("slurm.conf", &text);
    let parsed = drover_slurm::conf::parse(&source, &|_| Err(std::io::ErrorKind::NotFound.into()));
    assert!(parsed.findings.problems.is_empty(), "{:?}", parsed.findings.problems);
    parsed.config
}

fn uid(name: &str) -> Option<Uid> {
    USERS.iter().position(|user| *user == name).map(|position| Uid(position as u32))
}

/// Each is a user, and then the flags.
fn submit_all(rig: &mut Rig, jobs: &str) {
    for line in jobs.split(';') {
        let (user, flags) = line.trim().split_once(' ').unwrap();
        let caller = Caller { uid: uid(user).unwrap(), is_admin: user == "root" };
        let command = Command::Submit {
            submission: Box::new(rig.submission(flags)),
            owner: Owner { user: user.into(), ..owner(caller) },
            user_entry: None,
            batch: Some(crate::BatchBlobs { script: blob("true"), invocation: blob("PATH=/bin") }),
            recalled: Recollection::new(),
        };
        rig.command(caller, command).expect(line);
    }
}

fn queue_after_use() -> Rig {
    let mut rig = Rig::new(config("UP", "PriorityWeightAge=6000"));
    let tree = format!(
        "root physics 6; root biology 3; physics theory 2; physics {LONG} parent; theory theory/nobody 1;
        theory theory/bin 1; {LONG} {LONG}/games parent; biology biology/daemon 1;
        biology biology/nobody/gpu 4; biology biology/nobody/batch 1"
    );
    plant(&mut rig, &tree);
    edit_qos(&mut rig, "silver", |qos| qos.usage_factor = 2.0.into());
    edit_association(&mut rig, "biology/daemon", |it| it.priority = Some(50));
    edit_association(&mut rig, "physics", |it| {
        it.priority = Some(20);
        it.group.tres_minutes = TresCounts([(Tres::Cpu, 100_000), (Tres::Memory, 900_000_000)].into());
    });
    let past = format!(
        "nobody -Atheory -n3; daemon -Abiology -n2 --qos=silver; bin -Atheory;
        nobody -Abiology -pgpu --gres=gpu:1 --mem=4096 -Lmatlab; games -A{LONG}"
    );
    submit_all(&mut rig, &past);
    for (seconds, job) in [(3, "26"), (1, "27"), (0, "28"), (2, "29"), (2, "25")] {
        rig.sleep(seconds);
        rig.exit(job, 0);
    }
    rig.configure(config("DOWN", "PriorityWeightAge=6000")).unwrap();
    // Slurm worked their priorities out when they had waited nine seconds, and the array eight.
    rig.sleep(43);
    let waiting = format!(
        "nobody -Atheory; bin -Atheory -n5; daemon -Abiology -N2 --mem=1000 --qos=silver -t20;
        bin -Atheory -pbatch,urgent --nice=30 -c2; nobody -Abiology -pgpu --gres=gpu:1 -Lmatlab:2 --qos=gold;
        games -A{LONG} --array=1-5; root -Aroot --exclusive -N2 --mem=0; root -Aroot --hold;
        root -Aroot --begin=now+1hour; root -Aroot --nice=-70 --ntasks-per-node=2 -N1-3;
        root -Aroot --priority=777; root -Aroot -pgpu -G2; root -Aroot --nice=1000000;
        nobody -Abiology -n2 --mem-per-cpu=1500 -t90"
    );
    submit_all(&mut rig, &waiting);
    rig.sleep(1);
    rig.update("35", JobChange::ResetAccrueTime);
    rig.sleep(30);
    rig
}

fn run(rig: &Rig, line: &str) -> String {
    let (snapshot, mut out) = (rig.engine.snapshot(), String::new());
    let arguments = Vec::from_iter(line.split(' ').skip(1).map(OsString::from));
    let mut sink = |text: &str| {
        out += text;
        Ok(())
    };
    if line.starts_with("sprio") {
        let Ok(Asked::Listing(sprio)) = Sprio::parse(&arguments, &|_| None, &uid) else { panic!("{line}") };
        let query = sprio.query(snapshot.config()).unwrap();
        let jobs = query.map(|query| snapshot.queue(ROOT, &query, rig.now).unwrap()).unwrap_or_default();
        sprio.write(&jobs, snapshot.config(), &mut sink).unwrap();
    } else {
        let caller = sshare::Caller { name: "root", user_name: &|_| None };
        let Ok(Asked::Listing(sshare)) = Sshare::parse(&arguments, &caller) else { panic!("{line}") };
        sshare.write(&snapshot.shares(), snapshot.config(), &mut sink).unwrap();
    }
    out
}

fn assert_agrees(rig: &Rig, recording: &str) {
    for exchange in recording.split("$ ").skip(1) {
        let (line, expected) = exchange.split_once('\n').unwrap();
        let printed = run(rig, line);
        assert!(printed == expected, "{line} printed\n{printed}and not\n{expected}");
    }
}

#[test]
fn sshare_and_sprio_agree_with_slurm_under_fair_tree() {
    assert_agrees(&queue_after_use(), include_str!("fair_tree.txt"));
}

#[test]
fn they_agree_under_the_classic_formula_with_size_relative_to_time() {
    let mut rig = queue_after_use();
    let flags = "PriorityFlags=NO_FAIR_TREE,SMALL_RELATIVE_TO_TIME\nFairShareDampeningFactor=2";
    rig.configure(config("DOWN", flags)).unwrap();
    assert_agrees(&rig, include_str!("classic.txt"));
}

#[test]
fn they_agree_when_oblivious_of_depth_with_raw_factors_and_after_a_restart() {
    let mut rig = queue_after_use();
    let flags = "PriorityFlags=DEPTH_OBLIVIOUS,NO_NORMAL_ALL\nPriorityFavorSmall=yes";
    rig.configure(config("DOWN", flags)).unwrap();
    rig.restart();
    assert_agrees(&rig, include_str!("depth_oblivious.txt"));
}
