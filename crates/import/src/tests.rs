//! What all importers share, and helpers for their tests.

mod samples;

use std::io::ErrorKind;
use std::path::Path;

use drover_blueprint::Loaded;
use drover_model::{Partition, Pool};

use crate::draft::{self, Cloud, Draft, Vendor};
use crate::names::Names;
use crate::value::{Map, Value};
use crate::{Imported, MAX_FILE_BYTES, Report, Source, emit, import, settle, tree};

pub struct Outcome {
    pub text: String,
    pub loaded: Loaded,
    pub report: Vec<String>,
}

impl Outcome {
    pub fn new(Imported { blueprint, report, .. }: Imported) -> Self {
        let loaded = drover_blueprint::parse(&Source::new("new.yaml", &blueprint), &|_| {
            Err(ErrorKind::NotFound.into())
        });
        Self {
            text: blueprint,
            loaded: loaded.unwrap(),
            report: report.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn pool(&self, name: &str) -> &Pool {
        self.loaded.config.pool(&name.into()).unwrap_or_else(|| panic!("no pool {name} in {}", self.text))
    }

    pub fn partition(&self, name: &str) -> &Partition {
        self.loaded
            .config
            .partition(&name.into())
            .unwrap_or_else(|| panic!("no partition {name} in {}", self.text))
    }

    pub fn blanks(&self) -> Vec<&str> {
        self.loaded.placeholders.iter().map(|it| &*it.key).collect()
    }

    #[track_caller]
    pub fn reports(&self, start: &str) {
        assert!(self.report.iter().any(|line| line.starts_with(start)), "{start}: {:#?}", self.report);
    }
}

/// Imports the `named` files, which may lead to the `others`.
pub fn attempt(named: &[(&str, &str)], others: &[(&str, &str)]) -> Result<Outcome, String> {
    let sources = Vec::from_iter(named.iter().map(|(name, text)| Source::new(name, text)));
    let read = |path: &Path| {
        let found = named.iter().chain(others).find(|(name, _)| Path::new(name) == path);
        found.map(|(_, text)| text.to_string()).ok_or(ErrorKind::NotFound.into())
    };
    import(&sources, &read).map(Outcome::new)
}

pub fn refusal(named: &[(&str, &str)]) -> String {
    attempt(named, &[]).err().expect("it was imported")
}

#[test]
fn any_text_reads_back_as_itself() {
    let long = "k".repeat(2000);
    let texts = [
        "",
        "no",
        "null",
        "~",
        "1.10",
        "0x1d",
        "007",
        "5m",
        "a: b",
        "- a",
        "#a",
        "*a",
        "'",
        "\"\\",
        " a",
        "a ",
        "é\u{85}\u{2028}\0",
        "a\n",
        "a\n\n",
        " a\nb\n",
        "\ta\n",
        "a\n  \n\tb \n---\n",
        "a\n \n",
        "a\r\nb\n",
        "<<",
        &long,
    ];
    for text in texts {
        let mut inner = Map::default();
        inner.push(text, text, vec![format!("{text}\nstray: 1")]);
        inner.set("list", vec![text.to_owned()]);
        inner.set("script", Value::Script(text.into()));
        let mut map = Map::default();
        map.set("outer", inner);
        let written = emit::Document::new("", &map).text;
        let root = tree::parse(&Source::new("", &written)).unwrap();
        let [first, list, script] = root.get("outer").unwrap().entries() else { panic!("{written}") };
        assert_eq!(
            [Some(&*first.key), first.text(), list.items()[0].text(), script.text()],
            [Some(text); 4],
            "{written}"
        );
    }
}

#[test]
fn what_check_refuses_is_blanked_or_dropped() {
    let mut labels = Map::default();
    labels.set("name", "${x}");
    labels.set("aws:no", "1");
    let pool = draft::Pool {
        name: "p".into(),
        machines: vec!["m5.large".into()],
        max: Some(2),
        image: Some("not an image".into()),
        boot_disk_type: Some("io9".into()),
        features: vec!["a b".into(), "c".into()],
        labels,
        ..Default::default()
    };
    let draft = Draft { cloud: Some(Cloud::new(Vendor::Aws)), pools: vec![pool], ..Draft::default() };
    let mut report = Report::default();
    let blueprint = settle::settle(draft.into_map(), "a test", &mut report).unwrap();
    let it = Outcome::new(Imported { format: "", blueprint, report: report.finish() });
    assert_eq!(it.blanks(), ["name", "cloud.aws.region", "pools.p.image"]);
    assert_eq!(it.pool("p").features, ["c"]);
    assert_eq!(it.pool("p").build.labels, [("name".to_owned(), "${x}".to_owned())].into());
    for key in ["boot_disk.type", "features", "labels.aws:no"] {
        it.reports(&format!("dropped: what would be the blueprint's pools.p.{key}: "));
    }
}

#[test]
fn names_are_legal_and_differ_in_more_than_case() {
    let mut names = Names::default();
    assert_eq!(["GPU", "gpu", "-a b/é.", "<>"].map(|it| names.claim(it)), ["GPU", "gpu-2", "a-b", "unnamed"]);
}

/// A `slurm.conf` may have a line, and so a pool, for each of its cloud nodes.
#[test]
fn many_names_may_share_a_stem() {
    let mut names = Names::default();
    assert_eq!(["n-3", "n", "N", "n", "n-2"].map(|it| names.claim(it)), ["n-3", "n", "N-2", "n-4", "n-2-2"]);
    for number in 5..60_000 {
        assert_eq!(names.claim("n"), format!("n-{number}"));
    }
}

#[test]
fn files_that_are_strange_mixed_or_vast_are_refused() {
    assert!(
        refusal(&[("notes.txt", "Dear all,\nPort=1\nregards")]).starts_with("notes.txt is not a file of")
    );
    assert!(refusal(&[("a.yaml", &"[".repeat(500))]).contains("If it is meant as YAML"));
    assert!(refusal(&[("a", "blueprint_name: a"), ("b", "NodeName=b")]).ends_with("import each alone"));
    assert!(refusal(&[("a", &"#".repeat(MAX_FILE_BYTES + 1))]).ends_with("larger than 2 MiB"));
}
