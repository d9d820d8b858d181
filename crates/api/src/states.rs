//! Slurm's words for how jobs and nodes stand, and for how a process ended.

use drover_model::Exit;
use drover_slurm::values;

use crate::shape::{Fields, Number, Record};

/// The first twelve exclude each other, and the rest are added to one of them.
#[rustfmt::skip]
pub const JOB_STATES: [&str; 27] = [
    "PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED",
    "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "LAUNCH_FAILED", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT",
    "RESIZING", "CONFIGURING", "COMPLETING", "STOPPED", "RECONFIG_FAIL", "POWER_UP_NODE", "REVOKED",
    "REQUEUE_FED", "RESV_DEL_HOLD", "SIGNALING", "STAGE_OUT",
];

#[rustfmt::skip]
pub const NODE_STATES: [&str; 30] = [
    "INVALID", "UNKNOWN", "DOWN", "IDLE", "ALLOCATED", "ERROR", "MIXED", "FUTURE", "RESERVED", "UNDRAIN", "CLOUD",
    "RESUME", "DRAIN", "COMPLETING", "NOT_RESPONDING", "POWERED_DOWN", "FAIL", "POWERING_UP", "MAINTENANCE",
    "REBOOT_REQUESTED", "REBOOT_CANCELED", "POWERING_DOWN", "DYNAMIC_FUTURE", "REBOOT_ISSUED", "PLANNED",
    "INVALID_REG", "POWER_DOWN", "POWER_UP", "POWER_DRAIN", "DYNAMIC_NORM",
];

/// `None` if it never reported.
pub struct ExitCode(pub Option<Exit>);

impl ExitCode {
    fn code(&self) -> Option<u32> {
        if let Some(Exit::Code(code)) = self.0 { Some(code.into()) } else { None }
    }

    fn signal(&self) -> Option<u16> {
        if let Some(Exit::Signal(signal)) = self.0 { Some(signal.into()) } else { None }
    }
}

impl Record for ExitCode {
    const NAME: &'static str = "process_exit_code_verbose";

    fn fields(f: &mut Fields<Self>) {
        let all = ["INVALID", "PENDING", "SUCCESS", "ERROR", "SIGNALED", "CORE_DUMPED"];
        f.flags("status", "How it ended", &all, |it| match it.0 {
            None => ["PENDING"],
            Some(Exit::Code(0)) => ["SUCCESS"],
            Some(Exit::Code(_)) => ["ERROR"],
            Some(Exit::Signal(_)) => ["SIGNALED"],
        });
        f.put("return_code", "The code that it exited with", |it| Number::or_unset(it.code()));
        f.put("signal/id", "The signal that ended it", |it| Number::or_unset(it.signal().map(u32::from)));
        f.maybe("signal/name", "Its name", |it| Some(values::signal_name(it.signal()?.into())));
    }
}
