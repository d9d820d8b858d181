//! The keys that name the site's programs, other than those that are sent to nodes.

use drover_model::{CheckedState, CompletionFeed, HealthCheck, Hooks, Settings, SubmitFilter};

use super::keys::NULL;
use super::{power_saving, value};
use crate::display;

const DEFAULT_COMPLETION_FILE: &str = "/var/log/slurm_jobcomp.log";

pub const CHECKED_STATES: &[(&str, CheckedState)] = &[
    ("ALLOC", CheckedState::Allocated),
    ("IDLE", CheckedState::Idle),
    ("MIXED", CheckedState::Mixed),
    ("NONDRAINED_IDLE", CheckedState::IdleAndUndrained),
];

pub const SUBMIT_FILTERS: &[(&str, SubmitFilter)] = &[
    ("all_partitions", SubmitFilter::AllPartitions),
    ("lua", SubmitFilter::Lua),
    ("require_timelimit", SubmitFilter::RequireTimeLimit),
];

/// It lies beside the cluster file.
pub const SUBMIT_SCRIPT: &str = "job_submit.lua";

pub(super) fn submit_filters(hooks: &mut Hooks, list: &str) -> Result<(), String> {
    for name in value::list(list).filter(|name| *name != NULL) {
        let filter = value::one_of(name.strip_prefix("job_submit/").unwrap_or(name), SUBMIT_FILTERS)
            .map_err(|why| {
                format!("{why}; Drover loads no compiled plugin, so write {name} in {SUBMIT_SCRIPT}")
            })?;
        if !hooks.submit_filters.contains(&filter) {
            hooks.submit_filters.push(filter);
        }
    }
    if hooks.submit_filters.contains(&SubmitFilter::Lua) {
        hooks.submit_script.patterns = vec![SUBMIT_SCRIPT.into()];
    }
    Ok(())
}

pub fn submit_filter_names(hooks: &Hooks) -> impl Iterator<Item = &'static str> {
    hooks.submit_filters.iter().filter_map(|filter| value::word_for(SUBMIT_FILTERS, filter))
}

pub fn program(text: &str) -> Result<Option<String>, String> {
    if text == NULL || text.eq_ignore_ascii_case("none") { Ok(None) } else { power_saving::program(text) }
}

pub fn text(text: &str) -> Result<Option<String>, String> {
    Ok(Some(value::within_text_limit(text)?).filter(|it| !matches!(*it, "" | NULL)).map(String::from))
}

pub(super) fn add_program(programs: &mut Vec<String>, text: &str) -> Result<(), String> {
    program(text).map(|path| programs.extend(path))
}

pub(super) fn checked_states(check: &mut HealthCheck, list: &str) -> Result<(), String> {
    let has = |name: &str| value::list(list).any(|word| word.eq_ignore_ascii_case(name));
    let is_state = |word: &&str| !["ANY", "CYCLE"].iter().any(|it| word.eq_ignore_ascii_case(it));
    let states = value::list(list).filter(is_state).map(|word| value::one_of(word, CHECKED_STATES));
    check.states = states.collect::<Result<_, _>>().map_err(|why| format!("{why}, or ANY or CYCLE"))?;
    check.states.retain(|_| !has("ANY"));
    check.is_staggered = has("CYCLE");
    Ok(())
}

/// `JobCompType` and `JobCompLoc`.
#[derive(Default)]
pub struct CompletionDraft {
    is_script: Option<bool>,
    pub(super) location: Option<String>,
}

impl CompletionDraft {
    pub fn kind(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        self.is_script = match text.strip_prefix("jobcomp/").unwrap_or(&text) {
            // Old files name slurmdbd, for the history that every job has here.
            "" | "none" | "slurmdbd" | NULL => None,
            "filetxt" => Some(false),
            "script" => Some(true),
            "elasticsearch" | "kafka" | "lua" | "mysql" => {
                return Err("it is refused; a jobcomp/script can send each record anywhere".into());
            }
            _ => {
                return Err(
                    "there is no such type; use jobcomp/filetxt, jobcomp/script or jobcomp/none".into()
                );
            }
        };
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<Option<CompletionFeed>, String> {
        let Some(is_script) = self.is_script else { return Ok(None) };
        match self.location.as_deref().or((!is_script).then_some(DEFAULT_COMPLETION_FILE)) {
            Some(path) if path.starts_with('/') && is_script => Ok(Some(CompletionFeed::Script(path.into()))),
            Some(path) if path.starts_with('/') => Ok(Some(CompletionFeed::File(path.into()))),
            _ => Err("JobCompLoc must be the whole path of the file or script, starting with `/`".into()),
        }
    }
}

/// The value of a key for `scontrol show config`; empty if it is not set.
pub(super) fn effective(key: &str, settings: &Settings) -> Option<String> {
    let (hooks, check) = (&settings.hooks, &settings.hooks.health_check);
    let (kind, location) = match &hooks.completions {
        Some(CompletionFeed::File(path)) => ("jobcomp/filetxt", path.as_str()),
        Some(CompletionFeed::Script(path)) => ("jobcomp/script", path.as_str()),
        None => ("", ""),
    };
    let given = |text: &Option<String>| text.clone().unwrap_or_default();
    Some(match key {
        "HealthCheckInterval" => format!("{} sec", check.interval.as_secs()),
        "HealthCheckNodeState" => {
            let named = CHECKED_STATES.iter().filter(|(_, state)| check.states.contains(state));
            let any = check.states.is_empty().then_some("ANY");
            let cycle = check.is_staggered.then_some("CYCLE");
            display::comma_list(cycle.into_iter().chain(any).chain(named.map(|(word, _)| *word)))
        }
        "HealthCheckProgram" => given(&check.program),
        "JobCompLoc" => location.into(),
        "JobCompType" => kind.into(),
        "JobSubmitPlugins" => display::comma_list(submit_filter_names(hooks)),
        "MailDomain" => given(&hooks.mail_domain),
        "MailProg" => hooks.mail_program.as_deref().unwrap_or("/bin/mail").into(),
        "ResvEpilog" => given(&hooks.reservation_epilog),
        "ResvProlog" => given(&hooks.reservation_prolog),
        "SrunEpilog" => given(&settings.step_rules.epilog),
        "SrunProlog" => given(&settings.step_rules.prolog),
        "UnkillableStepProgram" => given(&settings.scripts.unkillable_program),
        _ => return None,
    })
}
