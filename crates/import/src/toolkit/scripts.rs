//! The runners of `startup-script` modules, as the one script that a blueprint takes. Nothing is run here.

use std::cell::Cell;
use std::path::Path;

use drover_model::limits::MAX_CLUSTER_FILE_BYTES;

use super::modules::{self, Module};
use crate::tree::Node;
use crate::value::{is_placeholder, placeholder};
use crate::{ReadFile, Report};

const MODULE: &str = "startup-script";

/// Modules, each with the input of its own that holds a script.
type Sources<'a> = [(Option<Module<'a>>, &'a str)];

struct Step {
    /// `None` is a file to write, and not to run.
    command: Option<&'static str>,
    destination: String,
    arguments: String,
    text: String,
}

pub struct Scripts<'a> {
    read: ReadFile<'a>,
    /// Many pools may share one script, and many runners one file.
    room: Cell<usize>,
}

fn maker<'a>(module: Module<'a>, key: &str) -> Option<Module<'a>> {
    match module.setting(key) {
        Some(value) => module.maker(value).filter(|it| it.kind() == MODULE).inspect(|_| value.skip()),
        // The module has no output of this name.
        None if key == "login_startup_script" => None,
        None => module.used(MODULE),
    }
}

/// Where a script's module mounts the local SSDs.
pub fn scratch(sources: &Sources) -> Option<String> {
    sources.iter().find_map(|(module, key)| {
        let file_system = maker((*module)?, key)?.input("local_ssd_filesystem")?;
        file_system.get("fs_type").inspect(|it| it.skip_if("ext4"));
        file_system.get("permissions").inspect(|it| it.skip_if("1777"));
        file_system.get("mountpoint").and_then(modules::text)
    })
}

impl<'a> Scripts<'a> {
    pub fn new(read: ReadFile<'a>) -> Self {
        Self { read, room: Cell::new(MAX_CLUSTER_FILE_BYTES) }
    }

    pub fn of(&self, sources: &Sources, report: &mut Report) -> Result<Option<String>, String> {
        let mut steps = Vec::new();
        let mut add =
            |step: Step| {
                let left = self.room.get().checked_sub(step.text.len() + size_of::<Step>());
                self.room.set(left.ok_or_else(|| {
                    format!("the scripts add up to over {} MiB", MAX_CLUSTER_FILE_BYTES >> 20)
                })?);
                steps.push(step);
                Ok::<_, String>(())
            };
        for (module, key) in sources.iter().filter_map(|(module, key)| Some(((*module)?, *key))) {
            if let Some(maker) = maker(module, key) {
                maker.keep();
                for runner in maker.input("runners").into_iter().flat_map(Node::items) {
                    self.step(runner, report).map_or(Ok(()), &mut add)?;
                }
            } else if let Some(text) =
                module.input(key).and_then(Node::text).filter(|it| !it.trim().is_empty())
            {
                add(Step {
                    command: Some(""),
                    destination: key.into(),
                    arguments: String::new(),
                    text: text.into(),
                })?;
            }
        }
        Ok(join(steps))
    }

    fn step(&self, runner: &Node, report: &mut Report) -> Option<Step> {
        let command = runner.get("type")?.read(|kind| match kind {
            "shell" => Some(Some("")),
            "ansible-local" => Some(Some("ansible-playbook --connection=local --inventory=localhost, ")),
            "data" => Some(None),
            _ => None,
        })?;
        if command.is_some_and(|it| !it.is_empty()) {
            report.note(&runner.place, "this runner needs Ansible, which Drover does not install");
        }
        let field = |key| runner.get(key).and_then(Node::text);
        let text = match (field("content"), field("source")) {
            (Some(content), _) => content.to_owned(),
            (None, Some(name)) => {
                let path = runner.place.source.path.parent().unwrap_or(Path::new("")).join(name);
                let text =
                    (self.read)(&path).ok().filter(|it| !it.contains(['\0', char::REPLACEMENT_CHARACTER]));
                text.inspect(|_| {
                    report.note(&runner.place, format!("{} is copied into `startup`", path.display()))
                })
                .map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
                .unwrap_or_else(|| placeholder(&format!("the text of {name}")))
            }
            (None, None) => placeholder("a runner's text"),
        };
        let (destination, arguments) =
            (field("destination").unwrap_or("runner"), field("args").unwrap_or_default());
        Some(Step { command, destination: destination.into(), arguments: arguments.into(), text })
    }
}

fn quote(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).map(Into::into).unwrap_or_default()
}

/// As in the Toolkit, the steps run in order in one folder, and the first that fails ends the script.
fn join(mut steps: Vec<Step>) -> Option<String> {
    let has_blank = steps
        .iter()
        .any(|it| [&it.text, &it.destination, &it.arguments].into_iter().any(|it| is_placeholder(it)));
    for step in &mut steps {
        if step.command == Some("") && !step.text.starts_with("#!") && !is_placeholder(&step.text) {
            step.text.insert_str(0, "#!/bin/bash\n");
        }
        if !step.text.ends_with('\n') {
            step.text.push('\n');
        }
    }
    match &steps[..] {
        [] => return None,
        [Step { command: Some(""), arguments, text, .. }] if arguments.is_empty() => {
            return Some(text.clone());
        }
        _ => {}
    }
    let mut script =
        if has_blank { placeholder("each FILL-IN below, then remove this line\n") } else { String::new() };
    script += "#!/bin/bash\nset -e\ncd \"$(mktemp -d)\"\n";
    for Step { command, destination, arguments, text } in steps {
        let path = if destination.starts_with('/') { destination } else { format!("./{destination}") };
        let file = quote(&path);
        // Longer than any line that could be taken for it.
        let clash = text.lines().filter(|line| line.starts_with("END")).map(str::len).max();
        let end = format!("END{}", "_".repeat(clash.map_or(0, |length| length - 2)));
        script.push('\n');
        if let Some(folder) = Path::new(&path).parent().and_then(Path::to_str).filter(|it| it.len() > 1) {
            script += &format!("mkdir -p {}\n", quote(folder));
        }
        script += &format!("cat >{file} <<'{end}'\n{text}{end}\n");
        if command == Some("") {
            script += &format!("chmod u+x {file}\n");
        }
        // The Toolkit hands `args` to the shell too.
        if let Some(command) = command {
            script += format!("{command}{file} {arguments}").trim_end();
            script.push('\n');
        }
    }
    Some(script)
}
