//! The scripts that heads and login machines are launched with. They hold no secret of the cluster's, and
//! nothing that changes with it.

use std::collections::BTreeMap;

use drover_model::Architecture;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::layout::{ADMIN, BINARIES, BOOT_SCRIPT, GUARD_SCRIPT};
use crate::scripts::{PACKAGES, compact, quote};

const USER_DATA: &str = include_str!("scripts/user_data.sh");
const MACHINE: &str = include_str!("scripts/machine.sh");
const MACHINE_UNIT: &str = include_str!("scripts/drover-machine.service");
const GUARD: &str = include_str!("scripts/guard.sh");
const GUARD_UNIT: &str = include_str!("scripts/drover-guard.service");
pub(crate) const TAKE_BINARIES: &str = include_str!("scripts/binaries.sh");
pub(crate) const DISKS: &str = include_str!("scripts/disks.sh");
pub(crate) const SSHD: &str = include_str!("scripts/sshd.sh");

/// Where a binary is published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub url: String,
    /// In hexadecimal.
    pub sha256: Option<String>,
}

impl Download {
    /// A line of shell that calls `fetch` of `binaries.sh`.
    pub(crate) fn fetch(&self, architecture: Architecture) -> String {
        // What would end a line of the script, or a string of curl's, is in no true URL.
        const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\\');
        let url = utf8_percent_encode(&self.url, UNSAFE).to_string();
        let sum = self.sha256.as_deref().unwrap_or_default().to_ascii_lowercase();
        let sum = sum.replace(|letter: char| !letter.is_ascii_hexdigit(), "x");
        format!("fetch {} {} {}", architecture.as_str(), quote(&url), quote(&sum))
    }
}

/// `keys` are lines of an `authorized_keys` file, for [`ADMIN`]. The foundation's module replaces `@state_disk@`
/// and `@shared_disk@` with device paths, the second with none if there is no such disk.
pub fn head(keys: &[String], binaries: &BTreeMap<Architecture, Download>) -> String {
    let files = [
        file(700, BOOT_SCRIPT, &machine(&MACHINE.replace("@role@", "head"), binaries)),
        file(700, GUARD_SCRIPT, &format!("#!/bin/sh\n{}", compact(GUARD))),
        file(644, "/etc/systemd/system/drover-guard.service", &compact(GUARD_UNIT)),
    ];
    write(keys, &files.concat())
}

pub fn login(keys: &[String], binaries: &BTreeMap<Architecture, Download>) -> String {
    let script = MACHINE.replace("@role@", "login").replace("@state_disk@", "").replace("@shared_disk@", "");
    write(keys, &file(700, BOOT_SCRIPT, &machine(&script, binaries)))
}

fn machine(script: &str, binaries: &BTreeMap<Architecture, Download>) -> String {
    let fetches = binaries.iter().map(|(architecture, download)| {
        format!("\n[ -f {BINARIES}/drover-{} ] || {}", architecture.as_str(), download.fetch(*architecture))
    });
    let code = compact(&[PACKAGES, TAKE_BINARIES, DISKS, SSHD, script].concat());
    format!("#!/bin/sh\n{}", code.replace(" @fetch@", &String::from_iter(fetches)))
}

fn file(mode: u32, path: &str, text: &str) -> String {
    format!("put {mode} {path} <<'END_OF_FILE'\n{text}END_OF_FILE\n")
}

fn write(keys: &[String], files: &str) -> String {
    let unit = file(644, "/etc/systemd/system/drover-machine.service", &compact(MACHINE_UNIT));
    let keys = Vec::from_iter(keys.iter().map(|key| quote(key.trim()))).join(" ");
    let code = compact(&[PACKAGES, USER_DATA].concat()).replace("@admin@", ADMIN);
    // Each part is filled apart, so that no one's text is taken for a blank.
    let (before, after) = code.split_once(": @files@\n").unwrap_or_default();
    format!("#!/bin/sh\n{before}{files}{unit}{}", after.replace("@keys@", &keys))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const AWKWARD: &str = "it's $(false) \"@keys@\" `false`";

    fn downloads() -> BTreeMap<Architecture, Download> {
        let url = format!("https://example.invalid/{AWKWARD}\nEND_OF_FILE\n{}", "a".repeat(1000));
        Architecture::ALL.map(|it| (it, Download { url: url.clone(), sha256: Some("aB".repeat(32)) })).into()
    }

    #[test]
    fn a_script_fits_in_what_ec2_takes_and_leaves_only_the_disks_blank() {
        let keys = vec![format!("ssh-rsa {}", "A".repeat(740)); 6];
        let (head, login) = (head(&keys, &downloads()), login(&keys, &downloads()));
        assert!(head.len() < 16_000, "{}", head.len());
        for (script, blanks, files) in [(head, 1, 4), (login, 0, 2)] {
            assert_eq!(["@state_disk@", "@shared_disk@"].map(|it| script.matches(it).count()), [blanks; 2]);
            assert_eq!(script.lines().filter(|line| *line == "END_OF_FILE").count(), files);
            assert!(Command::new("sh").args(["-n", "-c", &script]).status().unwrap().success());
        }
    }

    #[test]
    fn keys_and_urls_reach_the_shell_as_text() {
        let show = |line: &str| {
            let code = format!("fetch() {{ printf '%s\\n' \"$@\"; }}\nput() {{ cat; }}\n{line}");
            String::from_utf8(Command::new("sh").args(["-c", &code]).output().unwrap().stdout).unwrap()
        };
        let script = login(&[AWKWARD.into(), "two".into()], &BTreeMap::new());
        assert_eq!(
            show(script.lines().find(|line| line.contains("'two'")).unwrap()),
            format!("{AWKWARD}\ntwo\n")
        );
        let download = Download { url: "https://a/it's $(b)\n\"c".into(), sha256: Some("aB".into()) };
        assert_eq!(show(&download.fetch(Architecture::Arm64)), "aarch64\nhttps://a/it's%20$(b)%0A%22c\nab\n");
    }
}
