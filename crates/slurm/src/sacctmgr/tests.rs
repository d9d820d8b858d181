//! Whole command lines, against a small cluster.

use std::ffi::OsString;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Plan, parse, pong};
use crate::{Failure, fixtures};

fn sacctmgr(line: &str) -> Result<String, Failure> {
    let nodes = [fixtures::node("n1"), fixtures::gpu_node("g1")];
    Ok(match parse(&line.split_whitespace().map(OsString::from).collect::<Vec<_>>())? {
        Plan::Print(text) => text,
        Plan::Ping => pong("head"),
        Plan::Show(listing) => listing.render(&fixtures::cluster(), &nodes),
    })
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
        ("show assoc foo", "sacctmgr: error: Invalid value for AssocId (foo)"),
        ("show user account=x", "sacctmgr: error: a condition on associations"),
        ("-i add account physics", "sacctmgr: error: add is not supported by Drover: "),
        ("show tr", "sacctmgr: error: show transactions is not supported by Drover: "),
        ("", "sacctmgr: error: there is no interactive mode"),
    ] {
        let failure = sacctmgr(line).unwrap_err();
        assert!(failure.code == 1 && failure.stderr.starts_with(expected), "{line}: {failure:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_words_give_a_table_or_an_error(
        line in "show (acc|as|cl|q|tre|u) (format=|user|id|withassoc|tree|é|[0-9]{1,12}|[%,= ']){0,8}",
    ) {
        match sacctmgr(&line) {
            Ok(table) => prop_assert!(table.lines().count() >= 2),
            Err(failure) => prop_assert!(failure.code == 1 && failure.stderr.ends_with('\n')),
        }
    }
}
