//! `#PBS` and `#BSUB` lines, which Slurm reads too, rewritten as `sbatch` options.

use drover_model::hostlist;

use crate::values::number;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Translation {
    pub options: Vec<String>,
    /// What Slurm accepts and then passes over.
    pub ignored: Vec<String>,
}

/// The flags whose value an option takes as it is.
const PBS_RENAMES: [(&str, &str); 13] = [
    ("-a", "begin"),
    ("-A", "account"),
    ("-d", "chdir"),
    ("-e", "error"),
    ("-J", "array"),
    ("-M", "mail-user"),
    ("-N", "job-name"),
    ("-o", "output"),
    ("-p", "nice"),
    ("-q", "partition"),
    ("-t", "array"),
    ("-v", "export"),
    ("-w", "chdir"),
];
const BSUB_RENAMES: [(&str, &str); 7] = [
    ("-cwd", "chdir"),
    ("-e", "error"),
    ("-J", "job-name"),
    ("-m", "nodelist"),
    ("-o", "output"),
    ("-q", "partition"),
    ("-W", "time"),
];

/// The error is the word that has no translation.
pub fn pbs(words: &[String]) -> Result<Translation, String> {
    let mut translation = Translation::default();
    for (flag, value) in pairs(words, &["-h", "-V", "-I", "-z"])? {
        match flag {
            "-h" => translation.options.push("--hold".into()),
            // The whole environment is passed on unless `-v` says otherwise.
            "-V" => {}
            "-l" => translation.pbs_resources(value).ok_or_else(|| format!("-l {value}"))?,
            "-m" => translation.add("mail-type", mail_events(value)),
            "-W" => translation
                .add("dependency", value.strip_prefix("depend=").ok_or_else(|| format!("-W {value}"))?),
            "-c" | "-C" | "-I" | "-j" | "-k" | "-r" | "-S" | "-u" | "-z" => {
                translation.ignored.push(flag.into())
            }
            _ => translation.add(renamed(&PBS_RENAMES, flag)?, value),
        }
    }
    Ok(translation)
}

pub fn bsub(words: &[String]) -> Result<Translation, String> {
    let mut translation = Translation::default();
    for (flag, value) in pairs(words, &["-x"])? {
        match flag {
            "-x" => translation.options.push("--exclusive".into()),
            "-n" => translation.add("ntasks", value.split_once(',').map_or(value, |(_, most)| most)),
            "-M" => translation
                .add("mem-per-cpu", number::<u64>(value).map_or(value.into(), |size| format!("{size}K"))),
            _ => translation.add(renamed(&BSUB_RENAMES, flag)?, value),
        }
    }
    Ok(translation)
}

/// Each flag with its value, which is the rest of its word or else the next word.
fn pairs<'a>(words: &'a [String], switches: &[&str]) -> Result<Vec<(&'a str, &'a str)>, String> {
    let mut words = words.iter().map(String::as_str);
    let mut pairs = Vec::new();
    while let Some(word) = words.next() {
        let split = if word == "-cwd" { Some((word, "")) } else { word.split_at_checked(2) };
        pairs.push(match split.filter(|_| word.starts_with('-')).ok_or(word)? {
            (flag, "") if !switches.contains(&flag) => (flag, words.next().ok_or(word)?),
            (flag, rest) if switches.contains(&flag) && !rest.is_empty() => return Err(word.into()),
            pair => pair,
        });
    }
    Ok(pairs)
}

fn renamed(renames: &[(&str, &'static str)], flag: &str) -> Result<&'static str, String> {
    renames.iter().find(|(known, _)| *known == flag).map(|(_, option)| *option).ok_or_else(|| flag.into())
}

fn mail_events(letters: &str) -> String {
    let events = [('a', "FAIL"), ('b', "BEGIN"), ('e', "END"), ('n', "NONE")];
    events
        .iter()
        .filter(|(letter, _)| letters.contains(*letter))
        .map(|(_, event)| *event)
        .collect::<Vec<_>>()
        .join(",")
}

impl Translation {
    fn add(&mut self, option: &str, value: impl std::fmt::Display) {
        self.options.push(format!("--{option}={value}"));
    }

    /// Such as `walltime=1:00:00,nodes=2:ppn=4` or `select=2:ncpus=4:mpiprocs=2:mem=1gb`.
    fn pbs_resources(&mut self, list: &str) -> Option<()> {
        let (mut nodes, mut per_node, mut cpus, mut ranks) = (1u32, None, None, None);
        for entry in list.split_terminator(',') {
            if let Some(time) = entry.strip_prefix("walltime=") {
                self.add("time", time);
                continue;
            }
            for part in entry.split(':') {
                match part.split_once('=').unwrap_or((part, "")) {
                    ("nodes", hosts) if !hosts.starts_with(|first: char| first.is_ascii_digit()) => {
                        let hosts = hosts.replace('+', ",");
                        nodes = hostlist::expand(&hosts).ok()?.len().try_into().ok()?;
                        self.add("nodelist", hosts);
                    }
                    ("nodes" | "select", count) => {
                        nodes = number(count)?;
                        self.add("nodes", nodes);
                    }
                    ("ppn", count) => per_node = Some(number::<u32>(count)?),
                    ("ncpus", count) => cpus = Some(number::<u32>(count)?),
                    ("mpiprocs", count) => ranks = Some(number::<u32>(count)?),
                    ("mem", size) => self.add("mem", size),
                    ("gpus", count) => self.add("gres", format_args!("gpu:{count}")),
                    _ => self.ignored.push(format!("-l {part}")),
                }
            }
        }
        let cpus_per_task = cpus
            .zip(ranks)
            .filter(|(cpus, ranks)| cpus.checked_rem(*ranks) == Some(0))
            .map(|(cpus, ranks)| cpus / ranks);
        let tasks = per_node.map(|count| count.saturating_mul(nodes));
        for (option, count) in [
            ("ntasks", tasks),
            ("mincpus", cpus),
            ("ntasks-per-node", ranks),
            ("cpus-per-task", cpus_per_task),
        ] {
            count.into_iter().for_each(|count| self.add(option, count));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(translate: fn(&[String]) -> Result<Translation, String>, line: &str) -> String {
        match translate(&line.split(' ').map(String::from).collect::<Vec<_>>()) {
            Ok(translation) => [translation.options, translation.ignored].concat().join(" "),
            Err(word) => format!("refused: {word}"),
        }
    }

    #[test]
    fn pbs_lines_ask_for_what_they_do_in_slurm() {
        for (line, expected) in [
            ("-Na -h -V -m abe -j oe", "--job-name=a --hold --mail-type=FAIL,BEGIN,END -j"),
            ("-l walltime=5:00,nodes=2:ppn=3,vmem=1gb", "--time=5:00 --nodes=2 --ntasks=6 -l vmem=1gb"),
            ("-l nodes=n1+n2:gpus=1", "--nodelist=n1,n2 --gres=gpu:1"),
            (
                "-l select=2:ncpus=4:mpiprocs=2:mem=1gb",
                "--nodes=2 --mem=1gb --mincpus=4 --ntasks-per-node=2 --cpus-per-task=2",
            ),
            ("-W depend=afterok:1", "--dependency=afterok:1"),
            ("-Z 1", "refused: -Z"),
            ("-N", "refused: -N"),
            ("hello", "refused: hello"),
        ] {
            assert_eq!(read(pbs, line), expected);
        }
    }

    #[test]
    fn bsub_lines_ask_for_what_they_do_in_slurm() {
        assert_eq!(
            read(bsub, "-n 2,3 -x -M 100 -cwd /tmp"),
            "--ntasks=3 --exclusive --mem-per-cpu=100K --chdir=/tmp"
        );
        assert_eq!(read(bsub, "-R x"), "refused: -R");
    }
}
