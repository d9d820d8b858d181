//! The `settings` that name programs which are run where they lie.

use drover_model::{CompletionFeed, Settings};
use drover_slurm::conf::hooks::{CHECKED_STATES, program, text};
use drover_slurm::conf::value::one_of;

use super::scalar::{boolean, duration};
use super::tree::Record;

pub fn read(record: &mut Record, settings: &mut Settings) {
    let (hooks, rules) = (&mut settings.hooks, &mut settings.step_rules);
    for (key, programs) in [
        ("controller_prolog", &mut hooks.controller_prolog),
        ("controller_epilog", &mut hooks.controller_epilog),
    ] {
        programs.extend(record.list(key, program).into_iter().flatten().flatten());
    }
    record.set("srun_prolog", &mut rules.prolog, program);
    record.set("srun_epilog", &mut rules.epilog, program);
    record.set("reservation_prolog", &mut hooks.reservation_prolog, program);
    record.set("reservation_epilog", &mut hooks.reservation_epilog, program);
    record.set("unkillable_program", &mut settings.scripts.unkillable_program, program);

    let check = &mut hooks.health_check;
    record.set("health_check_program", &mut check.program, program);
    record.set("health_check_interval", &mut check.interval, duration);
    let states = record.list("health_check_states", |word| one_of(word, CHECKED_STATES));
    check.states.extend(states.into_iter().flatten());
    record.set("stagger_health_checks", &mut check.is_staggered, boolean);

    record.set("mail_program", &mut hooks.mail_program, text);
    record.set("mail_domain", &mut hooks.mail_domain, text);
    let file = record.get("completion_file", program).flatten().map(CompletionFeed::File);
    let script = record.get("completion_script", program).flatten().map(CompletionFeed::Script);
    if file.is_some() && script.is_some() {
        record.problem("completion_script", "set `completion_file` or `completion_script`, not both");
    }
    hooks.completions = file.or(script);
}
