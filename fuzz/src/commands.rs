//! The command lines and format strings of the commands that list and control.

use std::sync::Arc;

use drover_engine::Command as Order;
use drover_fixtures as fixtures;
use drover_model::accounting::{Actor, AdminLevel, Tree};
use drover_model::{Exit, Gid, HistoryRecord, JobFilter, JobId, JobRef, JobView, Outcome, StepNumber, Uid};
use drover_slurm::display::Clock;
use drover_slurm::listing::Asked;
use drover_slurm::scontrol::{self, Command};
use drover_slurm::sinfo::{self, Sinfo, Viewer};
use drover_slurm::sprio::{self, Sprio};
use drover_slurm::squeue::{self, Squeue};
use drover_slurm::sshare::{self, Sshare};
use drover_slurm::{Failure, sacct, sacctmgr, sattach, sbcast, scancel, scrontab, sdiag, sstat, strigger};

use drover_model::{SizeClass, UsageLine};
use drover_slurm::sreport;

use crate::cluster::{ADMIN, Cluster};
use crate::input::{self, Input, each_option, user};

fn jobs() -> Vec<JobView> {
    let running = fixtures::running(1, &["n1", "n2"]);
    let steps = vec![Arc::new(fixtures::step(&running, StepNumber::Numbered(0)))];
    let ended = fixtures::ended(fixtures::running(3, &["n3"]), Outcome::Failed, Exit::Code(2));
    let others = [fixtures::array(2, [1, 2, 3, 7], Some(2)), ended].map(fixtures::view);
    std::iter::once(JobView { steps, ..fixtures::view(running) }).chain(others).collect()
}

fn clock(input: &Input) -> Clock {
    Clock::new(fixtures::NOW, jiff::tz::TimeZone::UTC, input.variable("SLURM_TIME_FORMAT").as_deref())
}

pub fn list(bytes: &[u8]) {
    let _ = write_listing(&Input::read(bytes));
}

fn write_listing(input: &Input) -> Result<(), Failure> {
    let (arguments, variable, clock) = (&input.arguments, &|name: &str| input.variable(name), clock(input));
    let (cluster, nodes) =
        (fixtures::cluster(), [fixtures::busy(fixtures::node("n1"), 2), fixtures::gpu_node("g1")]);
    match input.command {
        b"sinfo" => {
            let Asked::Listing(mut sinfo) = Sinfo::parse(arguments, variable)? else { return Ok(()) };
            let viewer = Viewer { uid: Uid(1000), clock: &clock, user_name: &|uid| uid.to_string() };
            sinfo.write(&cluster, &nodes, &viewer, &mut |_| Ok(()))
        }
        b"sacct" => {
            let gid = &|name: &str| name.parse().ok().map(Gid);
            let surroundings = sacct::Surroundings { clock, user: Uid(1000), variable, uid: &user, gid };
            let sacct::Plan::Report(report) = sacct::parse(arguments, &surroundings)? else { return Ok(()) };
            let record = |JobView { job, steps, .. }| HistoryRecord {
                job,
                steps: steps.into_iter().map(Arc::unwrap_or_clone).collect(),
            };
            report.query("test");
            let selected = report.select(jobs().into_iter().map(record).collect(), &surroundings.clock);
            report.write_table(&selected, "test", &surroundings, |_| Ok(()))
        }
        b"sreport" => {
            let (gid, proper_name) = (&|name: &str| name.parse().ok().map(Gid), &|_: &str| None);
            let surroundings = sreport::Surroundings { clock, variable, uid: &user, gid, proper_name };
            let (mut session, words) = sreport::Session::parse(arguments, &surroundings)?;
            if let sreport::Plan::Report(report) = session.command(&words, &surroundings)? {
                let class = SizeClass { account: "root".into(), wckey: None, cpus: 2 };
                report.render(&cluster.config, &[UsageLine::Size(class, Default::default())], &surroundings);
            }
            Ok(())
        }
        b"sdiag" => {
            sdiag::parse(arguments, variable)?.report(&Default::default(), &clock, &|uid| uid.to_string());
            Ok(())
        }
        b"sprio" => {
            let Asked::Listing(sprio) = Sprio::parse(arguments, variable, &user)? else { return Ok(()) };
            sprio.query(&cluster.config)?;
            sprio.write(&[fixtures::ranked(fixtures::pending(4), 0.5)], &cluster.config, &mut |_| Ok(()))
        }
        b"sshare" => {
            let caller = sshare::Caller { name: "root", user_name: &|_| None };
            let Asked::Listing(sshare) = Sshare::parse(arguments, &caller)? else { return Ok(()) };
            sshare.remarks();
            sshare.write(&fixtures::shares(), &cluster.config, &mut |_| Ok(()))
        }
        b"sstat" => {
            let sstat::Plan::Report(report) = sstat::parse(arguments)? else { return Ok(()) };
            report.header();
            report.line(&jobs()[0].steps[0], &[42]);
            report.targets.iter().try_for_each(|target| report.choose(target, &jobs()).map(drop))
        }
        b"sacctmgr" => {
            let ((mode, words), tree) = (sacctmgr::parse(arguments)?, Tree::default());
            let is_login = |name: &str| user(name).is_some();
            let change = |edit: &sacctmgr::Edit| {
                let actor = Actor { name: None, level: AdminLevel::Administrator };
                match tree.draft(actor, cluster.config.settings.policy.tracked_tres(), &edit.change) {
                    Ok(draft) => drop(edit.describe(&draft.report(), "test")),
                    Err(objection) => drop(sacctmgr::objections::setback(&objection, &edit.change, "test")),
                }
            };
            match sacctmgr::plan(&words, &mode, &is_login)? {
                sacctmgr::Plan::Show(listing) => {
                    drop(listing.render(&cluster, &tree.items(&listing.users()).collect(), &nodes, &is_login))
                }
                sacctmgr::Plan::History(asked) => {
                    let user_name = &|uid: Uid| uid.to_string();
                    let surroundings = sacctmgr::history::Surroundings { clock, uid: &user, user_name };
                    asked.parse(&surroundings)?.render("test", Vec::new(), &[], &surroundings);
                }
                sacctmgr::Plan::Edit(edit) => change(&edit),
                // The file's name stands for its text.
                sacctmgr::Plan::Load(load) => change(&load.read(&load.file.replace(';', "\n"), &is_login)?),
                sacctmgr::Plan::Instances(listing) => drop(listing.render("test", &[], &nodes, &clock)?),
                _ => {}
            }
            Ok(())
        }
        _ => {
            let caller = squeue::Caller { uid: Uid(1000), variables: variable, find_user: &user };
            let Asked::Listing(mut squeue) = Squeue::parse(arguments, &caller)? else { return Ok(()) };
            squeue.choose_nodes(&nodes, "n1")?;
            squeue.query();
            squeue.write(&mut jobs(), Some(&cluster), &clock, &mut |_| Ok(()))
        }
    }
}

pub fn listing_seeds() -> Vec<Vec<u8>> {
    [
        input::lines(&[
            "squeue -o %.18i|%9P%j%%%all -S -t,+i -t all -j 1,2_[1-3] -w n[1-2] $SLURM_BITSTR_LEN=4",
            "squeue -O jobid:.10|,StartTime:,tres-alloc:40 -r $SLURM_TIME_FORMAT=%a%-5d%T",
            "squeue -s -o %i%M%N",
            "sinfo -N -o %#P%.5a%10T%C%G -S #P,-t -t idle&~drain,mix",
            "sinfo -O nodelist:9,gresused:.20",
            "sacct -j 1.0,2_3,3+0 -o JobID%-20,MaxRSS%5,ALL -S now-1day -E 12:00 -s R,F --units=G -i 1-2",
            "sreport -t minper -T gres/gpu job sizes grouping=2,4 start=now-2days format=Account%-9",
            "sacctmgr show event start=now-1day nodes=n[1-2] states=down format=State%3,Duration",
            "sprio -o %.15i|%9y%T%z -S -Y,u -j 4,2_1 -p batch",
            "sshare -al -A root -u 0 -o account%-3,levelfs%7,grptresraw",
            "sstat -j 1.0 -o JobID%9,AveCPU -P",
            "sacctmgr -nP show assoc where user=alice format=Cluster%9,User",
            "sacctmgr add user ann account=root partition=a wckey=k qos+=normal maxtres=cpu=1,mem=1.5G",
            "sacctmgr modify qos normal set flags+=NoDecay maxwall=1-2 preempt=normal",
            "sacctmgr load file=Cluster-test;Account-'a''b':GrpWall=1:00;Parent-a'b;User-u:Coordinator=root",
        ]),
        each_option("squeue", squeue::OPTIONS, ""),
        each_option("sinfo", sinfo::OPTIONS, ""),
        each_option("sprio", sprio::OPTIONS, ""),
        each_option("sshare", sshare::OPTIONS, ""),
        each_option("sacct", sacct::OPTIONS, ""),
        each_option("sdiag", sdiag::OPTIONS, ""),
        each_option("sstat", sstat::OPTIONS, "\n-j1"),
    ]
    .concat()
}

pub fn control(bytes: &[u8]) {
    let _ = obey(&Input::read(bytes));
}

fn obey(input: &Input) -> Result<(), Failure> {
    let (arguments, variable) = (&input.arguments, &|name: &str| input.variable(name));
    let file = String::from_utf8_lossy(input.file);
    match input.command {
        b"scancel" => {
            let read_file = &|_: &str| Ok(file.to_string());
            let surroundings = scancel::Surroundings { variable, uid: &user, own_uid: Uid(1000), read_file };
            if let scancel::Parsed::Run(scancel, _) = scancel::parse(arguments, &surroundings)? {
                for order in scancel.orders() {
                    let _ = (order.reaches(&jobs()).count(), order.missing(&jobs()));
                }
            }
            Ok(())
        }
        b"strigger" => match strigger::parse(arguments, &user)? {
            strigger::Parsed::Run(_, asked) => asked.request(&|_| true).map(drop),
            strigger::Parsed::Print(_) => Ok(()),
        },
        b"scrontab" => {
            scrontab::parse(arguments)?;
            scrontab::read(&file, drover_model::RequestKey([0; 16]), &crate::submit::caller(Vec::new()))
                .map(drop)
        }
        b"sattach" => sattach::parse(arguments).map(drop),
        b"sbcast" => sbcast::parse(arguments, variable).map(drop),
        _ => {
            let scontrol::Parsed::Run { mut words, .. } = scontrol::parse(arguments, variable)? else {
                return Ok(());
            };
            words.extend(scontrol::words(&file));
            let surroundings = scontrol::Surroundings {
                clock: &clock(input),
                uid: &user,
                is_group: &|name| name == "staff",
            };
            Command::parse(&words, &surroundings)?.into_iter().for_each(carry_out);
            Ok(())
        }
    }
}

fn carry_out(command: Command) {
    let action = match command {
        Command::Act(_, action) => action,
        Command::UpdateJobs(update) => drover_model::JobAction::Update(update.changes),
        Command::Reserve(order, _) => {
            return change(|_| Some(Order::Reserve((*fixtures::pending(1).owner).clone(), order)));
        }
        Command::Site(site) => {
            return change(|config| Some(Order::ChangeSite(site.change(config).ok()?.value)));
        }
        _ => return,
    };
    let mut cluster = Cluster::new();
    for job in [1, 2] {
        let filter = Box::new(JobFilter::only(JobRef::Id(JobId(job))));
        cluster.command(ADMIN, Order::Act { filter, action: action.clone(), recalled: Default::default() });
    }
    cluster.finish();
}

fn change(order: impl FnOnce(&drover_model::ClusterConfig) -> Option<Order>) {
    let mut cluster = Cluster::new();
    order(&crate::cluster::SETUP.config).into_iter().for_each(|order| cluster.command(ADMIN, order));
    cluster.finish();
}

pub fn control_seeds() -> Vec<Vec<u8>> {
    let keys = |target: &str, names: Vec<&str>| {
        Vec::from_iter(
            names.into_iter().map(|key| format!("scontrol\nupdate\n{target}\n{key}=2").into_bytes()),
        )
    };
    [
        input::lines(&[
            "scontrol -o\0update JobId=1_[2-3] TimeLimit+=1:00 Comment=\"a b\" StartTime=now+5minutes",
            "scontrol update NodeName=n[1-2] State=DRAIN Reason=fan ResumeAfter=5",
            "scontrol show hostlistsorted n2,n1",
            "scontrol show assoc_mgr users=ann,bob flags=assoc,qos",
            "scontrol update JobId=1 Switches=2@1:00 Extra=a>1&(b=x|c!=2)",
            "scontrol create reservation StartTime=now Duration=60 Users=alice NodeCnt=1 Flags=DAILY,IGNORE_JOBS,REPLACE",
            "scontrol create ReservationName=r StartTime=now+5 EndTime=tomorrow Groups=staff TRES=cpu=2,gres/gpu=1 Flags=MAINT",
            "scontrol update ReservationName=r Duration+=5 Users-=alice Nodes=+n1,-n2",
            "scontrol create PartitionName=p Nodes=ALL MaxTime=30 Default=YES",
            "scontrol create NodeName=d[1-2] CPUs=2 State=FUTURE",
            "scontrol requeuehold State=SpecialExit 1,2",
            "scancel -s USR1 -t R -u alice 1.0 2_[1-3] 3+1",
            "scancel -w ./nodes\0n[1-2]",
            "strigger --set -j 1 -t -d -nn[1-2] -o -60 --flags=perm -p /bin/true",
            "scrontab -u alice -\0A=b\n#SCRON -t 5 -J 'a b'\n1-5,30 8-17/2 * jan wed $A/x\n@daily true",
            "sattach --output-filter=1 1.0",
            "sbcast -j 1.0 --size=1M --compress=lz4 a /tmp/b",
        ]),
        scontrol::COMMANDS.iter().map(|word| format!("scontrol\n{}\n1", word.name).into()).collect(),
        scontrol::ENTITIES.iter().map(|word| format!("scontrol\nshow\n{}\n1", word.name).into()).collect(),
        keys("JobId=1", scontrol::JOB_KEYS.iter().map(|key| key.name).collect()),
        keys("NodeName=n1", scontrol::NODE_KEYS.iter().map(|key| key.name).collect()),
        keys("StepId=1.0", scontrol::STEP_KEYS.iter().map(|key| key.name).collect()),
        each_option("scancel", scancel::OPTIONS, "\n1"),
        each_option("strigger", strigger::OPTIONS, "\n--get"),
        each_option("sbcast", sbcast::OPTIONS, "\na\nb"),
    ]
    .concat()
}
