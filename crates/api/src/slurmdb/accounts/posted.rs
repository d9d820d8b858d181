//! The records that a POST carries. What one leaves out stays as it is.

mod association;
mod people;
mod qos;
pub mod values;

pub use self::association::{PostedAssociation, association_limits};
pub use self::people::{PostedAccount, PostedUser, PostedWckey};
pub use self::qos::PostedQos;
use self::values::GivenTres;
use crate::Fault;
use crate::form::{Form, Inputs};

#[derive(Default)]
pub struct Posted {
    pub accounts: Vec<PostedAccount>,
    pub associations: Vec<PostedAssociation>,
    pub clusters: Vec<PostedCluster>,
    pub qos: Vec<PostedQos>,
    pub tres: Vec<GivenTres>,
    pub users: Vec<PostedUser>,
    pub wckeys: Vec<PostedWckey>,
    has_list: bool,
}

impl Posted {
    /// A body with no list at all is a mistake, which success would hide.
    pub fn required(self) -> Result<Self, Fault> {
        if self.has_list { Ok(self) } else { Err(Fault::invalid("the body has no list of records").at("#/")) }
    }
}

macro_rules! bodies {
    ($($body:ident: $schema:literal, $($key:literal => $list:ident),+;)*) => {$(
        #[derive(Default)]
        pub struct $body(pub Posted);

        impl Form for $body {
            const NAME: &'static str = $schema;

            fn inputs(f: &mut Inputs<Self>) {
                $(f.take($key, "The records", |it, list| (it.0.$list, it.0.has_list) = (list, true));)+
                ["meta", "errors", "warnings", "instances"].into_iter().for_each(|path| f.read_only(path));
            }
        }
    )*};
}

bodies! {
    AccountsBody: "openapi_accounts_req", "accounts" => accounts;
    AssociationsBody: "openapi_assocs_req", "associations" => associations;
    ClustersBody: "openapi_clusters_req", "clusters" => clusters;
    QosBody: "openapi_slurmdbd_qos_req", "qos" => qos;
    TresBody: "openapi_tres_req", "TRES" => tres;
    UsersBody: "openapi_users_req", "users" => users;
    WckeysBody: "openapi_wckey_req", "wckeys" => wckeys;
    ConfigBody: "openapi_slurmdbd_config_req", "clusters" => clusters, "tres" => tres, "accounts" => accounts,
        "users" => users, "qos" => qos, "wckeys" => wckeys, "associations" => associations;
}

#[derive(Default)]
pub struct PostedCluster {
    pub name: String,
}

impl Form for PostedCluster {
    const NAME: &'static str = "cluster_rec_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("name", "Its name", |it, name| it.name = name);
        let facts = ["controller", "flags", "nodes", "select_plugin", "associations", "rpc_version", "tres"];
        facts.into_iter().for_each(|path| f.read_only(path));
    }
}
