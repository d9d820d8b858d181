//! The settings that name programs which are run where they lie.

use drover_model::{CompletionFeed, HealthCheck, Hooks};
use drover_slurm::conf::hooks::{CHECKED_STATES, SUBMIT_FILTERS};

use super::{Values, duration, fingerprint, list, optional, word};

pub fn values(hooks: &Hooks) -> Values {
    let Hooks {
        controller_prolog,
        controller_epilog,
        reservation_prolog,
        reservation_epilog,
        health_check: HealthCheck { program, interval, states, is_staggered },
        mail_program,
        mail_domain,
        completions,
        submit_filters,
        submit_script,
    } = hooks;
    let (file, script) = match completions.clone() {
        Some(CompletionFeed::File(path)) => (Some(path), None),
        Some(CompletionFeed::Script(path)) => (None, Some(path)),
        None => (None, None),
    };
    let text = |value: &Option<String>| optional(value, |text| text);
    vec![
        ("controller_prolog", list(controller_prolog)),
        ("controller_epilog", list(controller_epilog)),
        ("reservation_prolog", text(reservation_prolog)),
        ("reservation_epilog", text(reservation_epilog)),
        ("health_check_program", text(program)),
        ("health_check_interval", duration(*interval)),
        ("health_check_states", list(states.iter().map(|state| word(CHECKED_STATES, state)))),
        ("stagger_health_checks", is_staggered.to_string()),
        ("mail_program", text(mail_program)),
        ("mail_domain", text(mail_domain)),
        ("completion_file", text(&file)),
        ("completion_script", text(&script)),
        ("submit_filters", list(submit_filters.iter().map(|filter| word(SUBMIT_FILTERS, filter)))),
        (
            "submit_script",
            list(submit_script.files.iter().map(|it| format!("{} ({})", it.path, fingerprint(it.digest)))),
        ),
    ]
}
