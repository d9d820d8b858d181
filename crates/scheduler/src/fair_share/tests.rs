//! The expected figures are those that Slurm 24.11's `sshare` gave for the same tree and usage.

use drover_model::Item;

use super::*;

/// Parent, account or `account/user`, shares, and what it has used itself.
const SITE: &str = "root physics 6 0; root biology 3 0; root chem 3 0; root idle 0 0; physics theory 2 0; \
    physics exp parent 0; physics empty 1 0; theory theory/nobody 1 21; theory theory/bin 1 3; \
    exp exp/games 3 10; exp exp/man parent 4; physics physics/lp 2 0; biology biology/daemon parent 16; \
    biology biology/sys parent 0; biology biology/mail 5 9; biology biology/news 0 2; chem chem/uucp 1 0; \
    chem chem/proxy 1 0; chem chem/backup 2 17.25; idle idle/list 1 2";

fn shares_of(site: &str, settings: &PrioritySettings) -> Vec<ShareView> {
    let (mut tree, mut usage) = (Tree::default(), BTreeMap::<AssociationKey, f64>::new());
    for (line, id) in site.split(';').zip(3..) {
        let [parent, name, shares, used] = Vec::from_iter(line.split_whitespace())[..] else {
            panic!("{line}")
        };
        let (account, user) =
            name.split_once('/').map_or((name, None), |(account, user)| (account, Some(user)));
        let key = AssociationKey { account: account.into(), user: user.map(Into::into), partition: None };
        let shares = shares.parse().map_or(Shares::Parent, Shares::Count);
        let association = Arc::new(Association { shares, ..Association::new(id, key, Some(parent.into())) });
        tree.put(&Item::Association(association.clone()));
        for above in tree.lineage(&association) {
            *usage.entry(above.key.clone()).or_default() += used.parse::<f64>().unwrap();
        }
    }
    let used =
        |key: &_| Consumption { raw: usage.get(key).copied().unwrap_or(0.0).into(), ..Default::default() };
    fair_shares(&tree, |key| Arc::new(used(key)), settings)
}

fn table(site: &str, settings: &PrioritySettings) -> Vec<String> {
    let figure = |it: Option<Real>| it.map_or("-".into(), |it| format!("{:.6}", it.0));
    let line = |row: ShareView| {
        let key = &row.association.key;
        let figures = [Some(row.normal_shares), Some(row.effective_usage), row.fair_share, row.level];
        let name = key.user.as_ref().map_or(key.account.to_string(), |user| format!("/{user}"));
        format!("{name} {}", figures.map(figure).join(" "))
    };
    shares_of(site, settings).into_iter().map(line).collect()
}

fn lines(text: &str) -> Vec<&str> {
    text.trim().lines().map(str::trim).collect()
}

fn with(flag: PriorityFlag) -> PrioritySettings {
    PrioritySettings { flags: [flag].into(), ..PrioritySettings::default() }
}

fn factors(site: &str, settings: &PrioritySettings) -> String {
    let users = table(site, settings).into_iter().filter(|line| line.starts_with('/'));
    let factor =
        |line: String| format!("{} {}", line.split(' ').next().unwrap(), line.split(' ').nth(3).unwrap());
    Vec::from_iter(users.map(factor)).join(" ")
}

#[test]
fn fair_tree_agrees_with_slurm() {
    let expected = "
        root 0.000000 1.000000 - -
        /root 0.076923 0.000000 1.000000 inf
        biology 0.230769 0.320475 - 0.720085
        /daemon 0.230769 0.592593 0.357143 -
        /mail 1.000000 0.333333 0.214286 3.000000
        /news 0.000000 0.074074 0.142857 0.000000
        /sys 0.230769 0.000000 0.357143 -
        chem 0.230769 0.204748 - 1.127090
        /backup 0.500000 1.000000 0.785714 0.500000
        /proxy 0.250000 0.000000 0.928571 inf
        /uucp 0.250000 0.000000 0.928571 inf
        idle 0.000000 0.023739 - 0.000000
        /list 1.000000 1.000000 0.071429 1.000000
        physics 0.461538 0.451039 - 1.023279
        /lp 0.250000 0.000000 0.714286 inf
        empty 0.125000 0.000000 - inf
        exp 0.461538 0.368421 - -
        /games 0.375000 0.263158 0.571429 1.425000
        /man 0.461538 0.105263 0.714286 -
        theory 0.250000 0.631579 - 0.395833
        /bin 0.500000 0.125000 0.500000 4.000000
        /nobody 0.500000 0.875000 0.428571 0.571429";
    assert_eq!(table(SITE, &PrioritySettings::default()), lines(expected));
}

#[test]
fn the_classic_formula_agrees_with_slurm() {
    let expected = "
        root 1.000000 1.000000 0.500000 -
        /root 0.076923 0.000000 1.000000 -
        biology 0.230769 0.320475 0.381902 -
        /daemon 0.230769 0.320475 0.381902 -
        /mail 0.230769 0.320475 0.381902 -
        /news 0.000000 0.023739 0.000000 -
        /sys 0.230769 0.320475 0.381902 -
        chem 0.230769 0.204748 0.540647 -
        /backup 0.115385 0.204748 0.292300 -
        /proxy 0.057692 0.051187 0.540647 -
        /uucp 0.057692 0.051187 0.540647 -
        idle 0.000000 0.023739 0.000000 -
        /list 0.000000 0.023739 0.000000 -
        physics 0.461538 0.451039 0.507947 -
        /lp 0.115385 0.112760 0.507947 -
        empty 0.057692 0.056380 0.507947 -
        exp 0.461538 0.451039 0.507947 -
        /games 0.173077 0.243323 0.377391 -
        /man 0.461538 0.451039 0.507947 -
        theory 0.115385 0.326409 0.140741 -
        /bin 0.057692 0.181009 0.113638 -
        /nobody 0.057692 0.287834 0.031487 -";
    assert_eq!(table(SITE, &with(PriorityFlag::NoFairTree)), lines(expected));
    let dampened = factors(SITE, &PrioritySettings { dampening: 3, ..with(PriorityFlag::NoFairTree) });
    assert!(dampened.ends_with("/games 0.722654 /man 0.797883 /bin 0.484366 /nobody 0.315773"), "{dampened}");
}

/// These figures are the guide's formula, worked out apart from this code.
#[test]
fn depth_does_not_count_against_an_account_that_is_oblivious_of_it() {
    // Account a has used 3/2 of its shares; x has used half of its part of that, and y 3/2.
    let site = "root a 2 0; root b 1 0; a a/x 1 15; a a/y 1 45; b b/z 1 20";
    let expected = "/root 1.000000 /x 0.403396 /y 0.210224 /z 0.500000";
    assert_eq!(factors(site, &with(PriorityFlag::DepthOblivious)), expected);
}
