//! The words after `where`: which records a listing or a change is about.

use std::collections::BTreeSet;

use drover_model::accounting::Selection;

use super::words::{self, Assignment, IsLogin};
use super::{Entity, error, settings};
use crate::{Failure, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    Accounts,
    AdminLevel,
    Clusters,
    DefaultAccount,
    DefaultQos,
    DefaultWckey,
    Descriptions,
    Flags,
    Ids,
    /// What is blank in every record here, such as a cluster's federation.
    Lacking,
    Organizations,
    Parents,
    Partitions,
    PreemptMode,
    Protocol,
    Qos,
    TresNames,
    TresTypes,
    Users,
    Wckeys,
}

/// Each has the fewest letters that stand for it. A word with no key is a value for the first.
type Keys = &'static [(&'static str, usize, Key)];

const ASSOCIATION_KEYS: Keys = &[
    ("IDs", 1, Key::Ids),
    ("Accounts", 2, Key::Accounts),
    ("Acct", 4, Key::Accounts),
    ("Clusters", 1, Key::Clusters),
    ("DefaultQOS", 8, Key::DefaultQos),
    ("Parents", 4, Key::Parents),
    ("Partitions", 3, Key::Partitions),
    ("QOSLevel", 1, Key::Qos),
    ("Users", 1, Key::Users),
];

fn keys(entity: Entity) -> Keys {
    match entity {
        Entity::Account => &[
            ("Names", 1, Key::Accounts),
            ("Accounts", 1, Key::Accounts),
            ("Acct", 4, Key::Accounts),
            ("Descriptions", 1, Key::Descriptions),
            ("Flags", 2, Key::Flags),
            ("Organizations", 1, Key::Organizations),
        ],
        Entity::Association => ASSOCIATION_KEYS,
        Entity::Cluster => &[
            ("Names", 1, Key::Clusters),
            ("Clusters", 3, Key::Clusters),
            ("Classification", 3, Key::Lacking),
            ("Federations", 3, Key::Lacking),
            ("Flags", 2, Key::Lacking),
            ("RPCVersions", 1, Key::Protocol),
        ],
        Entity::Problem => {
            &[("Users", 1, Key::Users), ("Accounts", 2, Key::Accounts), ("Clusters", 1, Key::Clusters)]
        }
        Entity::Qos => &[
            ("Names", 1, Key::Qos),
            ("QOSLevel", 1, Key::Qos),
            ("Clusters", 1, Key::Clusters),
            ("Descriptions", 1, Key::Descriptions),
            ("IDs", 1, Key::Ids),
            ("PreemptMode", 8, Key::PreemptMode),
        ],
        Entity::Tres => &[("Types", 1, Key::TresTypes), ("Names", 1, Key::TresNames), ("IDs", 1, Key::Ids)],
        Entity::User => &[
            ("Names", 1, Key::Users),
            ("Users", 1, Key::Users),
            ("AdminLevel", 2, Key::AdminLevel),
            ("DefaultAccount", 8, Key::DefaultAccount),
            ("DefaultWCKey", 8, Key::DefaultWckey),
            ("WCKeys", 1, Key::Wckeys),
        ],
        Entity::Wckey => &[
            ("WCKeys", 1, Key::Wckeys),
            ("Names", 1, Key::Wckeys),
            ("Clusters", 1, Key::Clusters),
            ("IDs", 1, Key::Ids),
            ("Users", 1, Key::Users),
        ],
    }
}

/// The protocol number of the Slurm release that Drover follows.
pub const PROTOCOL: u32 = 10752;

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub selection: Selection,
    pub clusters: BTreeSet<String>,
    pub tres_types: BTreeSet<String>,
    pub tres_names: BTreeSet<String>,
    pub is_given: bool,
    /// One of them is about the associations of an account or a user, and not the record itself.
    pub tests_associations: bool,
    /// One of them holds for no record.
    pub is_hopeless: bool,
}

/// An empty list is a condition too: were it none, an unset variable in a script would choose everything.
fn or_blank<T: From<String>>(list: &str) -> Vec<T> {
    let names = Vec::from_iter(words::names(list));
    if names.is_empty() { vec![String::new().into()] } else { names }
}

/// An empty list chooses the associations that have none.
fn or_none<T>(names: Vec<T>) -> Vec<Option<T>> {
    if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() }
}

impl Conditions {
    pub fn admit_cluster(&self, name: &str) -> bool {
        !self.is_hopeless && (self.clusters.is_empty() || self.clusters.contains(&name.to_lowercase()))
    }

    pub fn add(&mut self, entity: Entity, word: &str, is_login: IsLogin) -> Result<(), Failure> {
        self.is_given = true;
        let Some(word) = Assignment::parse(word) else {
            let bare = Assignment { whole: word, key: "", sign: None, value: word };
            return self.add_values(keys(entity)[0].2, &bare, is_login);
        };
        let find = |keys: Keys| {
            let known =
                keys.iter().find(|(name, shortest, _)| word.sign.is_none() && word.is(name, *shortest));
            known.map(|(.., key)| *key)
        };
        match (find(keys(entity)), find(ASSOCIATION_KEYS)) {
            (Some(key), _) => self.add_values(key, &word, is_login),
            (None, Some(key)) if matches!(entity, Entity::Account | Entity::User) => {
                self.tests_associations = true;
                self.add_values(key, &word, is_login)
            }
            _ => {
                let advice =
                    if entity == Entity::Association { "" } else { "\n Use keyword 'set' to modify value" };
                Err(Failure::new(1, format_args!(" Unknown condition: {}{advice}", word.whole)))
            }
        }
    }

    fn add_values(&mut self, key: Key, word: &Assignment, is_login: IsLogin) -> Result<(), Failure> {
        let (which, list) = (&mut self.selection, word.value);
        match key {
            Key::Accounts => which.accounts.extend(or_blank(list)),
            Key::Clusters => self.clusters.extend(or_blank(list)),
            Key::DefaultAccount => which.default_accounts.extend(or_blank(list)),
            Key::DefaultQos => which.default_qos.extend(or_blank(list)),
            Key::DefaultWckey => which.default_wckeys.extend(or_blank(list)),
            // Text may have commas of its own.
            Key::Descriptions => which.descriptions.extend(or_blank(list).into_iter().chain([word.text()])),
            Key::Organizations => which.organizations.extend(or_blank(list).into_iter().chain([word.text()])),
            Key::Parents => which.parents.extend(or_blank(list)),
            Key::Qos => which.qos.extend(or_blank(list)),
            Key::TresNames => self.tres_names.extend(or_blank(list)),
            Key::TresTypes => self.tres_types.extend(or_blank(list)),
            Key::Wckeys => which.wckeys.extend(or_blank(list)),
            Key::Users => which.users.extend(or_none(words::user_names(list, is_login))),
            Key::Partitions => {
                which.partitions.extend(or_none(words::entries(list).map(Into::into).collect()))
            }
            Key::Flags => which.users_coordinate = Some(settings::users_coordinate(list)?),
            Key::PreemptMode => _ = which.preempt_modes.insert(settings::preempt_mode(word)?.0),
            Key::Lacking => self.is_hopeless |= !list.is_empty(),
            Key::Protocol => self.is_hopeless |= !words::entries(list).any(|it| it == PROTOCOL.to_string()),
            Key::AdminLevel => {
                for level in or_blank::<String>(list) {
                    which.levels.insert(settings::admin_level(&level)?);
                }
            }
            Key::Ids => {
                for id in or_blank::<String>(list) {
                    let invalid = || error(format_args!("Invalid value for AssocId ({id})"));
                    which.ids.insert(values::number(&id).ok_or_else(invalid)?);
                }
            }
        }
        Ok(())
    }
}
