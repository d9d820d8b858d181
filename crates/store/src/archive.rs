//! The file that purged records are kept in: a line that names the format, the entries, each as MessagePack
//! after its length, a length of zero, and the SHA-256 of all that.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::{Annal, ArrayResults, Job, JobId, Step};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::record::encode;
use crate::{Result, StoreError};

const MAGIC: &[u8] = b"Drover archive 1\n";
const MAX_ENTRY_BYTES: u32 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    /// The name of the cluster, which comes first.
    Cluster(String),
    Job(Arc<Job>),
    Step(Arc<Step>),
    Array(JobId, Arc<ArrayResults>),
    Annal(Annal),
}

/// It has no name until it is whole and on disk. Only its owner may read it.
pub(crate) struct Writer {
    folder: PathBuf,
    file: BufWriter<NamedTempFile>,
    digest: Sha256,
}

fn cannot_write(folder: &Path, cause: io::Error) -> StoreError {
    StoreError::Archive(format!("cannot write an archive in {}: {cause}", folder.display()))
}

impl Writer {
    pub fn create(folder: &Path, cluster: &str) -> Result<Self> {
        let file = NamedTempFile::new_in(folder).map_err(|cause| cannot_write(folder, cause))?;
        let mut writer = Self { folder: folder.into(), file: BufWriter::new(file), digest: Sha256::new() };
        writer.put(MAGIC)?;
        writer.add(&Entry::Cluster(cluster.into()))?;
        Ok(writer)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.digest.update(bytes);
        self.file.write_all(bytes).map_err(|cause| cannot_write(&self.folder, cause))
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let bytes = encode(entry);
        let length = u32::try_from(bytes.len()).ok().filter(|length| *length <= MAX_ENTRY_BYTES);
        let length =
            length.ok_or_else(|| cannot_write(&self.folder, io::Error::other("a record is too large")))?;
        self.put(&length.to_be_bytes())?;
        self.put(&bytes)
    }

    /// If the name is taken, it gains `.2`, `.3` and so on.
    pub fn finish(mut self, name: &str) -> Result<PathBuf> {
        self.put(&[0; 4])?;
        let Self { folder, mut file, digest } = self;
        let keep = || {
            file.write_all(&digest.finalize())?;
            let mut file = file.into_inner()?;
            file.as_file().sync_all()?;
            let (mut path, mut number) = (folder.join(name), 1);
            while let Err(refused) = file.persist_noclobber(&path) {
                if refused.error.kind() != ErrorKind::AlreadyExists {
                    return Err(refused.error);
                }
                number += 1;
                (file, path) = (refused.file, folder.join(format!("{name}.{number}")));
            }
            File::open(&folder)?.sync_all().map(|()| path)
        };
        keep().map_err(|cause| cannot_write(&folder, cause))
    }
}

pub(crate) fn cannot_load(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError::Archive(format!("cannot load {}: {cause}", path.display()))
}

/// Damage may show only at the end, so a caller that changes anything reads the file through first.
pub(crate) fn read(path: &Path, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| cannot_load(path, cause);
    let damaged = || cannot_load(path, "it is damaged or cut short");
    // Opening a pipe would wait for ever.
    if !std::fs::metadata(path).map_err(failed)?.is_file() {
        return Err(cannot_load(path, "it is not a regular file"));
    }
    let (mut file, mut digest) = (BufReader::new(File::open(path).map_err(failed)?), Sha256::new());
    let mut take = |count: usize, digest: &mut Sha256| {
        let mut bytes = Vec::new();
        file.by_ref().take(count as u64).read_to_end(&mut bytes).map_err(failed)?;
        digest.update(&bytes);
        Ok::<_, StoreError>(bytes)
    };
    if take(MAGIC.len(), &mut digest)? != MAGIC {
        return Err(cannot_load(path, "it is no archive of this Drover's, and Slurm's cannot be read"));
    }
    loop {
        let length = u32::from_be_bytes(take(4, &mut digest)?.try_into().map_err(|_| damaged())?);
        match length {
            0 => break,
            1..=MAX_ENTRY_BYTES => {
                visit(rmp_serde::from_slice(&take(length as usize, &mut digest)?).map_err(|_| damaged())?)?
            }
            _ => return Err(damaged()),
        }
    }
    let expected = digest.finalize();
    // One byte more shows whether anything follows.
    if take(expected.len() + 1, &mut Sha256::new())? == expected[..] { Ok(()) } else { Err(damaged()) }
}
