//! The engine's tests compare whole tables with Slurm's.

use std::ffi::OsString;

use drover_model::Uid;

use super::*;
use crate::fixtures::{cluster, shares};
use crate::listing::Asked;

/// As Alice, who has no association. Stderr comes first.
fn run(line: &str) -> Result<String, Failure> {
    let arguments = Vec::from_iter(line.split_whitespace().map(OsString::from));
    let caller = Caller { name: "alice", user_name: &|uid| (uid == Uid::ROOT).then(|| "root".into()) };
    let sshare = match Sshare::parse(&arguments, &caller)? {
        Asked::Text(text) => return Ok(text),
        Asked::Listing(sshare) => sshare,
    };
    let mut out = sshare.remarks();
    sshare.write(&shares(), &cluster().config, &mut |text| {
        out += text;
        Ok(())
    })?;
    Ok(out)
}

#[test]
fn the_options_choose_users_and_accounts() {
    let (account, both) = ("root|\n", "root|\n root|root\n");
    for (line, expected) in [
        ("", account),
        ("-a", both),
        ("-u -1", both),
        ("-u ROOT", both),
        ("-u 0 -u bin", both),
        ("-a -u bin", account),
        ("-aU", "root|root\n"),
        ("-a -A physics", ""),
        ("-M all", "CLUSTER: test\nroot|\n"),
        ("-vA root,x", "Users requested:\n\t: alice\nAccounts requested:\n\t: root\n\t: x\nroot|\n"),
    ] {
        assert_eq!(run(&format!("-nP -o a -o u {line}")).unwrap(), expected, "{line}");
    }
}

#[test]
fn a_figure_too_wide_for_its_column_gets_an_exponent() {
    assert_eq!(
        run("-aUn -o level,norms%7,norms%5,normu%8").unwrap(),
        "2.5000e+03 2.5e-01 2.500000e-01 0.000100 \n"
    );
    assert_eq!(run("-aUnp -o level").unwrap(), "2500.000000|\n");
}

#[test]
fn bad_command_lines_fail() {
    for (line, message) in [
        ("-o user,bad", "sshare: error: Invalid field requested: \"bad\"\n"),
        ("-u 4321", "Invalid user id: 4321\n"),
        ("-x", "sshare: invalid option -- 'x'\nTry \"sshare --help\" for more information\n"),
    ] {
        assert_eq!(run(line), Err(Failure { stderr: message.into(), code: 1 }));
    }
}
