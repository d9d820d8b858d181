//! Whole command lines, against a small cluster.

mod changes;
mod files;

use std::ffi::OsString;

use drover_model::accounting::{Actor, AdminLevel, Tree};
use drover_model::{Instance, InstanceRecord};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Edit, Plan, Setback, objections, parse, plan, pong};
use crate::{Failure, fixtures, scontrol};

/// A tree, with what the controller would do to it.
#[derive(Clone, Default)]
struct Site {
    tree: Tree,
    /// What `dump` wrote, and `load` reads.
    file: String,
}

fn is_login(name: &str) -> bool {
    name != "ghost" && (name == "McCoy" || !name.contains(char::is_uppercase))
}

impl Site {
    /// After these commands, which are set apart by semicolons.
    fn after(lines: &str) -> Self {
        let mut site = Self::default();
        lines.split(';').for_each(|line| _ = site.ok(line));
        site
    }

    fn ok(&mut self, line: &str) -> String {
        self.run("root", line).unwrap_or_else(|failure| panic!("{line}: {failure:?}"))
    }

    /// The lines of a listing, set apart by spaces.
    fn show(&mut self, query: &str) -> String {
        Vec::from_iter(self.ok(&format!("-nP show {query}")).lines()).join(" ")
    }

    /// All that a command prints as it fails and changes nothing.
    fn refusal(&mut self, user: &str, line: &str) -> String {
        let before = self.tree.clone();
        let failure = self.run(user, line).expect_err(line);
        assert_eq!((failure.code, &self.tree), (1, &before), "{line}");
        failure.stderr
    }

    fn change(&mut self, user: &str, edit: &Edit) -> Result<String, Setback> {
        edit.check_cluster("test")?;
        let level = if user == "root" { AdminLevel::Administrator } else { self.tree.level(&user.into()) };
        let tracked = ["cpu", "mem", "node", "gres/gpu", "gres/gpu:a100"].map(|name| name.parse().unwrap());
        let draft = self.tree.draft(Actor { name: Some(user.into()), level }, tracked.into(), &edit.change);
        let draft = draft.map_err(|objection| objections::setback(&objection, &edit.change, "test"))?;
        let report = draft.report();
        self.tree = draft.tree;
        if report.is_change {
            Ok(edit.describe(&report, "test"))
        } else {
            Err(edit.no_change(&report, "test"))
        }
    }

    fn run(&mut self, user: &str, line: &str) -> Result<String, Failure> {
        let (mode, words) = parse(&Vec::from_iter(scontrol::words(line).into_iter().map(OsString::from)))?;
        let edit = match plan(&words, &mode, &is_login)? {
            Plan::Edit(edit) => *edit,
            Plan::Load(load) => load.read(&self.file, &is_login)?,
            Plan::Dump(dump) => {
                self.file = dump.lines("test", &self.tree)?.join("\n");
                return Ok(self.file.clone());
            }
            plan => return listing(plan, &self.tree),
        };
        self.change(user, &edit)
            .map_err(|it| Failure { stderr: it.stdout + &it.failure.stderr, ..it.failure })
    }
}

fn sacctmgr(line: &str) -> Result<String, Failure> {
    Site::default().run("root", line)
}

fn listing(plan: Plan, tree: &Tree) -> Result<String, Failure> {
    let nodes = [fixtures::node("n1"), fixtures::gpu_node("g1")];
    Ok(match plan {
        Plan::Print(text) => text,
        Plan::Ping => pong("head"),
        Plan::Show(listing) => {
            let records = tree.items(&listing.users()).collect();
            listing.render(&fixtures::cluster(), &records, &nodes, &is_login)
        }
        Plan::Instances(listing) => {
            let (query, mut records) = (listing.query(&fixtures::clock())?, instances());
            records.retain(|record| query.admits(record));
            let named = fixtures::with_node(fixtures::node("n1"), |node| {
                (node.remarks.instance_id, node.remarks.extra) = ("own-1".into(), "rack4".into())
            });
            listing.render("test", &records, &[named, fixtures::node("n2")], &fixtures::clock())?
        }
        other => panic!("{other:?} is no listing"),
    })
}

/// The first ended before yesterday, the second at 11:00 today, and the cloud has yet to accept the last.
fn instances() -> Vec<InstanceRecord> {
    let lives = [
        (Some("i-1"), 200_000, Some(130_000)),
        (Some("i-2"), 7200, Some(3600)),
        (Some("i-3"), 60, None),
        (None, 1, None),
    ];
    let record = |((id, requested, ended), number): ((Option<&str>, _, Option<_>), u32)| {
        let instance = fixtures::instance(&format!("c-{number}"));
        let instance = Instance { id: id.map(Into::into), requested: fixtures::ago(requested), ..instance };
        InstanceRecord { pool: "c".into(), instance, ended: ended.map(fixtures::ago) }
    };
    lives.into_iter().zip(1..).map(record).collect()
}

#[test]
fn instances_follow_their_conditions() {
    assert_eq!(
        sacctmgr("-P show instance").unwrap(),
        "Cluster|NodeName|TimeStart|TimeEnd|InstanceId|InstanceType|Extra\n\
         test|c-2|2025-06-11T10:00:00|2025-06-11T11:00:00|i-2|small|\n\
         test|c-3|2025-06-11T11:59:00|Unknown|i-3|small|\n\
         test|n1|2025-06-11T10:00:00|Unknown|own-1||rack4\n"
    );
    for (conditions, expected) in [
        ("start=now-7days", "i-1 i-2 i-3 own-1"),
        ("where start=11:30", "i-3 own-1"),
        ("start=2025-06-01 end=09:00", "i-1"),
        ("nodes=c-[1-2],n2", "i-2"),
        ("instanceid=i-3,own-1", "i-3 own-1"),
        ("InstanceType=small cluster=test", "i-2 i-3"),
        ("extra=rack4", "own-1"),
        ("clusters=other", ""),
    ] {
        let ids = sacctmgr(&format!("-nP list instances format=instanceid {conditions}")).unwrap();
        assert_eq!(Vec::from_iter(ids.lines()).join(" "), expected, "{conditions}");
    }
}

#[test]
fn listings_are_those_of_a_fresh_install() {
    for (line, expected) in [
        ("show account", "root|default root account|root"),
        ("list user", "root|root|Administrator"),
        ("-s show user", "root|root|Administrator|test|root||1||||||||normal|"),
        ("show users withassoc format=account,cluster,partition,qos where user=root", "root|test||normal"),
        ("show user withassoc account=x format=user,account", "root|"),
        ("show user nobody", ""),
        ("show user adminlevel=admin format=user", "root"),
        ("show acct withassoc format=account,user,id", "root||1 root|root|2"),
        ("show assoc format=User,Account,GrpCPU,GrpMem,GrpJobs,GrpSubmit", "|root|||| root|root||||"),
        ("show assoc user= format=id", "1"),
        ("show assoc 2 wolimits", "test|root|root|"),
        ("show assoc tree format=account,qos woplimits", "root|normal  root|"),
        ("show qos NORMAL,gold", "normal|0|00:00:00|||cluster|||1.000000|||||||||||||||||||"),
        ("show cluster", "test|head|0|10752|1||||||||normal|"),
        ("show cluster format=nodecount,tres", "2|billing=12,cpu=12,gres/gpu=2,mem=24000M,node=2"),
        ("show tres type=gres,cpu", "cpu||1 gres|gpu|1001"),
    ] {
        let lines = sacctmgr(&format!("-nP {line}")).unwrap();
        assert_eq!(lines.lines().collect::<Vec<_>>().join(" "), expected, "{line}");
    }
}

#[test]
fn columns_have_their_own_headers_and_widths() {
    assert_eq!(
        sacctmgr("show user format=user%-6,defaultaccount,admin").unwrap(),
        "User     Def Acct     Admin \n------ ---------- --------- \nroot         root Administ+ \n"
    );
}

#[test]
fn what_is_unknown_or_not_built_is_refused_by_name() {
    for (line, expected) in [
        ("bogus", "invalid keyword: bogus"),
        ("show bogus", "No valid entity in list command"),
        ("show user format=bogus", "Unknown field 'bogus'"),
        ("show assoc maxjobs=3", " Unknown condition: maxjobs=3"),
        ("show instance zone=a", " Unknown condition: zone=a"),
        ("show instance start=soon", "Invalid time specification"),
        ("show instance format=price", "Unknown field 'price'"),
        ("show assoc foo", "sacctmgr: error: Invalid value for AssocId (foo)"),
        ("show user account=x", "sacctmgr: error: a condition on associations"),
        ("-i add resource matlab", "sacctmgr: error: add resource is not supported by Drover: "),
        ("show fed", "sacctmgr: error: show federation is not supported by Drover: "),
    ] {
        let failure = sacctmgr(line).unwrap_err();
        assert!(failure.code == 1 && failure.stderr.starts_with(expected), "{line}: {failure:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_words_give_a_table_or_an_error(
        line in "show (acc|as|cl|q|tre|u|i) (format=|start=|n=|user|id|withassoc|tree|é|[0-9]{1,12}|[%,= ']){0,8}",
    ) {
        match sacctmgr(&line) {
            Ok(table) => prop_assert!(table.lines().count() >= 2),
            Err(failure) => prop_assert!(failure.code == 1 && failure.stderr.ends_with('\n')),
        }
    }
}
