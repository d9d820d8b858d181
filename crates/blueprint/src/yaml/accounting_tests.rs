//! `accounting`, from the file to a plan.

use std::sync::Arc;

use drover_model::accounting::{Actor, AdminLevel, Change, Declaration, Draft, Tree};
use drover_slurm::sacctmgr::{self, Mode, Records};

use super::tests::{good, problems};
use crate::Plan;

const START: &str = "name: lab\nnodes: { n1: }\npartitions: { main: { nodes: [n1] } }\n";
const LAB: &str = "accounting:
  qos:
    high: { priority: 9, preempts: [normal], per_user: { resources: { cpu: 8, mem: 2GiB } } }
  accounts:
    optics:
      parent: physics
      users:
        bob: { shares: 3, partitions: [main], qos: [+high] }
    physics: { per_job: { time: 2h }, users: [ann, bob], coordinators: [ann] }
  users:
    ann: { admin_level: operator, wckeys: [b, a] }
";

fn declared(text: &str) -> Arc<Declaration> {
    good(&format!("{START}{text}")).accounting
}

fn changed(tree: &Tree, change: &Change) -> Draft {
    let actor = Actor { name: None, level: AdminLevel::Administrator };
    tree.draft(actor, drover_model::Policy::default().tracked_tres(), change).unwrap()
}

fn managed(tree: &Tree, line: &str) -> Tree {
    let words = Vec::from_iter(line.split_whitespace().map(String::from));
    let Ok(sacctmgr::Plan::Edit(edit)) = sacctmgr::plan(&words, &Mode::default(), &|_| true) else {
        panic!("{line}")
    };
    changed(tree, &edit.change).tree
}

/// The tree after going from one file to another, and the plan's changes.
fn applied(tree: &Tree, old: &str, new: &str) -> (Tree, String) {
    let draft = changed(tree, &Change::Follow { old: declared(old), new: declared(new) });
    let [before, after] =
        [tree, &draft.tree].map(|it| Records::from_iter(draft.touched.iter().filter_map(|key| it.item(key))));
    let mut plan = Plan { changes: Vec::new(), effects: Vec::new(), obstacle: None };
    plan.add_accounts(&before.live, &after.live);
    (draft.tree, plan.changes.iter().map(ToString::to_string).collect())
}

#[test]
fn a_file_gives_the_tree_that_the_same_commands_would() {
    let lines = [
        "add qos high priority=9 preempt=normal maxtrespu=cpu=8,mem=2G",
        "add account physics maxwall=120",
        "add account optics parent=physics",
        "add user bob account=optics partition=main share=3 qos+=high",
        "add user ann account=physics adminlevel=operator wckey=a,b defaultwckey=b",
        "add user bob account=physics",
        "add coordinator account=physics names=ann",
    ];
    let (tree, _) = applied(&Tree::default(), "", LAB);
    assert_eq!(tree, lines.iter().fold(Tree::default(), |tree, line| managed(&tree, line)));
    assert_eq!(applied(&tree, LAB, LAB), (tree, String::new()));
}

#[test]
fn a_file_undoes_changes_to_what_it_names_and_leaves_the_rest() {
    let (mut tree, _) = applied(&Tree::default(), "", LAB);
    for line in ["add user cy account=optics", "modify user bob set defaultaccount=physics"] {
        tree = managed(&tree, line);
    }
    let (after, plan) =
        applied(&managed(&tree, "modify account physics set maxwall=5 grptres=cpu=1"), LAB, LAB);
    assert_eq!(
        plan,
        "~ change account physics\n    per_job.time: 5m -> 2h\n    together.resources.cpu: 1 -> none\n"
    );
    assert_eq!(after, tree);
}

#[test]
fn what_a_file_drops_goes_with_all_beneath_it() {
    let (tree, _) = applied(&Tree::default(), "", LAB);
    let smaller = "accounting: { accounts: { physics: { users: [ann, bob] } } }";
    let (tree, plan) = applied(&managed(&tree, "add user cy account=optics"), LAB, smaller);
    let subjects = Vec::from_iter(plan.lines().filter(|line| !line.starts_with(' ')));
    let expected = [
        "~ change account physics",
        "~ change user ann",
        "~ change user bob",
        "- remove QOS high",
        "- remove account optics",
        "- remove user bob in optics for partition main",
        "- remove user cy",
        "- remove user cy in optics",
    ];
    assert_eq!(subjects, expected);
    let (emptied, _) = applied(&tree, smaller, "");
    assert_eq!(emptied, Tree { serials: emptied.serials, ..Tree::default() });
}

#[test]
fn a_fault_is_named_at_its_line() {
    for (from, to, expected) in [
        ("parent: physics", "parent: fysics", "8: there is no account fysics"),
        ("physics: {", "physics: { parent: optics,", "8: account physics would lie beneath itself"),
        ("[+high]", "[+hihg]", "11: there is no QOS hihg; the cluster has normal"),
        ("[+high]", "[+high, normal]", "11: give every name a + or a -"),
        ("qos: [+high]", "default_qos: high", "11: these could not use their default QOS"),
        ("partitions: [main]", "partitions: [mian]", "11: partitions: there is no partition `mian`"),
        ("preempts: [normal]", "preempts: [high]", "4: QOS high would preempt itself"),
        ("cpu: 8", "gres/fpga: 8", "6: the cluster does not track gres/fpga"),
        ("coordinators: [ann]", "coordinators: [zoe]", "12: there is no user zoe"),
        ("admin_level: operator", "default_account: optics", "14: optics cannot be the default"),
    ] {
        let found = problems(&format!("{START}{}", LAB.replace(from, to)));
        assert!(matches!(&found[..], [only] if only.starts_with(expected)), "{to}: {found:?}");
    }
}
