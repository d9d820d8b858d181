//! Manual pages and completions, read by the programs that they are for.

use crate::harness::{Cluster, TWO_NODES, assert_has};

#[test]
fn every_command_has_a_clean_page_with_all_that_its_help_has() {
    let cluster = Cluster::unstarted();
    cluster.ok("drover reference share");
    let page =
        |name: &str| cluster.ok(&format!("groff -man -Tascii -P-cbou -rLL=500n share/man/man?/{name}.?"));
    for command in cluster.ok("drover reference --commands").lines() {
        let (page, help) = (page(command), cluster.ok(&format!("drover {command} --help")));
        let options = help
            .lines()
            .filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")));
        assert!(options.inspect(|option| assert_has(&page, option)).count() > 3, "{command}");
    }
    assert_has(&page("sbatch"), "-t, --time=TIME (SBATCH_TIMELIMIT)");
    assert_has(&page("scontrol"), "SCONTROL UPDATE: JOB KEYS");
    assert_has(&page("sacct"), "MaxRSS");
    assert_has(&page("drover-up"), "--log-format");
    assert_has(&page("drover-slurm.conf"), "MaxTime");
    assert!(!page("drover").contains("supervisor"));
    assert_eq!(cluster.ok("for page in share/man/*/*; do groff -man -ww -z $page 2>&1; done"), "");
}

#[test]
fn each_shell_completes_options_and_bash_asks_the_cluster() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("drover reference share");
    let job = cluster.submit("--hold", "true").to_string();
    cluster.write(
        "complete",
        r#". share/bash-completion/completions/$1
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
$(complete -p $1 | grep -o ' _[^ ]*') $1 "${@: -1}" "${@: -2:1}"
echo "${COMPREPLY[@]}""#,
    );
    for (words, offered) in [
        ("sbatch --mem-per", "--mem-per-cpu --mem-per-gpu"),
        ("sbatch ''", ""),
        ("srun -p ''", "main"),
        ("sbatch --nodelist = n", "n1 n2"),
        ("sbatch --nodes ''", ""),
        ("scancel ''", &job),
        ("scontrol rec", "reconfigure"),
        ("drover doc", "doctor"),
        ("drover sup", ""),
    ] {
        assert_eq!(cluster.ok(&format!("bash complete {words}")), offered, "{words}");
    }
    let fish = "fish -Nc 'source share/fish/vendor_completions.d/squeue.fish; complete -C \"squeue --noh\"'";
    assert_has(&cluster.ok(fish), "--noheader");
    cluster.ok("set -e; for file in share/zsh/*/*; do zsh -n $file; done; for file in share/fish/*/*; do fish -Nn $file; done");
}
