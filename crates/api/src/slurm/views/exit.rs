//! How a process ended.

use drover_model::Exit;
use drover_slurm::values;

use crate::shape::{Fields, Number, Record};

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
