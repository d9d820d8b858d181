//! What a site keeps private, and so what one caller may see.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::accounting::{AdminLevel, AssociationKey, Tree};
use crate::{AccountName, DEFAULT_ACCOUNT, Edit, Job, Refusal, Uid, UserName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Private {
    Accounts,
    Events,
    Jobs,
    Nodes,
    Partitions,
    Reservations,
    Usage,
    Users,
}

/// Every answer that tells of others goes through one. The default sees everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sight(Option<Viewer>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Viewer {
    hidden: BTreeSet<Private>,
    uid: Uid,
    name: UserName,
    /// With all the accounts beneath them.
    coordinated: BTreeSet<AccountName>,
}

impl Sight {
    /// Of a user who is neither root nor the controller's own. An operator sees everything.
    pub fn of(uid: Uid, name: UserName, private: &BTreeSet<Private>, tree: &Tree) -> Self {
        if private.is_empty() || tree.users.get(&name).is_some_and(|it| it.level >= AdminLevel::Operator) {
            return Self::default();
        }
        let coordinates_any =
            tree.accounts.values().any(|it| it.users_coordinate || it.coordinators.contains(&name));
        let accounts = tree.accounts.keys().filter(|it| coordinates_any && tree.coordinates(&name, it));
        Self(Some(Viewer { hidden: private.clone(), uid, coordinated: accounts.cloned().collect(), name }))
    }

    fn kept_from(&self, kind: Private) -> Option<&Viewer> {
        self.0.as_ref().filter(|viewer| viewer.hidden.contains(&kind))
    }

    pub fn hides(&self, kind: Private) -> bool {
        self.kept_from(kind).is_some()
    }

    /// For what is shown whole or not at all.
    pub fn require(&self, kind: Private) -> Result<(), Refusal> {
        if self.hides(kind) { Err(Refusal::Private(kind)) } else { Ok(()) }
    }

    pub fn sees_job(&self, job: &Job) -> bool {
        self.kept_from(Private::Jobs).is_none_or(|viewer| {
            job.owner.uid == viewer.uid
                || !viewer.coordinated.is_empty() && viewer.coordinated.contains(&job.account_name())
        })
    }

    /// The caller, if only their own jobs can be seen. A search may then be narrowed to those.
    pub fn sole_owner(&self) -> Option<Uid> {
        self.kept_from(Private::Jobs).filter(|viewer| viewer.coordinated.is_empty()).map(|viewer| viewer.uid)
    }

    pub fn sees_account(&self, account: &AccountName) -> bool {
        self.kept_from(Private::Accounts).is_none_or(|viewer| viewer.coordinated.contains(account))
    }

    pub fn sees_some_account(&self) -> bool {
        self.kept_from(Private::Accounts).is_none_or(|viewer| !viewer.coordinated.is_empty())
    }

    pub fn sees_user(&self, user: &UserName) -> bool {
        self.kept_from(Private::Users).is_none_or(|viewer| viewer.name == *user)
    }

    /// Its settings and limits.
    pub fn sees_association(&self, key: &AssociationKey) -> bool {
        self.kept_from(Private::Users).is_none_or(|it| it.deals_with(Some(&key.account), key.user.as_ref()))
    }

    pub fn sees_edit(&self, edit: &Edit) -> bool {
        match edit {
            Edit::Account(it) => self.sees_account(&it.record().name),
            Edit::User(it) => self.sees_user(&it.record().name),
            Edit::Association(it) => self.sees_association(&it.record().key),
            Edit::Qos(_) => true,
            Edit::Coordinator { user, account, .. } => self.sees_account(account) && self.sees_user(user),
            Edit::Wckey { user, .. } => self.sees_user(user),
        }
    }

    /// Of a user in an account, of a whole account, or of a user in all their accounts.
    pub fn sees_usage(&self, account: Option<&AccountName>, user: Option<&UserName>) -> bool {
        let viewer = self.kept_from(Private::Usage).or(self.kept_from(Private::Users));
        viewer.is_none_or(|viewer| viewer.deals_with(account, user))
    }
}

impl Viewer {
    fn deals_with(&self, account: Option<&AccountName>, user: Option<&UserName>) -> bool {
        user == Some(&self.name) || account.is_some_and(|account| self.coordinated.contains(account))
    }
}

impl Job {
    /// The account that it is charged to, as the tree spells it.
    pub fn account_name(&self) -> AccountName {
        self.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT).to_lowercase().into()
    }
}
