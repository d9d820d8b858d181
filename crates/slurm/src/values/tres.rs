//! What `--tres-per-task` gives each task.

use drover_model::{Gres, License};

use super::{gres, scaled_count};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PerTask {
    pub cpus: Option<u32>,
    pub gres: Vec<Gres>,
    pub licenses: Vec<License>,
}

/// A list of `cpu=N`, `gres/NAME[:TYPE]=N` and `license/NAME=N`. The error is the entry at fault.
pub fn per_task(text: &str) -> Result<PerTask, &str> {
    let mut all = PerTask::default();
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let count = |text| scaled_count(text).and_then(|count| u32::try_from(count).ok()).ok_or(entry);
        if entry.starts_with("gres/") {
            all.gres.extend(gres(entry).ok_or(entry)?);
        } else if let Some(license) = entry.strip_prefix("license/") {
            let (name, each) = license.split_once(['=', ':']).unwrap_or((license, "1"));
            all.licenses.push(License { name: name.into(), count: count(each)? });
        } else if let Some(("cpu", each)) = entry.split_once(['=', ':']) {
            all.cpus = Some(Some(count(each)?).filter(|cpus| *cpus > 0).ok_or(entry)?);
        } else {
            return Err(entry);
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_end_in_gres_or_license() {
        let gres = |name: &str, count| Gres { name: name.into(), kind: None, count };
        assert_eq!(
            per_task("gres/mygres=2,cpu=4,gres/xlicense:1k,license/gres=3"),
            Ok(PerTask {
                cpus: Some(4),
                gres: vec![gres("mygres", 2), gres("xlicense", 1024)],
                licenses: vec![License { name: "gres".into(), count: 3 }],
            })
        );
    }

    #[test]
    fn the_entry_at_fault_is_named() {
        for entry in ["mem=1", "gpu=1", "cpu=0", "cpu=x", "gres/gpu:a:b", "license/a=-1"] {
            assert_eq!(per_task(&format!("cpu=1,{entry}")), Err(entry));
        }
    }
}
