//! The engine and its scheduler, driven through the engine's public interface in simulated time.

mod arrays;
mod backfill;
mod capacity;
mod control;
mod cpus;
mod cron;
mod dependencies;
mod duties;
mod fencing;
mod gres;
mod health;
mod inventory;
mod jobs;
mod licenses;
mod money;
mod nodes;
mod notices;
mod placement;
mod pools;
mod ports;
mod power_saving;
mod random;
mod resends;
mod restarts;
mod rig;
mod spot;
