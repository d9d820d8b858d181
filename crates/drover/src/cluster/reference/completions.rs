//! Completions for bash, zsh and fish.

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use drover_slurm::compatibility::{Entry, Status, Table};
use drover_slurm::getopt::Takes;

use super::File;
use super::topics::{Operands, Topic};

pub fn of_drover(command: Command) -> Vec<File> {
    // The generators offer hidden commands too.
    let shown = command.get_subcommands().filter(|part| !part.is_hide_set()).cloned();
    let command = Command::new("drover")
        .version(env!("CARGO_PKG_VERSION"))
        .args(command.get_arguments().cloned())
        .subcommands(shown);
    [Shell::Bash, Shell::Zsh, Shell::Fish].map(|shell| generate(shell, command.clone())).into()
}

/// The first table has the options, and the second any commands.
pub fn of_command(topic: &Topic, tables: &[&'static Table]) -> Vec<File> {
    let working = |at: usize| tables.get(at).into_iter().flat_map(|table| table.with(Status::Works));
    let (options, words) = (Vec::from_iter(working(0)), Vec::from_iter(working(1)));
    let operand = Arg::new("operand").num_args(1..);
    let operand = match topic.operands {
        Operands::Files => operand.value_hint(ValueHint::FilePath),
        Operands::Program => operand.value_hint(ValueHint::CommandWithArguments).trailing_var_arg(true),
        Operands::Words => operand
            .value_parser(PossibleValuesParser::new(words.iter().map(|word| PossibleValue::new(word.key)))),
        Operands::Jobs | Operands::None => operand.value_hint(ValueHint::Other),
    };
    let command = Command::new(topic.name).disable_help_flag(true);
    let command = command.args(options.iter().copied().filter_map(argument)).arg(operand);
    vec![
        (path(Shell::Bash, topic.name), bash(topic, &options, &words).into()),
        generate(Shell::Zsh, command.clone()),
        generate(Shell::Fish, command),
    ]
}

fn argument(option: &'static Entry) -> Option<Arg> {
    let (short, takes) = option.flag?;
    let argument = Arg::new(option.key).long(option.key).short(short).help(option.text.as_str());
    Some(match takes {
        // An optional value is attached, so the next word is never this option's.
        Takes::Nothing | Takes::OptionalValue(_) => argument.action(ArgAction::SetTrue),
        Takes::Value(name) => argument.value_name(name).value_hint(match name {
            "FILE" | "FOLDER" | "PATH" | "PATTERN" | "PROGRAM" => ValueHint::AnyPath,
            "USER" => ValueHint::Username,
            _ => ValueHint::Other,
        }),
    })
}

fn generate(shell: Shell, mut command: Command) -> File {
    let (name, mut text) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, &name, &mut text);
    (path(shell, &name), text)
}

fn path(shell: Shell, name: &str) -> String {
    match shell {
        Shell::Zsh => format!("zsh/vendor-completions/_{name}"),
        Shell::Fish => format!("fish/vendor_completions.d/{name}.fish"),
        _ => format!("bash-completion/completions/{name}"),
    }
}

/// Clap's own offers options in place of a script's name, and knows nothing of the cluster.
fn bash(topic: &Topic, options: &[&Entry], words: &[&Entry]) -> String {
    let spellings = |keys: &[&str]| {
        let chosen = options.iter().filter(|option| keys.contains(&option.key));
        let spelled = chosen.flat_map(|option| {
            let short = option.flag.and_then(|(short, _)| short).map(|letter| format!("-{letter}"));
            short.into_iter().chain([format!("--{}", option.key)])
        });
        spelled.collect::<Vec<_>>().join(" ")
    };
    let long: Vec<_> = options.iter().map(|option| format!("--{}", option.key)).collect();
    let words: Vec<_> = words.iter().map(|word| word.key).collect();
    let has_nodes = !matches!(topic.operands, Operands::Files | Operands::Program);
    include_str!("completion.bash")
        .replace("@NAME@", topic.name)
        .replace("@OPTIONS@", &long.join(" "))
        .replace("@WORDS@", &words.join(" "))
        .replace("@TAKES_JOBS@", if topic.operands == Operands::Jobs { "yes" } else { "" })
        .replace("@PARTITION_OPTIONS@", &spellings(&["partition", "partitions"]))
        // To the commands that submit, `--nodes` is a count.
        .replace("@NODE_OPTIONS@", &spellings(&["nodelist", "exclude", if has_nodes { "nodes" } else { "" }]))
        .replace("@JOB_OPTIONS@", &spellings(&["jobs", "jobid"]))
}
