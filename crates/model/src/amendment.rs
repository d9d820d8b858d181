//! What may still be changed in the record of a job that has ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Exit, Job, Phase};

/// Empty text clears a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amendment {
    Comment(String),
    AdminComment(String),
    Extra(String),
    Wckey(String),
    /// A job that never ran has none.
    DerivedExit(Exit),
}

impl Job {
    pub fn amend(&mut self, amendment: &Amendment) {
        let unless_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        match (amendment, &mut self.phase) {
            (Amendment::Comment(text), _) => Arc::make_mut(&mut self.request).comment = unless_empty(text),
            (Amendment::AdminComment(text), _) => {
                Arc::make_mut(&mut self.request).admin_comment = unless_empty(text)
            }
            (Amendment::Extra(text), _) => {
                Arc::make_mut(&mut self.request).resources.extra = unless_empty(text)
            }
            (Amendment::Wckey(text), _) => Arc::make_mut(&mut self.request).wckey = unless_empty(text),
            (Amendment::DerivedExit(exit), Phase::Ended(Some(run), _)) => run.derived_exit = *exit,
            (Amendment::DerivedExit(_), _) => {}
        }
    }
}
