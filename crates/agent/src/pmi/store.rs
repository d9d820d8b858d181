//! The keys and values that tasks put: those of the whole world, and those of this node alone.

use std::collections::BTreeMap;
use std::fmt;

use drover_model::limits::{MAX_MPI_NODE_BYTES, MAX_MPI_WORLD_BYTES};

/// About what a map spends on an entry, so that tiny entries are bounded too.
const ENTRY_BYTES: usize = 96;

#[derive(Default)]
pub struct Store {
    world: Table,
    attributes: Table,
    /// What was put since the last barrier. Keys and values alternate, each closed by a zero byte,
    /// so the nodes' lists can be joined by one who does not read them.
    unshared: Vec<u8>,
}

#[derive(Default)]
struct Table {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

#[derive(Debug)]
pub struct Full;

impl fmt::Display for Full {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the tasks' PMI keys and values are over the limit of {MAX_MPI_WORLD_BYTES} bytes")
    }
}

impl Table {
    fn insert(&mut self, key: &[u8], value: &[u8], limit: usize) -> Result<(), Full> {
        let cost = |value: &[u8]| key.len() + value.len() + ENTRY_BYTES;
        let bytes = self.bytes + cost(value) - self.entries.get(key).map_or(0, |old| cost(old));
        if bytes > limit {
            return Err(Full);
        }
        self.bytes = bytes;
        self.entries.insert(key.to_vec(), value.to_vec());
        Ok(())
    }
}

impl Store {
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), Full> {
        let entry = [key, b"\0", value, b"\0"].concat();
        if self.unshared.len() + entry.len() > MAX_MPI_NODE_BYTES {
            return Err(Full);
        }
        self.world.insert(key, value, MAX_MPI_WORLD_BYTES)?;
        self.unshared.extend(entry);
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.world.entries.get(key).map(Vec::as_slice)
    }

    pub fn put_attribute(&mut self, key: &[u8], value: &[u8]) -> Result<(), Full> {
        self.attributes.insert(key, value, MAX_MPI_NODE_BYTES)
    }

    pub fn attribute(&self, key: &[u8]) -> Option<&[u8]> {
        self.attributes.entries.get(key).map(Vec::as_slice)
    }

    pub fn take_unshared(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unshared)
    }

    pub fn merge(&mut self, lists: &[u8]) -> Result<(), Full> {
        let mut words = lists.split(|&byte| byte == 0);
        while let (Some(key), Some(value)) = (words.next(), words.next()) {
            self.world.insert(key, value, MAX_MPI_WORLD_BYTES)?;
        }
        Ok(())
    }
}
