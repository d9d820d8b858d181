//! What many jobs have in common is kept once.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::{Job, JobTerms, Owner};

#[derive(Default)]
pub struct Commons {
    owners: Copies<Owner>,
    terms: Copies<JobTerms>,
    paths: Copies<str>,
}

impl Commons {
    /// Gives the job the one copy of its owner, its terms, its folder and its command. A request that several
    /// records hold is left alone.
    pub fn share(&mut self, job: &mut Job) {
        job.owner = self.owners.one_of(&job.owner);
        if let Some(request) = Arc::get_mut(&mut job.request) {
            request.terms = self.terms.one_of(&request.terms);
            for path in request.command.iter_mut().chain([&mut request.work_dir]) {
                *path = self.paths.one_of(path);
            }
        }
    }
}

#[derive(Debug)]
struct Copies<T: ?Sized>(HashSet<Arc<T>>);

impl<T: ?Sized> Default for Copies<T> {
    fn default() -> Self {
        Self(HashSet::default())
    }
}

impl<T: Eq + Hash + ?Sized> Copies<T> {
    fn one_of(&mut self, value: &Arc<T>) -> Arc<T> {
        if let Some(known) = self.0.get(value) {
            return known.clone();
        }
        // Those that no job uses go whenever the table is full, so it never outgrows twice those that are used.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|known| Arc::strong_count(known) > 1);
            self.0.reserve(self.0.len());
        }
        self.0.insert(value.clone());
        value.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_share_one_copy_and_unused_ones_are_dropped() {
        let mut copies = Copies::default();
        let kept = copies.one_of(&Arc::new(0));
        (1..10_000).for_each(|number| _ = copies.one_of(&Arc::new(number)));
        assert!(Arc::ptr_eq(&kept, &copies.one_of(&Arc::new(0))));
        assert!(copies.0.len() < 16, "{}", copies.0.len());
    }
}
