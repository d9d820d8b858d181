//! Keeps the site's scripts in the spool. Each version has a folder of its own, so a step that is
//! running goes on with those that it began with.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_model::{Script, ScriptList, SiteScripts};

use crate::protocol::{Installed, InstalledScript};
use crate::spool::make_folder;

/// With `tidy`, the copies of earlier scripts are removed.
pub fn install(scripts: &SiteScripts, folder: &Path, tidy: bool) -> io::Result<Installed> {
    if tidy {
        let _ = fs::remove_dir_all(folder);
    }
    let copy_all = |list: &ScriptList, mode| -> io::Result<Vec<_>> {
        let one = |script: &Script| {
            Ok(InstalledScript { copy: copy(script, folder, mode)?, original: script.path.clone() })
        };
        list.files.iter().map(one).collect()
    };
    Ok(Installed {
        prolog: copy_all(&scripts.prolog, 0o700)?,
        epilog: copy_all(&scripts.epilog, 0o700)?,
        task_prolog: copy_all(&scripts.task_prolog, 0o755)?,
        task_epilog: copy_all(&scripts.task_epilog, 0o755)?,
        timeout: scripts.timeout,
        serial: scripts.serial,
    })
}

/// The copy keeps the file's name, by which a script may tell what it is run as.
fn copy(script: &Script, folder: &Path, mode: u32) -> io::Result<PathBuf> {
    let own = folder.join(format!("{}-{mode:o}", hex::encode(&script.digest.0[..16])));
    let path = own.join(Path::new(&script.path).file_name().unwrap_or("script".as_ref()));
    if fs::read(&path).is_ok_and(|text| text == **script.text) {
        return Ok(path);
    }
    make_folder(folder, 0o711)?;
    make_folder(&own, 0o711)?;
    let draft = folder.join("draft");
    let _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(&script.text)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    fs::rename(draft, &path).map(|()| path)
}
