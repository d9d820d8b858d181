//! Network ports that jobs and steps reserve.

use super::rig::*;

fn ports_of_step(rig: &mut Rig, job: u32, flags: &str) -> Result<String, Refusal> {
    Ok(rig.srun(job, &format!("--overlap {flags}"))?.launcher.as_ref().unwrap().ports.to_string())
}

#[test]
fn a_job_waits_for_ports_and_holds_them_until_it_ends() {
    let mut rig = Rig::new(site("MpiParams=ports=100-104"));
    assert_eq!(rig.try_sbatch("--resv-ports=6"), Err(Refusal::TooManyPorts { limit: 5 }));
    rig.sbatch("--resv-ports=3; --resv-ports=3; --resv-ports");
    rig.restart();
    assert_eq!(rig.states(), "R PD R");
    rig.exit("1", 0);
    assert_eq!(["2", "3"].map(|job| rig.job(job).run().unwrap().ports.to_string()), ["100-102", "103-104"]);
}

#[test]
fn a_step_takes_its_jobs_ports_first_and_shares_none() {
    let mut rig = Rig::new(site("MpiParams=ports=100-105"));
    rig.sbatch("--resv-ports=1; -n2 --resv-ports=2");
    assert_eq!(ports_of_step(&mut rig, 2, "-n2 --resv-ports"), Ok("101-103".into()));
    assert_eq!(ports_of_step(&mut rig, 1, "--resv-ports=2"), Ok("100,104".into()));
    assert_eq!(ports_of_step(&mut rig, 2, "--resv-ports=2"), Err(Refusal::Busy));
    assert_eq!(ports_of_step(&mut rig, 2, "--resv-ports=7"), Err(Refusal::TooManyPorts { limit: 6 }));
    rig.exit_step(JobId(2), StepNumber::Numbered(0), StepResult::Exited(Exit::SUCCESS));
    assert_eq!(ports_of_step(&mut rig, 2, "--resv-ports=2"), Ok("101-102".into()));
}
