//! The `settings` that name programs which are run where they lie.

use drover_model::{CompletionFeed, Hooks, Settings, SubmitFilter};
use drover_slurm::conf::hooks::{CHECKED_STATES, SUBMIT_FILTERS, SUBMIT_SCRIPT, program, text};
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
    submit_filters(record, hooks);
}

/// Either key is enough to turn the script on.
fn submit_filters(record: &mut Record, hooks: &mut Hooks) {
    hooks
        .submit_filters
        .extend(record.list("submit_filters", |word| one_of(word, SUBMIT_FILTERS)).into_iter().flatten());
    let (path, is_listed) =
        (record.get("submit_script", text).flatten(), hooks.submit_filters.contains(&SubmitFilter::Lua));
    let key = if path.is_some() { "submit_script" } else { "submit_filters" };
    if let Some((path, field)) = path.or(is_listed.then(|| SUBMIT_SCRIPT.into())).zip(record.field(key)) {
        hooks.submit_filters.extend((!is_listed).then_some(SubmitFilter::Lua));
        record.findings.scripts.insert(path.clone(), field.place.clone());
        hooks.submit_script.patterns = vec![path];
    }
}
