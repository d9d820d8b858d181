//! The nodes' end of a copy. It is an ordinary task, so it writes with its user's rights.

use std::fs::{self, DirBuilder, File, FileTimes, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_slurm::{Failure, sbcast};
use drover_wire::file_copy::{Header, PIECE_BYTES, Piece};
use drover_wire::frame;
use nix::libc;

/// It exits with the number of the error, for the sender to put in words.
pub fn main() -> Result<(), Failure> {
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    let mut input = io::stdin().lock();
    while let Ok(Piece::Start(header)) = frame::read(&mut input) {
        receive(&header, &node, &mut input).map_err(|cause| {
            // An error that names a temporary file has kept only its kind.
            let code = cause
                .raw_os_error()
                .or_else(|| (1..128).find(|&code| io::Error::from_raw_os_error(code).kind() == cause.kind()));
            Failure::silent(code.unwrap_or(libc::EPROTO) as u8)
        })?;
    }
    Ok(())
}

fn receive(header: &Header, node: &str, input: &mut impl Read) -> io::Result<()> {
    let mut path = match header.program_of {
        Some(step) => sbcast::program_copy(&header.destination, step, node),
        None => header.destination.clone(),
    };
    if let Some(name) = &header.library {
        let folder = sbcast::library_folder(&path);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        path = format!("{folder}/{name}");
    }
    let path = fs::canonicalize(&path).unwrap_or_else(|_| PathBuf::from(path));
    match fs::metadata(&path) {
        Ok(_) if !header.replace => return Err(io::Error::from_raw_os_error(libc::EEXIST)),
        // A device or a pipe must stay what it is.
        Ok(found) if !found.is_file() => return copy(input, &mut File::options().write(true).open(path)?),
        _ => {}
    }
    // The name appears only once the file is whole, so a copy can replace its own source, or a
    // program that is running.
    let folder = path.parent().unwrap_or(Path::new("/"));
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK)?;
    let mut draft = tempfile::Builder::new().prefix(".sbcast-").tempfile_in(folder)?;
    let file = draft.as_file_mut();
    copy(input, file)?;
    file.set_permissions(Permissions::from_mode(header.mode & 0o777))?;
    if let Some((read, changed)) = header.times {
        file.set_times(FileTimes::new().set_accessed(read).set_modified(changed))?;
    }
    let draft = draft.into_temp_path();
    if header.replace { draft.persist(path) } else { draft.persist_noclobber(path) }
        .map_err(|failure| failure.error)
}

fn copy(input: &mut impl Read, file: &mut File) -> io::Result<()> {
    let mut buffer = vec![0; PIECE_BYTES];
    loop {
        match frame::read(input) {
            Ok(Piece::Plain(bytes)) => file.write_all(&bytes)?,
            Ok(Piece::Compressed(block)) => {
                let count = lz4_flex::block::decompress_into(&block, &mut buffer)
                    .map_err(|_| ErrorKind::InvalidData)?;
                file.write_all(&buffer[..count])?;
            }
            Ok(Piece::End) => return Ok(()),
            Ok(Piece::Start(_)) | Err(_) => return Err(ErrorKind::InvalidData.into()),
        }
    }
}
