//! The columns that `format=` can name, and each entity's own.

use super::{Entity, stands_for};
use crate::table::Column;

/// A header, a width (negative if justified to the left), and the names that choose the column, each
/// with the fewest letters that stand for it. The first row with a matching name holds.
type Field = (&'static str, i32, &'static [(&'static str, usize)]);

const FIELDS: &[Field] = &[
    ("Account", 10, &[("Account", 3), ("Acct", 4)]),
    ("Admin", 9, &[("AdminLevel", 2)]),
    ("Class", 9, &[("Classification", 3)]),
    ("Cluster", 10, &[("Clusters", 2)]),
    ("Comment", 20, &[("Comment", 3)]),
    ("ControlHost", 15, &[("ControlHost", 8)]),
    ("ControlPort", 12, &[("ControlPort", 8)]),
    ("Coord Accounts", 20, &[("Coordinators", 3)]),
    ("Def Acct", 10, &[("DefaultAccount", 8)]),
    ("Def QOS", 9, &[("DefaultQOS", 8)]),
    ("Def WCKey", 10, &[("DefaultWCKey", 8)]),
    ("Descr", 20, &[("Description", 3)]),
    ("Features", 20, &[("Features", 3)]),
    ("Federation", 10, &[("Federation", 3)]),
    ("FedState", 12, &[("FedState", 4)]),
    ("FedStateRaw", 11, &[("FedStateRaw", 9)]),
    ("Flags", 20, &[("Flags", 2)]),
    ("GraceTime", 10, &[("GraceTime", 3)]),
    ("GrpCPUs", 8, &[("GrpCPUs", 6)]),
    ("GrpCPUMins", 11, &[("GrpCPUMins", 7)]),
    ("GrpCPURunMins", 13, &[("GrpCPURunMins", 7)]),
    ("GrpJobs", 7, &[("GrpJobs", 4)]),
    ("GrpJobsAccrue", 13, &[("GrpJobsAccrue", 8)]),
    ("GrpMem", 7, &[("GrpMemory", 4)]),
    ("GrpNodes", 8, &[("GrpNodes", 4)]),
    ("GrpSubmit", 9, &[("GrpSubmitJobs", 4)]),
    ("GrpTRES", 13, &[("GrpTRES", 7)]),
    ("GrpTRESMins", 13, &[("GrpTRESMins", 8)]),
    ("GrpTRESRunMins", 13, &[("GrpTRESRunMins", 8)]),
    ("GrpWall", 11, &[("GrpWall", 4)]),
    ("ID", 6, &[("ID", 2)]),
    ("LimitFactor", 11, &[("LimitFactor", 6)]),
    ("Lineage", -20, &[("Lineage", 1)]),
    ("MaxCPUs", 8, &[("MaxCPUsPerJob", 7)]),
    ("MaxCPUsPU", 9, &[("MaxCPUsPerUser", 11), ("MaxCPUsPU", 9)]),
    ("MaxCPUMins", 11, &[("MaxCPUMinsPerJob", 7)]),
    ("MaxJobs", 7, &[("MaxJobs", 4)]),
    ("MaxJobsAccrue", 13, &[("MaxJobsAccrue", 8)]),
    ("MaxJobsAccruePA", 15, &[("MaxJobsAccruePerAccount", 17), ("MaxJobsAccruePA", 15)]),
    ("MaxJobsAccruePU", 15, &[("MaxJobsAccruePerUser", 17), ("MaxJobsAccruePU", 15)]),
    ("MaxJobsPA", 9, &[("MaxJobsPerAccount", 11), ("MaxJobsPA", 9)]),
    ("MaxJobsPU", 9, &[("MaxJobsPerUser", 11), ("MaxJobsPU", 9)]),
    ("MaxNodes", 8, &[("MaxNodesPerJob", 4)]),
    ("MaxNodesPU", 10, &[("MaxNodesPerUser", 12), ("MaxNodesPU", 10)]),
    ("MaxSubmit", 9, &[("MaxSubmitJobs", 4)]),
    ("MaxSubmitPA", 11, &[("MaxSubmitJobsPerAccount", 17), ("MaxSubmitJobsPA", 15), ("MaxSubmitPA", 11)]),
    ("MaxSubmitPU", 11, &[("MaxSubmitJobsPerUser", 17), ("MaxSubmitJobsPU", 15), ("MaxSubmitPU", 11)]),
    ("MaxTRES", 13, &[("MaxTRESPerJob", 7), ("MaxTRESPJ", 9)]),
    ("MaxTRESMins", 13, &[("MaxTRESMinsPerJob", 8), ("MaxTRESMinsPJ", 13)]),
    ("MaxTRESPA", 13, &[("MaxTRESPerAccount", 11), ("MaxTRESPA", 9)]),
    ("MaxTRESPerNode", 14, &[("MaxTRESPerNode", 11), ("MaxTRESPN", 9)]),
    ("MaxTRESPU", 13, &[("MaxTRESPerUser", 11), ("MaxTRESPU", 9)]),
    ("MaxTRESRunMinsPA", 16, &[("MaxTRESRunMinsPerAccount", 18), ("MaxTRESRunMinsPA", 16)]),
    ("MaxTRESRunMinsPU", 16, &[("MaxTRESRunMinsPerUser", 18), ("MaxTRESRunMinsPU", 16)]),
    ("MaxWall", 11, &[("MaxWallDurationPerJob", 4)]),
    ("MinCPUs", 8, &[("MinCPUsPerJob", 7)]),
    ("MinPrioThres", 12, &[("MinPrioThreshold", 4)]),
    ("MinTRES", 13, &[("MinTRESPerJob", 7)]),
    ("Name", 10, &[("Name", 2)]),
    ("NodeCount", 9, &[("NodeCount", 5)]),
    ("NodeName", -15, &[("NodeNames", 5)]),
    ("Org", 20, &[("Organization", 1)]),
    ("ParentID", 8, &[("ParentID", 7)]),
    ("ParentName", 10, &[("ParentName", 7)]),
    ("Partition", 10, &[("Partition", 4)]),
    ("Preempt", 10, &[("Preempt", 7)]),
    ("PreemptExemptTime", 19, &[("PreemptExemptTime", 8)]),
    ("PreemptMode", 11, &[("PreemptMode", 8)]),
    ("Priority", 10, &[("Priority", 3)]),
    ("Problem", 40, &[("Problem", 3)]),
    ("QOS", 20, &[("QOSLevel", 3)]),
    ("QOS_RAW", 10, &[("QOSRawLevel", 4)]),
    ("RPC", 5, &[("RPC", 2)]),
    ("Share", 9, &[("FairShare", 2), ("Shares", 1)]),
    ("TRES", 20, &[("TRES", 2)]),
    ("Type", 8, &[("Type", 2)]),
    ("UsageFactor", 11, &[("UsageFactor", 6)]),
    ("UsageThres", 10, &[("UsageThreshold", 6)]),
    ("User", 10, &[("User", 1)]),
    ("WCKey", 10, &[("WCKeys", 2)]),
];

const INSTANCE_FIELDS: &[Field] = &[
    ("Extra", 20, &[("Extra", 2)]),
    ("InstanceId", 20, &[("InstanceId", 9)]),
    ("InstanceType", 20, &[("InstanceType", 9)]),
    ("NodeName", -15, &[("NodeNames", 4), ("Nodes", 5)]),
    ("TimeEnd", 19, &[("TimeEnd", 5), ("End", 1)]),
    ("TimeStart", 19, &[("TimeStart", 5), ("Start", 2)]),
];

pub fn column(given: &str) -> Option<Column> {
    find(FIELDS, given)
}

pub fn of_instance(given: &str) -> Option<Column> {
    find(INSTANCE_FIELDS, given).or_else(|| column(given))
}

fn find(fields: &[Field], given: &str) -> Option<Column> {
    let is_named =
        |names: &[(&str, usize)]| names.iter().any(|(name, shortest)| stands_for(given, name, *shortest));
    fields.iter().find(|(.., names)| is_named(names)).map(|&(header, width, _)| Column { header, width })
}

/// The columns that say which record a line is about.
pub fn identity(entity: Entity) -> &'static str {
    match entity {
        Entity::Account => "Account,Description,Organization",
        Entity::Association => "Cluster,Account,User,Partition",
        Entity::Cluster => "Cluster,ControlHost,ControlPort,RPC",
        Entity::Problem => "Cluster,Account,User,Problem",
        Entity::Qos => "Name",
        Entity::Tres => "Type,Name%15,ID",
        Entity::User => "User,DefaultAccount,DefaultWCKey,AdminLevel",
        Entity::Wckey => "WCKey,Cluster,User",
    }
}

/// The columns that follow those; for an account or a user, only with its associations.
pub fn limits(entity: Entity) -> &'static str {
    match entity {
        Entity::Account => {
            "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,\
             GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
        }
        Entity::Association => {
            "Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,\
             MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins"
        }
        Entity::Cluster => "Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS",
        Entity::Qos => {
            "Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,UsageThres,UsageFactor,GrpTRES,\
             GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,\
             MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxTRESRunMinsPA%22,MaxTRESRunMinsPU%22,MaxJobsPA,\
             MaxSubmitPA,MinTRES"
        }
        Entity::Problem | Entity::Tres | Entity::Wckey => "",
        Entity::User => {
            "Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,\
             QOS,DefaultQOS"
        }
    }
}
