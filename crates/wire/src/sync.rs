//! Locking that takes no notice of a holder's panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For data that stays whole whatever a holder does.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
