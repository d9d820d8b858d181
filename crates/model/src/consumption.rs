//! What associations and qualities of service have used, less its decay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::accounting::AssociationKey;
use crate::{QosName, Real, Tres};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Consumer {
    /// With all beneath it.
    Association(AssociationKey),
    Qos(QosName),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumption {
    /// Billing times seconds, which fair share goes by.
    pub raw: Real,
    pub tres_seconds: BTreeMap<Tres, Real>,
    pub wall_seconds: Real,
}
