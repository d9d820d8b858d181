//! From the words of one command to what it asks for.

use drover_model::{ExemptionChange, Hold, JobAction, JobId, JobRef, JobState};

use super::keyword::find;
use super::{
    COMMANDS, ENTITIES, Entity, Inquiry, JobList, JobUpdate, Mode, NodeUpdate, StepUpdate, Surroundings,
    Verb, WRITABLES, Writable, failure, update, update_node,
};
use crate::{Failure, values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// An entity, and which one if not all.
    Show(Entity, Option<String>),
    ShowGauges(drover_model::GaugeQuery),
    /// A hold, release, requeue, suspension or resumption.
    Act(JobList, JobAction),
    /// Puts the jobs ahead of their owners' others, in this order.
    Top(JobList),
    Completing,
    /// A question about what runs on the node named, or else on this one.
    Inquire(Inquiry, Option<String>),
    UpdateJobs(JobUpdate),
    UpdateNodes(NodeUpdate),
    UpdateSteps(StepUpdate),
    Exempt(Vec<ExemptionChange>),
    /// With what Slurm puts ahead of a refusal.
    Reserve(drover_model::ReservationOrder, String),
    Site(super::SiteCommand),
    /// There is no job if its id made no sense.
    Notify(Option<JobId>, String),
    /// The addresses of the nodes in a host list.
    Addresses(String),
    /// There is no job if its id made no sense.
    WriteScript {
        job: Option<JobRef>,
        file: Option<String>,
    },
    WaitJob(JobId),
    Token(drover_model::TokenOrder),
    Reconfigure,
    Ping,
    Version,
    Help,
    Mode(Mode),
    Cluster(Option<String>),
    Quit,
}

impl Command {
    /// `None` for no words.
    pub fn parse(words: &[String], surroundings: &Surroundings) -> Result<Option<Self>, Failure> {
        let Some((tag, rest)) = words.split_first() else { return Ok(None) };
        let keyword = find(COMMANDS, tag).ok_or_else(|| failure(format_args!("invalid keyword: {tag}")))?;
        let too = |few_or_many| Err(failure(format_args!("too {few_or_many} arguments for keyword:{tag}")));
        let act = |action| Self::Act(JobList::with_names(rest), action);
        Ok(Some(match (keyword.action("")?, rest) {
            (Verb::Cluster, [] | [_]) => Self::Cluster(rest.first().cloned()),
            (Verb::Completing, []) => Self::Completing,
            (Verb::ListJobs, [] | [_]) => Self::Inquire(Inquiry::Jobs, rest.first().cloned()),
            (Verb::ListSteps, [] | [_]) => Self::Inquire(Inquiry::Steps, rest.first().cloned()),
            (Verb::ListPids, [] | [_] | [_, _]) => {
                Self::Inquire(Inquiry::processes(rest.first())?, rest.get(1).cloned())
            }
            (Verb::PidInfo, [pid]) => Self::Inquire(Inquiry::Process(values::number(pid)), None),
            (Verb::Help, []) => Self::Help,
            (Verb::Mode(mode), []) => Self::Mode(mode),
            (Verb::Ping, []) => Self::Ping,
            (Verb::Quit, []) => Self::Quit,
            (Verb::Reconfigure, []) => Self::Reconfigure,
            (Verb::Version, []) => Self::Version,
            (Verb::Token, _) => Self::Token(super::token::parse(rest)?),
            (Verb::Update | Verb::Create | Verb::Delete, []) => {
                return Err(failure(format_args!("too few arguments for {tag} keyword")));
            }
            (Verb::Reboot, _) => Self::UpdateNodes(update_node::reboot(rest)?),
            (Verb::CancelReboot, [nodes]) => Self::UpdateNodes(update_node::cancel_reboot(nodes)?),
            (_, []) | (Verb::Power | Verb::Notify, [_]) => return too("few"),
            (Verb::Addresses, [nodes]) => Self::Addresses(nodes.clone()),
            (Verb::Notify, [id, message @ ..]) => Self::Notify(values::job_id(id), message.join(" ")),
            (Verb::Hold, _) => act(JobAction::Hold { as_user: false }),
            (Verb::UserHold, _) => act(JobAction::Hold { as_user: true }),
            (Verb::Release, _) => act(JobAction::Release),
            (Verb::Suspend, _) => Self::Act(JobList::of_ids(rest), JobAction::Suspend),
            (Verb::Resume, _) => Self::Act(JobList::of_ids(rest), JobAction::Resume),
            (Verb::Top, [_]) => Self::Top(JobList::of_ids(rest)),
            (Verb::Requeue, _) => requeue(rest, None),
            (Verb::RequeueHold, _) => requeue(rest, Some(Hold::Requeued)),
            (Verb::Update, _) => update::parse(rest, surroundings)?,
            (Verb::Create, _) => super::site::create(rest, surroundings)?,
            (Verb::Delete, _) => super::site::delete(rest)?,
            (Verb::Power, [direction, nodes]) => {
                Self::UpdateNodes(update_node::power(direction, None, nodes)?)
            }
            (Verb::Power, [direction, how, nodes]) => {
                Self::UpdateNodes(update_node::power(direction, Some(how), nodes)?)
            }
            (Verb::Show, [entity, ids @ ..]) => match show(tag, entity)? {
                (Entity::Gauges, _) => Self::ShowGauges(super::assoc_mgr::parse(ids)?),
                (entity, None) if ids.len() <= 1 => Self::Show(entity, ids.first().cloned()),
                (entity, id) if ids.is_empty() => Self::Show(entity, id),
                _ => return too("many"),
            },
            (Verb::WaitJob, [id]) => {
                Self::WaitJob(values::job_id(id).ok_or_else(|| failure(format_args!("Invalid job_id {id}")))?)
            }
            (Verb::Write, [what, details @ ..]) => {
                let invalid = || failure(format_args!("invalid write argument:{what}"));
                let Writable::BatchScript = find(WRITABLES, what).ok_or_else(invalid)?.action("write ")?;
                match details {
                    [] => return too("few"),
                    [id] | [id, _] => {
                        Self::WriteScript { job: values::job_ref(id), file: details.get(1).cloned() }
                    }
                    _ => return too("many"),
                }
            }
            _ => return too("many"),
        }))
    }
}

/// `ENTITY` or `ENTITY=ID`.
fn show(tag: &str, word: &str) -> Result<(Entity, Option<String>), Failure> {
    let (name, id) = word.split_once('=').map_or((word, None), |(name, id)| (name, Some(id.to_owned())));
    let invalid = || failure(format_args!("invalid entity:{word} for keyword:{tag} "));
    Ok((find(ENTITIES, name).ok_or_else(invalid)?.action("show ")?, id))
}

fn requeue(words: &[String], mut hold: Option<Hold>) -> Command {
    let mut list = JobList::default();
    for word in words {
        match word.to_ascii_lowercase().as_str() {
            "incomplete" => {
                list.states = Some(vec![
                    JobState::Configuring,
                    JobState::Running,
                    JobState::Stopped,
                    JobState::Suspended,
                ])
            }
            "state=specialexit" | "state=se" if hold.is_some() => hold = Some(Hold::SpecialExit),
            _ => list.add_ids(word),
        }
    }
    Command::Act(list, JobAction::Requeue { hold })
}

/// The words of a line read from standard input. Quotes of either kind keep spaces within a word.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in line.chars() {
        match quote {
            Some(open) if open == character => quote = None,
            None if character.is_whitespace() => words.extend(word.take()),
            None if matches!(character, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
pub(super) mod tests {
    use drover_model::Uid;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fixtures;
    use crate::scontrol::Subject;

    /// The command, or its stderr less any hints.
    pub fn read(line: &str) -> Result<Command, String> {
        let uid = |name: &str| (name == "alice").then_some(Uid(1000));
        let parsed = Command::parse(
            &words(line),
            &Surroundings { clock: &fixtures::clock(), uid: &uid, is_group: &|name| name == "staff" },
        );
        let said = |failure: Failure| failure.stderr.split("drover: hint: ").take(1).collect::<String>();
        parsed.map_err(said)?.ok_or_else(String::new)
    }

    #[test]
    fn commands_are_read_in_slurms_spellings() {
        let ids = |ids: &[u32]| JobList {
            jobs: ids.iter().map(|id| JobRef::Id(JobId(*id))).collect(),
            ..JobList::default()
        };
        let show = |subject, id: Option<&str>| Command::Show(Entity::Cluster(subject), id.map(String::from));
        for (line, expected) in [
            ("SHOW JobId=7", show(Subject::Jobs, Some("7"))),
            ("sho j 7", show(Subject::Jobs, Some("7"))),
            ("show part", show(Subject::Partitions, None)),
            ("show hostname 'a b'", Command::Show(Entity::HostNames, Some("a b".into()))),
            ("uhold 7,8 jobid=9", Command::Act(ids(&[7, 8, 9]), JobAction::Hold { as_user: true })),
            (
                "rel Name=a x",
                Command::Act(
                    JobList { names: vec!["a".into()], invalid: vec!["x".into()], ..ids(&[]) },
                    JobAction::Release,
                ),
            ),
            (
                "requeuehold State=SpecialExit 7",
                Command::Act(ids(&[7]), JobAction::Requeue { hold: Some(Hold::SpecialExit) }),
            ),
            (
                "write batch 7 -",
                Command::WriteScript { job: Some(JobRef::Id(JobId(7))), file: Some("-".into()) },
            ),
        ] {
            assert_eq!(read(line), Ok(expected), "{line}");
        }
    }

    #[test]
    fn bad_commands_get_slurms_words_and_unbuilt_ones_a_reason() {
        for (line, expected) in [
            ("zz", "invalid keyword: zz\n"),
            ("rel", "too few arguments for keyword:rel\n"),
            ("ping x", "too many arguments for keyword:ping\n"),
            ("show job 7 8", "too many arguments for keyword:show\n"),
            ("show host a", "invalid entity:host for keyword:show \n"),
            ("write zz", "invalid write argument:zz\n"),
            (
                "show fed",
                "scontrol: error: show federation is not supported by Drover: there are no federations\n",
            ),
        ] {
            assert_eq!(read(line), Err(expected.into()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_command_reaches_every_job_by_naming_none(
            line in "(hold|requeue|update|power|show)( (incomplete|job|name|jobname|node|state|down|timelimit|nice|)(|=|\\+=)(|7|-1|é|7_\\[|,|'|99999999999)){0,4}"
        ) {
            if let Ok(Command::Act(list, _)) = read(&line) {
                prop_assert!(list.filters().iter().all(|filter| !filter.jobs.is_empty() || !filter.names.is_empty()));
            }
        }
    }
}
