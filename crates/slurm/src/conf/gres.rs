//! The `gres.conf` beside a `slurm.conf`. It adds detail to the resources that the nodes declare.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::Path;

use drover_model::limits::MAX_GPUS_PER_NODE;
use drover_model::{DeclaredHardware, GPU, GpuRuntime, Gres, IndexSet, SHARD, StaticNode};

use super::{Place, ReadFile, Reading, Source, keys, syntax, value};
use crate::values;

pub const GPU_FLAGS: &[(&str, GpuRuntime)] = &[
    ("nvidia_gpu_env", GpuRuntime::Cuda),
    ("amd_gpu_env", GpuRuntime::Rocm),
    ("intel_gpu_env", GpuRuntime::LevelZero),
    ("opencl_env", GpuRuntime::OpenCl),
];

#[derive(Default)]
pub struct GresLine {
    pub nodes: Option<String>,
    detects: Option<bool>,
    name: String,
    pub kind: Option<String>,
    count: Option<u64>,
    files: Vec<String>,
    cores: IndexSet,
    runtimes: Option<Vec<GpuRuntime>>,
}

impl GresLine {
    pub fn auto_detect(&mut self, text: &str) -> Result<(), String> {
        let methods = [("nvml", true), ("nvidia", true), ("rsmi", true), ("off", false)];
        let method = value::one_of(text, &methods);
        self.detects = Some(method.map_err(|why| format!("only NVIDIA's and AMD's GPUs are found; {why}"))?);
        Ok(())
    }

    pub fn name(&mut self, text: &str) -> Result<(), String> {
        self.name = value::label(text)?.into();
        if text == "mps" { Err("MPS is not built; share a GPU with shards".into()) } else { Ok(()) }
    }

    pub fn count(&mut self, text: &str) -> Result<(), String> {
        self.count = Some(values::scaled_count(text).ok_or("expected a count, such as 4 or 10G")?);
        Ok(())
    }

    /// Such as `/dev/nvidia[0,2-3]`, or several of those with commas between.
    pub fn files(&mut self, text: &str) -> Result<(), String> {
        const EXPECTED: &str = "expected full paths, such as /dev/nvidia[0-3]";
        self.files.clear();
        for path in value::within_text_limit(text)?.strip_prefix('/').ok_or(EXPECTED)?.split(",/") {
            match path.strip_suffix(']').and_then(|path| path.split_once('[')) {
                Some((stem, numbers)) => {
                    let numbers =
                        values::indexes(numbers).filter(|numbers| !numbers.is_empty()).ok_or(EXPECTED)?;
                    let numbers = numbers.iter().take(MAX_GPUS_PER_NODE as usize + 1);
                    self.files.extend(numbers.map(|number| format!("/{stem}{number}")));
                }
                None if path.contains(['[', ']', ',']) => return Err(EXPECTED.into()),
                None => self.files.push(format!("/{path}")),
            }
            if self.files.len() > MAX_GPUS_PER_NODE as usize {
                return Err(format!("a node may have at most {MAX_GPUS_PER_NODE} GPUs"));
            }
        }
        Ok(())
    }

    pub fn cores(&mut self, text: &str) -> Result<(), String> {
        self.cores = values::indexes(text).ok_or("expected core numbers, such as 0-7")?;
        Ok(())
    }

    pub fn flags(&mut self, text: &str) -> Result<(), String> {
        let mut shows_none = false;
        for flag in value::list(text) {
            match &*flag.to_ascii_lowercase() {
                "countonly" | "all_sharing" => {}
                "explicit" => return Err("`explicit` is refused: --exclusive takes all of a node".into()),
                "one_sharing" => return Err("`one_sharing` is refused: every GPU has shards".into()),
                "no_gpu_env" => shows_none = true,
                _ => self.runtimes.get_or_insert_default().push(value::one_of(flag, GPU_FLAGS)?),
            }
        }
        if shows_none && self.runtimes.replace(Vec::new()).is_some() {
            return Err("no_gpu_env excludes the other *_env flags".into());
        }
        Ok(())
    }

    fn amount(&self) -> u64 {
        self.count.unwrap_or(self.files.len().max(1) as u64)
    }

    fn check(&self) -> Result<(), String> {
        let is_gpu = self.name == GPU;
        if self.name.is_empty() && (self.detects.is_none() || !self.files.is_empty() || self.count.is_some())
        {
            Err("the line needs a Name, as in Name=gpu".into())
        } else if !is_gpu && self.name != SHARD && !(self.files.is_empty() && self.cores.is_empty()) {
            Err(format!(
                "File and Cores are refused for `{}`, which is only counted; give a Count",
                self.name
            ))
        } else if is_gpu && !self.files.is_empty() && self.amount() != self.files.len() as u64 {
            Err(format!("Count is {}, but File names {}", self.amount(), self.files.len()))
        } else if is_gpu && self.amount() > MAX_GPUS_PER_NODE.into() {
            Err(format!("a node may have at most {MAX_GPUS_PER_NODE} GPUs"))
        } else {
            Ok(())
        }
    }

    /// Unknown if the cores lie on several sockets.
    fn socket(&self, hardware: &DeclaredHardware) -> Result<Option<u32>, String> {
        let (Some(topology), Some(first), Some(last)) =
            (hardware.topology, self.cores.first(), self.cores.last())
        else {
            return Ok(None);
        };
        if last >= topology.cores() {
            return Err(format!("Cores={} goes beyond its {} cores", self.cores, topology.cores()));
        }
        let socket = first / topology.cores_per_socket;
        Ok((last / topology.cores_per_socket == socket).then_some(socket))
    }
}

/// Reads the file beside `conf`, if there is one.
pub(super) fn read(conf: &Source, read: ReadFile, nodes: &mut [StaticNode], reading: &mut Reading) {
    let path = conf.path.with_file_name("gres.conf");
    let lines = lines(&path, read, reading);
    let by_name: HashMap<_, _> =
        nodes.iter().zip(0..).map(|(node, at)| (node.name.to_string(), at)).collect();
    let mut lines_of: Vec<Vec<usize>> = vec![Vec::new(); if lines.is_empty() { 0 } else { nodes.len() }];
    for (number, (line, place)) in lines.iter().enumerate() {
        // One file may serve several clusters, so a name that is not of this one is no fault.
        let known = |names: Vec<String>| names.iter().filter_map(|name| by_name.get(name).copied()).collect();
        let all = || Ok((0..nodes.len()).collect());
        let members: Result<Vec<usize>, _> =
            line.nodes.as_ref().map_or_else(all, |it| reading.expand(it).map(known));
        let bytes = 1 + line.files.iter().map(String::len).sum::<usize>();
        let members = members.and_then(|members| reading.spend(members.len() * bytes).map(|()| members));
        let Some(members) = reading.findings.check(place, members) else { return };
        members.into_iter().for_each(|at| lines_of[at].push(number));
    }
    for (node, numbers) in nodes.iter_mut().zip(lines_of).filter(|(_, numbers)| !numbers.is_empty()) {
        let own = Vec::from_iter(numbers.iter().map(|&number| &lines[number].0));
        if let Err(why) = describe(&mut node.hardware, &own) {
            let named = numbers.iter().map(|&number| &lines[number]).find(|(line, _)| !line.name.is_empty());
            let place = &named.unwrap_or(&lines[numbers[0]]).1;
            reading.findings.problem(place, format!("node {}: {why}", node.name));
        }
    }
}

fn lines(path: &Path, read: ReadFile, reading: &mut Reading) -> Vec<(GresLine, Place)> {
    let text = read(path).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            reading.findings.problem(&Source::new(path, "").place(0..0), format!("cannot read it: {error}"));
        }
        String::new()
    });
    let statements = syntax::statements(&Source::new(path, &text), read, &mut reading.findings);
    let line = |syntax::Statement { head, mut rest }| {
        let (mut line, place) = (GresLine::default(), head.place.clone());
        let Reading { findings, ignored, .. } = &mut *reading;
        let known = findings.problems.len();
        rest.insert(0, head);
        keys::apply_all("gres.conf", keys::GRES, &mut line, &rest, ignored, findings);
        (findings.problems.len() == known && findings.check(&place, line.check()).is_some())
            .then_some((line, place))
    };
    statements.into_iter().filter_map(line).collect()
}

fn describe(hardware: &mut DeclaredHardware, lines: &[&GresLine]) -> Result<(), String> {
    let choices = lines.iter().filter_map(|line| Some((line.nodes.is_some(), line.detects?)));
    let detects = choices.max_by_key(|&(is_for_node, _)| is_for_node).map(|(_, detects)| detects);
    hardware.only_declared_gpus = detects == Some(false);
    let named = |name: &str| Vec::from_iter(lines.iter().copied().filter(|line| line.name == name));
    for gres in hardware.gres.iter().filter(|gres| gres.name != GPU) {
        let own = named(&gres.name);
        let of_kind = own.iter().filter(|line| gres.kind.is_none() || line.kind == gres.kind);
        let count = of_kind.map(|line| line.amount()).fold(0, u64::saturating_add);
        if !own.is_empty() && count < gres.count {
            return Err(shortage(gres, count));
        }
    }
    describe_gpus(hardware, &named(GPU), detects == Some(true))?;

    let shards = named(SHARD);
    let by_file = Vec::from_iter(shards.iter().filter(|line| !line.files.is_empty()));
    let portions: BTreeSet<_> = by_file.iter().map(|line| line.amount() / line.files.len() as u64).collect();
    let has_shards = |file| by_file.iter().any(|line| line.files.contains(file));
    if portions.len() > 1 || portions.len() == 1 && !hardware.gpu_setup.ids.iter().all(has_shards) {
        return Err("shards are spread evenly over all of a node's GPUs; give each the same Count".into());
    }
    Ok(())
}

fn describe_gpus(hardware: &mut DeclaredHardware, lines: &[&GresLine], detects: bool) -> Result<(), String> {
    let (declared, others): (Vec<_>, Vec<_>) =
        hardware.gres.iter().cloned().partition(|gres| gres.name == GPU);
    if declared.is_empty() || lines.is_empty() {
        return Ok(());
    }
    let mut flags = lines.iter().filter_map(|line| line.runtimes.as_ref());
    hardware.gpu_setup.runtimes = flags.next().cloned();
    if flags.any(|flags| Some(flags) != hardware.gpu_setup.runtimes.as_ref()) {
        return Err("the GPUs of one node must have the same *_env flags".into());
    }
    let each =
        lines.iter().flat_map(|&line| (0..line.amount() as usize).map(move |at| (line, line.files.get(at))));
    let listed = Vec::from_iter(each.take(MAX_GPUS_PER_NODE as usize));
    let mut gpus = Vec::new();
    for gres in &declared {
        let of_kind = listed.iter().filter(|(line, _)| gres.kind.is_none() || line.kind == gres.kind);
        let of_kind = Vec::from_iter(of_kind.take(usize::try_from(gres.count).unwrap_or(usize::MAX)));
        match of_kind.len() as u64 {
            // Detection finds those that the lines leave out.
            count if count < gres.count && detects => return Ok(()),
            count if count < gres.count => return Err(shortage(gres, count)),
            _ => gpus.extend(of_kind),
        }
    }
    // The scheduler numbers GPUs kind by kind.
    gpus.sort_by_cached_key(|(line, _)| {
        declared.iter().position(|gres| gres.kind == line.kind).unwrap_or_else(|| {
            declared.len() + lines.iter().take_while(|earlier| earlier.kind != line.kind).count()
        })
    });
    let entry = |same: &[(&GresLine, _)]| Gres {
        name: GPU.into(),
        kind: same[0].0.kind.clone(),
        count: same.len() as u64,
    };
    hardware.gres = gpus.chunk_by(|one, next| one.0.kind == next.0.kind).map(entry).chain(others).collect();

    let sockets: Result<Option<_>, _> = gpus.iter().map(|(line, _)| line.socket(hardware)).collect();
    hardware.gpu_sockets = sockets?.unwrap_or_default();
    let files: Vec<String> = gpus.iter().filter_map(|(_, file)| file.cloned()).collect();
    if !files.is_empty() && BTreeSet::from_iter(&files).len() != gpus.len() {
        return Err("give each GPU a File of its own, or give none".into());
    }
    hardware.gpu_setup.ids = files;
    Ok(())
}

fn shortage(gres: &Gres, count: u64) -> String {
    let kind = gres.kind.as_ref().map(|kind| format!(" Type={kind}")).unwrap_or_default();
    format!("its Gres declares {} of Name={}{kind}, but this file gives it {count}", gres.count, gres.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::display;

    fn read(declared: &str, file: &str) -> Result<DeclaredHardware, String> {
        let conf = format!("ClusterName=a\nNodeName=n1 Sockets=2 CoresPerSocket=4 Gres=\"{declared}\"");
        let mut parsed = crate::conf::parse(&Source::new("slurm.conf", &conf), &|_| Ok(file.into()));
        match parsed.findings.problems.first() {
            Some(problem) => Err(format!("{}: {}", problem.place, problem.message)),
            None => Ok(parsed.config.nodes.remove(0).hardware),
        }
    }

    #[test]
    fn lines_give_a_nodes_gpus_their_kinds_files_and_sockets() {
        for (declared, file, expected) in [
            ("gpu:2", "AutoDetect=nvml", "gpu:2  []"),
            ("gpu:3", "\u{feff}Name=gpu\tFile=/d[0,2-9]\r\n\r\n", "gpu:3 /d0,/d2,/d3 []"),
            ("gpu:1", "NodeName=n[2-3] Name=gpu File=/x\nNodeName=n1 Name=gpu File=/y,/z", "gpu:1 /y []"),
            (
                "gpu:2",
                "Name=gpu Type=a File=/x COREs=4-7\nName=gpu Type=a File=/y Cores=0-3",
                "gpu:a:2 /x,/y [1, 0]",
            ),
            (
                "gpu:b:1,gpu:a:1",
                "Name=gpu Type=a File=/x\nName=gpu Type=b File=/y",
                "gpu:b:1,gpu:a:1 /y,/x []",
            ),
            ("gpu:2", "Name=gpu Count=2 Cores=0-7 Links=-1,0", "gpu:2  []"),
            ("gpu:2", "AutoDetect=nvml\nName=gpu File=/x", "gpu:2  []"),
            ("disk:4", "Name=disk Count=1K Flags=CountOnly\nName=gpu File=/x", "disk:4  []"),
        ] {
            let DeclaredHardware { gres, gpu_setup, gpu_sockets, .. } = read(declared, file).unwrap();
            assert_eq!(
                format!("{} {} {gpu_sockets:?}", display::gres(&gres), gpu_setup.ids.join(",")),
                expected
            );
        }
    }

    #[test]
    fn flags_choose_the_variables_and_a_nodes_own_detection_wins() {
        let runtimes = |flags| read("gpu:1", &format!("Name=gpu Flags={flags}")).unwrap().gpu_setup.runtimes;
        assert_eq!(runtimes("amd_gpu_env,opencl_env"), Some(vec![GpuRuntime::Rocm, GpuRuntime::OpenCl]));
        assert_eq!(runtimes("no_gpu_env"), Some(Vec::new()));
        assert!(read("", "NodeName=n1 AutoDetect=off\nAutoDetect=nvml").unwrap().only_declared_gpus);
        assert!(!read("", "NodeName=n1 AutoDetect=rsmi\nAutoDetect=off").unwrap().only_declared_gpus);
    }

    #[test]
    fn what_cannot_be_done_is_refused_by_name() {
        for (file, expected) in [
            ("AutoDetect=oneapi", "AutoDetect=oneapi: only NVIDIA's"),
            ("Name=mps Count=100", "MPS is not built"),
            ("Name=nic File=/dev/x", "refused for `nic`"),
            ("Name=gpu MultipleFiles=/a,/b", "MultipleFiles is refused"),
            ("Name=gpu Count=2 Flags=explicit", "`explicit` is refused"),
            ("Name=gpu Count=2 Flags=opencl_env,no_gpu_env", "excludes"),
            ("Name=gpu File=/d[0-1] Count=3", "Count is 3, but File names 2"),
            ("Name=gpu File=/d[0-4000000000]", "at most 1024"),
            ("Name=gpu File=nvidia0", "expected full paths"),
            ("Name=gpu File=/d0", "node n1: its Gres declares 2 of Name=gpu, but this file gives it 1"),
            ("Name=gpu File=/d0,/d0", "a File of its own"),
            ("Name=gpu Count=2 Cores=8", "beyond its 8 cores"),
            ("Name=gpu File=/d[0-1]\nName=shard Count=4 File=/d0", "spread evenly"),
            ("File=/d0", "needs a Name"),
        ] {
            let problem = read("gpu:2", file).unwrap_err();
            assert!(problem.starts_with("gres.conf:1: ") && problem.contains(expected), "{problem}");
        }
    }
}
