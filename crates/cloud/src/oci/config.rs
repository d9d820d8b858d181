//! The configuration file that Oracle's own tools read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::credentials::{Identity, expiry_of};
use super::signer::{Signer, read_key};
use crate::http::rejected;
use crate::provider::{Environment, Result};
use crate::wording::listed;

const DEFAULT_PROFILE: &str = "DEFAULT";
const DEFAULT_FILE: &str = "~/.oci/config";
const MAX_FILE_BYTES: u64 = 1 << 20;

type Profile = BTreeMap<String, String>;

pub enum Lookup {
    Found(Identity),
    /// Why there are none. Nobody asked for them, so another source may serve.
    Absent(String),
}

fn expand(path: &str, environment: &Environment) -> PathBuf {
    match (path.strip_prefix("~/"), environment.get("HOME")) {
        (Some(rest), Some(home)) => Path::new(home).join(rest),
        _ => path.into(),
    }
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| rejected(format!("cannot read {}: {error}", path.display())))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(rejected(format!("{} is larger than 1 MiB", path.display())));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The error is a line's number. Its text may be a secret.
fn parse(text: &str) -> std::result::Result<BTreeMap<String, Profile>, usize> {
    let (mut profiles, mut current) = (BTreeMap::<String, Profile>::new(), None);
    for (line, number) in text.lines().map(str::trim).zip(1usize..) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            current = Some(profiles.entry(name.trim().to_owned()).or_default());
            continue;
        }
        let (profile, (key, value)) = current.as_mut().zip(line.split_once(['=', ':'])).ok_or(number)?;
        profile.insert(key.trim().to_lowercase(), value.trim().to_owned());
    }
    Ok(profiles)
}

pub fn look_up(profile: Option<&str>, environment: &Environment) -> Result<Lookup> {
    let named_file = environment.get("OCI_CLI_CONFIG_FILE").or(environment.get("OCI_CONFIG_FILE"));
    let named_profile = profile.or(environment.get("OCI_CLI_PROFILE"));
    let path = expand(named_file.unwrap_or(DEFAULT_FILE), environment);
    let file = path.display();
    if named_file.is_none() && named_profile.is_none() && !path.exists() {
        return Ok(Lookup::Absent(format!("{file} does not exist")));
    }
    let profiles = parse(&read(&path)?)
        .map_err(|line| rejected(format!("{file}:{line}: expected `[PROFILE]`, or `KEY=VALUE` after one")))?;
    let name = named_profile.unwrap_or(DEFAULT_PROFILE);
    let Some(own) = profiles.get(name) else {
        let names = listed(profiles.keys());
        let absence = format!("{file} has no profile {name} (it has: {names})");
        return if named_profile.is_some() { Err(rejected(absence)) } else { Ok(Lookup::Absent(absence)) };
    };
    let mut whole = profiles.get(DEFAULT_PROFILE).cloned().unwrap_or_default();
    // A profile with a user of its own is an API key, though the default one be a session.
    if own.contains_key("user") {
        whole.remove("security_token_file");
    }
    whole.extend(own.clone());
    identity_of(&whole, name, environment)
        .map(Lookup::Found)
        .map_err(|error| rejected(format!("profile {name} of {file}: {error}")))
}

fn identity_of(profile: &Profile, name: &str, environment: &Environment) -> Result<Identity> {
    let get = |key: &str| profile.get(key).filter(|value| !value.is_empty());
    let need = |key: &str| get(key).ok_or_else(|| rejected(format!("`{key}` is missing")));
    let key_file = expand(need("key_file")?, environment);
    let key = read_key(&read(&key_file)?).map_err(|why| rejected(format!("{} {why}", key_file.display())))?;
    let (key_id, expires) = match get("security_token_file") {
        Some(file) => {
            let token = read(&expand(file, environment))?.trim().to_owned();
            let expires = expiry_of(&token);
            if expires.is_some_and(|at| at <= Timestamp::now()) {
                return Err(rejected(format!(
                    "the session has expired: run `oci session authenticate --profile-name {name}`"
                )));
            }
            (format!("ST${token}"), expires)
        }
        None => (format!("{}/{}/{}", need("tenancy")?, need("user")?, need("fingerprint")?), None),
    };
    if !key_id.bytes().all(|it| it.is_ascii_graphic() && it != b'"') {
        return Err(rejected(
            "`tenancy`, `user`, `fingerprint` and a session token take no spaces or quotes",
        ));
    }
    Ok(Identity {
        signer: Signer { key_id, key, signs_host: true },
        tenancy: get("tenancy").cloned(),
        expires,
    })
}
