//! The layouts are those that Slurm 24.11 printed.

use drover_model::*;

use super::{Plan, Session, Surroundings};
use crate::{Failure, fixtures};

fn minutes(cpu: u64) -> TresCounts {
    TresCounts([(Tres::Cpu, cpu * 60), (Tres::Memory, 60_000_000 / cpu.max(1))].into())
}

fn answer() -> Vec<UsageLine> {
    let account = |name: &str, parent: Option<&str>| UsageLine::Account {
        name: name.into(),
        parent: parent.map(Into::into),
        is_whole: true,
    };
    let charge = |account: &str, user: Option<&str>, qos: &str, wckey: Option<&str>, cpu| {
        let (user, wckey) = (user.map(Into::into), wckey.map(Into::into));
        UsageLine::Charge(Chargee { account: account.into(), user, qos: qos.into(), wckey }, minutes(cpu))
    };
    let size = |account: &str, wckey: Option<&str>, cpus, minutes: u64| {
        let class = SizeClass { account: account.into(), wckey: wckey.map(Into::into), cpus };
        UsageLine::Size(class, SizeSums { jobs: 1, used: minutes * 60 })
    };
    let cluster = Utilization {
        reported: minutes(1000),
        allocated: minutes(200),
        down: minutes(100),
        planned_down: minutes(50),
        planned: minutes(10),
        ..Utilization::default()
    };
    let since = fixtures::NOW - std::time::Duration::from_secs(86_400);
    let record = ReservationRecord {
        id: 7,
        name: "r1".into(),
        period: Period { since, until: since + std::time::Duration::from_secs(3600) },
        nodes: vec!["n1".into(), "n2".into()],
        tres: TresCounts([(Tres::Cpu, 4)].into()),
        flags: vec!["SPEC_NODES".into()],
        associations: vec![8, 9],
        holders: Vec::new(),
        counts_as: ReservedTime::Allocated,
    };
    vec![
        UsageLine::Cluster(Box::new(cluster)),
        UsageLine::Reservation(Box::new(record), minutes(60)),
        account("root", None),
        account("science", Some("root")),
        account("biology", Some("root")),
        account("chem", Some("science")),
        charge("chem", Some("ann"), "normal", Some("alpha"), 40),
        charge("biology", Some("ann"), "gold", Some("beta"), 30),
        charge("science", Some("zed"), "normal", Some("alpha"), 60),
        charge("science", None, "normal", None, 70),
        size("chem", Some("alpha"), 1, 40),
        size("biology", None, 2, 30),
        size("science", Some("alpha"), 600, 30),
    ]
}

fn run(line: &str, answer: &[UsageLine]) -> Result<String, Failure> {
    let surroundings = Surroundings {
        clock: fixtures::clock(),
        variable: &|_| None,
        uid: &|name| name.parse().ok().map(Uid),
        gid: &|_| None,
        proper_name: &|name| Some(name.to_uppercase()),
    };
    let arguments = Vec::from_iter(line.split(' ').map(Into::into));
    let (mut session, words) = Session::parse(&arguments, &surroundings)?;
    let config = fixtures::cluster().config;
    Ok(match session.command(&words, &surroundings)? {
        Plan::Report(report) if report.query("test").is_none() => report.render(&config, &[], &surroundings),
        Plan::Report(report) => report.render(&config, answer, &surroundings),
        Plan::Print(text) => text,
        Plan::Quit => String::new(),
    })
}

/// Its rows, with blanks between them.
fn rows(line: &str) -> String {
    Vec::from_iter(run(&format!("-nP {line}"), &answer()).unwrap().lines()).join(" ").replace("test|", "")
}

#[test]
fn a_report_has_a_title_and_columns_that_fit_its_unit() {
    let rule = "-".repeat(80);
    assert_eq!(
        run("cluster util", &answer()).unwrap(),
        format!(
            "{rule}\nCluster Utilization 2025-06-10T00:00:00 - 2025-06-10T23:59:59\nUsage reported in CPU Minutes\n\
             {rule}\n  Cluster Allocate     Down  Planned     Idle  Planned Reported \n\
             --------- -------- -------- -------- -------- -------- -------- \n\
             \x20    test      200      100       50      640       10     1000 \n"
        )
    );
    let wide = run("-t hourper cluster util format=PlannedDown,Cluster%-5", &answer()).unwrap();
    assert!(wide.contains("in CPU Hours/Percentage of Total\n"), "{wide}");
    assert!(
        wide.ends_with("        PLND Down Clust \n----------------- ----- \n         1(5.00%) test  \n"),
        "{wide}"
    );
    assert_eq!(rows("-t percent cluster util format=alloc,idle"), "20.00%|64.00%");
    assert_eq!(rows("-t s -T cpu,gres/gpu cluster util format=tresname,down"), "cpu|6000 gres/gpu|0");
}

#[test]
fn the_period_is_whole_hours_that_end_by_now() {
    for (words, expected) in [
        ("start=2025-06-10T01:29 end=2025-06-10T03:31", "06-10T01:00:00 - 2025-06-10T03:59:59 (10800 secs)"),
        ("start=2025-06-10T01:29:45 end=2025-06-09", "06-10T02:00:00 - 2025-06-10T02:59:59 (3600 secs)"),
        ("start=11:00", "06-11T11:00:00 - 2025-06-11T11:59:59 (3600 secs)"),
        ("end=now+1days", "06-10T00:00:00 - 2025-06-11T11:59:59 (129600 secs)"),
    ] {
        let text = run(&format!("user top {words}"), &[]).unwrap();
        assert_eq!(text.lines().nth(1), Some(&*format!("Top 10 Users 2025-{expected}")));
    }
}

#[test]
fn accounts_sum_what_is_beneath_them() {
    let by_user =
        |words| rows(&format!("cluster AccountUtilizationByUser format=account,login,used {words}"));
    assert_eq!(
        by_user("where"),
        "root||200 biology||30 biology|ann|30 science||170 science|zed|60 chem||40 chem|ann|40"
    );
    assert_eq!(by_user("accounts=Science tree"), "science||170  science|zed|60  chem||40   chem|ann|40");
    assert_eq!(by_user("ann"), "biology|ann|30 chem|ann|40");
    assert_eq!(by_user("qos=gold"), "root||30 biology||30 biology|ann|30");
    assert!(rows("cluster aq").starts_with("root|normal|170|0 root|gold|30|0 biology|gold|30|0 science|"));
}

#[test]
fn an_account_has_no_line_if_some_of_its_usage_is_hidden() {
    let mut lines = answer();
    for line in &mut lines {
        if let UsageLine::Account { name, is_whole, .. } = line {
            *is_whole = name.as_str() == "chem";
        }
    }
    let text = run("-nP cluster AccountUtilizationByUser tree ann format=account,login", &lines).unwrap();
    assert_eq!(text, "biology|ann\nchem|ann\n");
    let text = run("-nP cluster aq format=account", &lines).unwrap();
    assert_eq!(text, "chem\n");
}

#[test]
fn users_are_ranked_by_the_first_resource() {
    assert_eq!(rows("user top"), "zed|ZED|science|60|0 ann|ANN|chem|40|0 ann|ANN|biology|30|0");
    assert_eq!(rows("user top group topcount=1"), "ann|ANN|biology, chem|70|0");
    assert_eq!(rows("-T mem,cpu user top topcount=1 format=account,tresname"), "biology|mem biology|cpu");
    assert_eq!(rows("-s name cluster ua format=login,account"), "ann|biology ann|chem zed|science");
    assert_eq!(rows("cluster ua accounts=science format=login"), "zed");
    assert_eq!(rows("cluster uw"), "zed|ZED|alpha|60 ann|ANN|alpha|40 ann|ANN|beta|30");
    assert_eq!(rows("cluster wu alpha"), "alpha|||100 alpha|ann|ANN|40 alpha|zed|ZED|60");
}

#[test]
fn job_sizes_are_grouped_by_cpus_at_one_level_of_the_tree() {
    let text = run("-P job sizes", &answer()).unwrap();
    assert!(text.ends_with(
        "Cluster|Account|0-49 CPUs|50-249 CPUs|250-499 CPUs|500-999 CPUs|>= 1000 CPUs|Total Count|% of cluster\n\
         test|root|70|0|0|30|0|100|100.00%\n"
    ));
    assert_eq!(rows("job sizes grouping=2 acctasparent"), "biology|0|30|30|30.00% science|40|30|70|70.00%");
    assert_eq!(rows("job sizes grouping=2 flatview accounts=science"), "science|0|30|30|100.00%");
    assert_eq!(rows("job sizes grouping=individual printjobcount"), "root|1|1|1|3|100.00%");
    assert_eq!(rows("job sizesbywckey grouping=2"), "alpha|40|30|70|100.00%");
    assert_eq!(rows("job sizesbyaccountandwckey grouping=2 accounts=chem"), "chem:alpha|40|0|40|100.00%");
}

#[test]
fn a_reservation_is_reported_whole() {
    assert_eq!(rows("resv util"), "r1|2025-06-10T12:00:00|2025-06-10T13:00:00|cpu|60|180");
    assert_eq!(
        rows("-t minper resv util nodes=n2 format=alloc,assoc,flags,nodes,res,total,trestime"),
        "60(25.00%)|8,9|SPEC_NODES|n[1-2]|7|01:00:00|04:00:00"
    );
    assert_eq!(rows("resv util r2"), "");
}

#[test]
fn other_clusters_have_nothing_to_report() {
    assert_eq!([rows("-M other user top"), rows("cluster util other")], ["", ""]);
    assert_eq!(rows("-M other -a cluster util format=reported"), "1000");
}

#[test]
fn a_mistake_is_named() {
    for (line, expected) in [
        ("foo", "invalid keyword: foo"),
        ("cluster", "too few arguments for keyword:cluster"),
        ("cluster user", "Not valid report user"),
        ("help me", "too many arguments for keyword:help"),
        ("user top foo=1", " Unknown condition: foo=1"),
        ("user top format=foo", " Unknown field 'foo'"),
        ("user top start=xx", "Invalid time specification (pos=0): xx"),
        ("user top topcount=x", "sreport: error: Invalid value for TopCount (x)"),
        ("-t foo user top", "unknown time format foo"),
        ("-T foo user top", "sreport: fatal: No valid TRES given"),
        ("-T node cluster util", "sreport: fatal: TRES node usage is no longer reported in the Cluster"),
        ("-T cpu,mem job sizes", " Job report only supports a single --tres type."),
        ("job sizes users=zzz", "sreport: error: Invalid user id: zzz"),
    ] {
        let failure = run(line, &[]).unwrap_err();
        assert!(failure.code == 1 && failure.stderr.starts_with(expected), "{line}: {failure:?}");
    }
}
