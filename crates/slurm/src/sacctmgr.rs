//! `sacctmgr`: its commands and tables.
