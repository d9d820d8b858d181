//! A site's own keys. They are read for each token, so a new file counts at once.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use drover_model::Refusal;
use jsonwebtoken::DecodingKey;
use serde_json::Value;

use super::declined;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// A shorter secret could be found from one token, by trying them all.
const SHORTEST_SECRET: usize = 16;

fn read(path: &str, barred_modes: u32, fix: &str) -> Result<Vec<u8>, Refusal> {
    let unusable = |why: &dyn std::fmt::Display| declined(format!("the controller cannot use {path}: {why}"));
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    let (facts, file) =
        file.and_then(|file| Ok((file.metadata()?, file))).map_err(|error| unusable(&error))?;
    if !facts.is_file() || facts.len() > MAX_FILE_BYTES {
        return Err(unusable(&"it is not a plain file of 1 MiB at most"));
    }
    if facts.mode() & barred_modes != 0 {
        return Err(unusable(&format_args!("it is open to other users; run `chmod {fix}` on it")));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(|error| unusable(&error))?;
    Ok(bytes)
}

pub fn secret(path: &str) -> Result<Vec<u8>, Refusal> {
    let secret = Some(read(path, 0o007, "o-rwx")?).filter(|secret| secret.len() >= SHORTEST_SECRET);
    secret.ok_or_else(|| declined(format!("{path} must hold a secret of {SHORTEST_SECRET} bytes or more")))
}

/// The RSA keys for signatures in a JWKS, or of those the ones with this id.
pub fn public_keys(path: &str, id: Option<&str>) -> Result<Vec<DecodingKey>, Refusal> {
    let bytes = read(path, 0o002, "o-w")?;
    let set: Value = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes))
        .map_err(|error| declined(format!("{path} is not JSON: {error}")))?;
    let keys = set["keys"].as_array().ok_or_else(|| declined(format!("{path} has no list of `keys`")))?;
    let fits = |key: &&Value| {
        let is_absent_or = |name, wanted: &str| key[name].as_str().is_none_or(|given| given == wanted);
        is_absent_or("use", "sig")
            && is_absent_or("alg", "RS256")
            && id.is_none_or(|id| is_absent_or("kid", id))
    };
    let decode = |key: &Value| {
        let part = |name| Some(key[name].as_str()?.trim_end_matches('='));
        DecodingKey::from_rsa_components(part("n")?, part("e")?).ok()
    };
    Ok(keys.iter().filter(fits).filter_map(decode).collect())
}
