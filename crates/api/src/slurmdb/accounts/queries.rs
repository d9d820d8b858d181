//! The parameters of each operation, which all come to a `Filter`.

use drover_model::UserName;
use drover_model::accounting::Selection;
use drover_slurm::sacctmgr::{Conditions, Entity, Listing, PROTOCOL, Switch};

use super::book::{Extras, Wanted};
use super::limits::{LEVELS, PREEMPT_MODES};
use super::records::CLUSTER_FLAGS;
use crate::Version;
use crate::form::{Csv, Form, Inputs, excerpt};

#[derive(Default)]
pub struct Filter {
    pub(super) conditions: Conditions,
    switches: Vec<Switch>,
    extras: Extras,
    /// A parameter that was given with no value.
    pub blank: Option<&'static str>,
}

impl Filter {
    pub fn everything() -> Self {
        let switches = vec![Switch::WithAssociations, Switch::WithCoordinators];
        Self { switches, extras: Extras { with_wckeys: true, ..Extras::default() }, ..Self::default() }
    }

    pub fn of(self, entity: Entity) -> Wanted {
        Wanted { listing: Listing::of(entity, self.conditions, self.switches), extras: self.extras }
    }

    pub fn which(&mut self) -> &mut Selection {
        &mut self.conditions.selection
    }
}

trait Query: Form + AsMut<Filter> {}

macro_rules! queries {
    ($($query:ident: |$f:ident| $inputs:expr;)*) => {$(
        #[derive(Default)]
        pub struct $query(pub Filter);

        impl AsMut<Filter> for $query {
            fn as_mut(&mut self) -> &mut Filter {
                &mut self.0
            }
        }

        impl Query for $query {}

        impl Form for $query {
            const NAME: &'static str = stringify!($query);

            fn inputs($f: &mut Inputs<Self>) {
                $inputs
            }
        }
    )*};
}

queries! {
    AccountPath: |f| account_name(f);
    AccountQuery: |f| { account_name(f); details(f) };
    AccountsQuery: |f| accounts(f);
    AssociationsQuery: |f| associations(f);
    ClusterQuery: |f| cluster(f);
    QosPath: |f| qos_name(f);
    QosQuery: |f| { qos_name(f); switch(f, "with_deleted", DELETED, Switch::WithDeleted) };
    QosListQuery: |f| qos_list(f);
    UserPath: |f| user_name(f);
    UserQuery: |f| { user_name(f); user_details(f) };
    UsersQuery: |f| users(f);
    WckeyPath: |f| f.take("id", "The key", |it, name: String| it.0.which().wckeys.extend(either_case(name)));
    WckeysQuery: |f| wckeys(f);
}

const DELETED: &str = "List deleted ones too, where they are kept";
const WHOLE: &str = "every field is given";
const IN_BODY: &str = "the body says which records";

fn lower<T: From<String>>(names: Vec<String>) -> impl Iterator<Item = T> {
    names.into_iter().map(|name| name.to_lowercase().into())
}

/// For what `sacctmgr` keeps in lower case, and a blueprint or a request as it is given.
fn either_case(text: String) -> [String; 2] {
    [text.to_lowercase(), text]
}

/// An empty pair of quotes stands for none.
fn unless_quotes<T: From<String>>(name: String) -> Option<T> {
    (name != "\"\"" && name != "''").then(|| name.into())
}

fn switch<Q: Query>(f: &mut Inputs<Q>, path: &'static str, about: &str, switch: Switch) {
    f.take(path, about, |it, is_on: bool| it.as_mut().switches.extend(is_on.then_some(switch)));
}

fn list<Q: Query>(f: &mut Inputs<Q>, path: &'static str, about: &str, add: fn(&mut Filter, Vec<String>)) {
    f.take(path, about, |it, Csv(names)| {
        let filter = it.as_mut();
        filter.blank = filter.blank.or(names.is_empty().then_some(path));
        add(filter, names);
    });
}

fn ids<Q: Query>(f: &mut Inputs<Q>) {
    f.take("id", "Only those with these numbers", |it, Csv(ids)| {
        let filter = it.as_mut();
        filter.blank = filter.blank.or(ids.is_empty().then_some("id"));
        ids.iter().try_for_each(|id| {
            filter.which().ids.insert(id.parse().map_err(|_| format!("\"{}\" is no id", excerpt(id)))?);
            Ok::<_, String>(())
        })
    });
}

fn clusters<Q: Query>(f: &mut Inputs<Q>) {
    list(f, "cluster", "Only those of these clusters", |it, names| {
        it.conditions.clusters.extend(lower(names))
    });
}

fn descriptions<Q: Query>(f: &mut Inputs<Q>) {
    f.take("description", "Only those with these descriptions", |it, texts: Vec<String>| {
        // A description may have commas of its own.
        let parts = texts.iter().flat_map(|text| text.split(',').chain([text.as_str()]));
        let parts = parts.filter(|text| !text.is_empty()).flat_map(|text| either_case(text.into()));
        it.as_mut().which().descriptions.extend(parts);
    });
}

fn owners<Q: Query>(f: &mut Inputs<Q>) {
    list(f, "user", "Only these users'; `\"\"` stands for none", |it, names| {
        it.extras.only_users = names.is_empty();
        it.which().users.extend(names.into_iter().flat_map(either_case).map(unless_quotes));
    });
}

fn details<Q: Query>(f: &mut Inputs<Q>) {
    switch(f, "with_assocs", "Fill in `associations`", Switch::WithAssociations);
    switch(f, "with_coords", "Fill in `coordinators`", Switch::WithCoordinators);
    switch(f, "with_deleted", DELETED, Switch::WithDeleted);
}

fn account_name<Q: Query>(f: &mut Inputs<Q>) {
    f.take("account_name", "The account", |it, name| it.as_mut().which().accounts.extend(lower(vec![name])));
}

fn accounts<Q: Query>(f: &mut Inputs<Q>) {
    descriptions(f);
    details(f);
    if f.version() == Version::V40 {
        return;
    }
    switch(f, "DELETED", DELETED, Switch::WithDeleted);
    switch(f, "WithAssociations", "Fill in `associations`", Switch::WithAssociations);
    switch(f, "WithCoordinators", "Fill in `coordinators`", Switch::WithCoordinators);
    for (path, about, wanted) in [
        ("NoUsersAreCoords", "Only those that their users do not all manage", false),
        ("UsersAreCoords", "Only those that their users all manage", true),
    ] {
        f.take(path, about, |it, is_on: bool| {
            let which = it.as_mut().which();
            which.users_coordinate = is_on.then_some(wanted).or(which.users_coordinate);
        });
    }
}

fn associations<Q: Query>(f: &mut Inputs<Q>) {
    list(f, "account", "Only those of these accounts", |it, names| it.which().accounts.extend(lower(names)));
    clusters(f);
    list(f, "default_qos", "Only those that set one of these as their default", |it, names| {
        it.which().default_qos.extend(lower(names))
    });
    f.inert::<Csv>("format", WHOLE);
    ids(f);
    list(f, "parent_account", "Only the accounts directly beneath these", |it, names| {
        it.which().parents.extend(lower(names))
    });
    list(f, "partition", "Only those for these partitions; `\"\"` stands for none", |it, names| {
        it.which().partitions.extend(names.into_iter().map(unless_quotes))
    });
    list(f, "qos", "Only those that may use one of these", |it, names| it.which().qos.extend(lower(names)));
    owners(f);
    f.flatten(|it| &mut it.as_mut().extras.usage);
    // In v0.0.42 Slurm took each switch's description for its name. The older names work there too.
    let is_renamed = f.version() >= Version::V42;
    let mut both = |old, new, about, set: fn(&mut Filter)| {
        for path in [old, is_renamed.then_some(new)].into_iter().flatten() {
            f.take(path, about, |it, is_on: bool| _ = is_on.then(|| set(it.as_mut())));
        }
    };
    both(None, "Include usage", "Fill in `accounting`", |it| it.extras.usage.is_wanted = true);
    both(Some("with_deleted"), "Include deleted associations", DELETED, |it| {
        it.switches.push(Switch::WithDeleted)
    });
    both(Some("only_defaults"), "Filter to only defaults", "Only users' default accounts", |it| {
        it.which().only_defaults = true
    });
    let about = "Show changes to a parent's QOS as +NAME and -NAME";
    both(Some("with_raw_qos"), "Include the raw QOS or delta_qos", about, |it| {
        it.switches.push(Switch::WithRawQos)
    });
    both(Some("with_sub_accts"), "Include sub acct information", "With all beneath `account`", |it| {
        it.which().with_sub_accounts = true
    });
    both(Some("without_parent_info"), "Exclude parent id/name", "Show nothing of the parent", |it| {
        it.switches.push(Switch::WithoutParent)
    });
    both(Some("without_parent_limits"), "Exclude limits from parents", "Show nothing inherited", |it| {
        it.switches.push(Switch::WithoutInherited)
    });
}

fn cluster<Q: Query>(f: &mut Inputs<Q>) {
    f.take("cluster_name", "The cluster", |it, name| {
        it.as_mut().conditions.clusters.extend(lower(vec![name]))
    });
    f.take("cluster", "It must be among these", |it, Csv(names)| {
        let conditions = &mut it.as_mut().conditions;
        conditions.is_hopeless |= !names.is_empty() && !names.iter().any(|it| conditions.admit_cluster(it));
    });
    let classes =
        ["UNCLASSIFIED", "CAPABILITY", "CAPACITY", "CAPAPACITY"].map(|it| (it, it == "UNCLASSIFIED"));
    f.flags("classification", "It is unclassified", &classes, |it, fits| {
        it.as_mut().conditions.is_hopeless |= fits.contains(&false)
    });
    list(f, "federation", "It is in none", |it, names| it.conditions.is_hopeless |= !names.is_empty());
    f.flags("flags", "It has none", &CLUSTER_FLAGS.map(|word| (word, ())), |it, flags| {
        it.as_mut().conditions.is_hopeless |= !flags.is_empty()
    });
    list(f, "rpc_version", "It must have one of these", |it, versions| {
        it.conditions.is_hopeless |= !versions.is_empty() && !versions.contains(&PROTOCOL.to_string())
    });
    f.inert::<Csv>("format", WHOLE);
    f.inert::<bool>("with_deleted", "the cluster cannot be deleted");
    for path in ["usage_end", "usage_start", "with_usage"] {
        f.inert::<String>(path, "a cluster's record has no field for usage");
    }
}

fn qos_name<Q: Query>(f: &mut Inputs<Q>) {
    f.take("qos", "Its name or its id", |it, name| it.as_mut().which().qos.extend(lower(vec![name])));
}

fn qos_list<Q: Query>(f: &mut Inputs<Q>) {
    descriptions(f);
    ids(f);
    f.inert::<Csv>("format", WHOLE);
    list(f, "name", "Only those with these names", |it, names| it.which().qos.extend(lower(names)));
    f.flags("preempt_mode", "Only those with one of these modes", &PREEMPT_MODES, |it, modes| {
        it.as_mut().which().preempt_modes.extend(modes)
    });
    switch(f, "with_deleted", DELETED, Switch::WithDeleted);
    if f.version() >= Version::V42 {
        switch(f, "Include deleted QOS", DELETED, Switch::WithDeleted);
    }
}

fn user_name<Q: Query>(f: &mut Inputs<Q>) {
    f.take("name", "The user", |it, name| {
        it.as_mut().which().users.extend(either_case(name).map(|name| Some(UserName::from(name))))
    });
}

fn user_details<Q: Query>(f: &mut Inputs<Q>) {
    details(f);
    f.take("with_wckeys", "Fill in `wckeys`", |it, wanted| it.as_mut().extras.with_wckeys = wanted);
}

fn users<Q: Query>(f: &mut Inputs<Q>) {
    f.flags("admin_level", "Only those with these rights", &LEVELS, |it, levels| {
        it.as_mut().which().levels.extend(levels.into_iter().flatten())
    });
    list(f, "default_account", "Only those with one of these as their default", |it, names| {
        it.which().default_accounts.extend(lower(names))
    });
    list(f, "default_wckey", "The same for WCKeys", |it, names| {
        it.which().default_wckeys.extend(names.into_iter().flat_map(either_case))
    });
    user_details(f);
    f.take("without_defaults", "Leave `default` blank", |it, on| it.as_mut().extras.without_defaults = on);
}

fn wckeys<Q: Query>(f: &mut Inputs<Q>) {
    clusters(f);
    f.inert::<Csv>("format", WHOLE);
    ids(f);
    list(f, "name", "Only these keys", |it, names| {
        it.which().wckeys.extend(names.into_iter().flat_map(either_case))
    });
    f.take("only_defaults", "Only users' default keys", |it, on| it.as_mut().which().only_defaults = on);
    owners(f);
    f.flatten(|it| &mut it.as_mut().extras.usage);
    switch(f, "with_deleted", "List those of deleted users too", Switch::WithDeleted);
}

/// Slurm publishes parameters for these operations that have no bearing on them.
macro_rules! idle_queries {
    ($($query:ident: $why:expr, $paths:expr;)*) => {$(
        #[derive(Default)]
        pub struct $query;

        impl Form for $query {
            const NAME: &'static str = stringify!($query);

            fn inputs(f: &mut Inputs<Self>) {
                $paths.into_iter().for_each(|path| f.inert::<String>(path, $why));
            }
        }
    )*};
}

idle_queries! {
    Since: "there is one cluster, which is always given", ["update_time"];
    UsersPostQuery: IN_BODY, ["update_time", "flags"];
    QosPostQuery: IN_BODY,
        ["description", "id", "format", "name", "preempt_mode", "with_deleted", "Include deleted QOS"];
    WckeysPostQuery: IN_BODY, [
        "cluster", "format", "id", "name", "only_defaults", "usage_end", "usage_start", "user", "with_usage",
        "with_deleted",
    ];
}
