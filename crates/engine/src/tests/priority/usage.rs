//! Charging, decay and resets.

use drover_model::accounting::QosFlag;

use super::*;

const KEEP: &str = "PriorityDecayHalfLife=0";

#[test]
fn a_job_is_charged_each_period_and_for_the_rest_when_it_ends() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n4 -t10");
    rig.sleep(70);
    assert_eq!(used(&rig, "lab/user1000"), 4.0 * 60.0);
    assert_eq!(share(&rig, "lab").run_minutes.of(&Tres::Cpu), 4 * 9);
    rig.exit("1", 0);
    assert_eq!(["lab/user1000", "lab", "root", "art"].map(|it| used(&rig, it)), [280.0, 280.0, 280.0, 0.0]);
    assert_eq!(share(&rig, "lab").run_minutes.of(&Tres::Cpu), 0);
}

#[test]
fn restarts_neither_lose_a_charge_nor_repeat_one() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n2");
    for _ in 0..4 {
        rig.sleep(25);
        rig.crash(20);
    }
    rig.flush();
    rig.exit("1", 0);
    rig.restart();
    assert_eq!(used(&rig, "lab"), 2.0 * 180.0);
}

#[test]
fn a_suspended_job_is_not_charged() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n1");
    for (seconds, action) in [(10, JobAction::Suspend), (200, JobAction::Resume), (5, JobAction::Cancel)] {
        rig.sleep(seconds);
        rig.act("1", action);
    }
    assert_eq!(used(&rig, "lab"), 15.0);
}

#[test]
fn each_attempt_of_a_requeued_job_is_charged_for_its_own_time() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n1");
    rig.sleep(10);
    rig.act("1", JobAction::Requeue { hold: Some(Hold::Requeued) });
    rig.sleep(600);
    rig.act("1", JobAction::Release);
    rig.sleep(7);
    rig.exit("1", 0);
    assert_eq!(used(&rig, "lab"), 17.0);
}

#[test]
fn billing_weights_and_the_usage_factor_scale_the_charge() {
    for (flags, billing) in [("", 2.0 + 1.0 + 10.0), ("PriorityFlags=MAX_TRES", 10.0)] {
        let partition = "PartitionName=paid Nodes=g1 TRESBillingWeights=cpu=1,mem=0.25G,gres/gpu=10";
        let mut rig = two_accounts(&format!("{KEEP}\n{flags}\n{partition}"));
        edit_qos(&mut rig, "gold", |qos| qos.usage_factor = 0.5.into());
        submit(&mut rig, ANN, "-ppaid -c2 --mem=4G -G1 --qos=gold");
        assert_eq!(rig.job("1").allocated_tres().unwrap().of(&Tres::Billing), billing as u64);
        rig.sleep(10);
        rig.exit("1", 0);
        assert_eq!(used(&rig, "lab"), billing * 5.0);
    }
}

#[test]
fn usage_halves_each_half_life_even_while_the_controller_is_down() {
    let mut rig = two_accounts("PriorityDecayHalfLife=10");
    edit_qos(&mut rig, "gold", |qos| qos.flags = [QosFlag::NoDecay].into());
    submit(&mut rig, ANN, "-n4 --qos=gold");
    rig.sleep(50);
    rig.exit("1", 0);
    rig.sleep(10);
    let first = used(&rig, "lab");
    assert!((190.0..200.0).contains(&first), "{first}");
    rig.sleep(600);
    assert!((used(&rig, "lab") - first / 2.0).abs() < 1e-6, "{}", used(&rig, "lab"));
    rig.crash(1200);
    rig.flush();
    assert!((used(&rig, "lab") - first / 8.0).abs() < 1e-6, "{}", used(&rig, "lab"));
    assert_eq!(rig.engine.snapshot().consumption[&Consumer::Qos("gold".into())].raw.0, 200.0);
}

#[test]
fn a_daily_reset_keeps_only_what_was_used_since_midnight() {
    let mut rig = two_accounts(&format!("{KEEP}\nPriorityUsageResetPeriod=DAILY"));
    submit(&mut rig, ANN, "-n1 -t1-0");
    let until_midnight = 86_400 - rig.now.seconds() as u64 % 86_400;
    rig.sleep(until_midnight - 60);
    assert_eq!(used(&rig, "lab"), (until_midnight - 60) as f64);
    rig.sleep(180);
    assert_eq!(used(&rig, "lab"), 120.0);
}

#[test]
fn a_reset_now_happens_when_the_file_is_read() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n1");
    rig.sleep(30);
    rig.exit("1", 0);
    rig.configure(site("PriorityUsageResetPeriod=NOW")).unwrap();
    assert_eq!(used(&rig, "root"), 0.0);
}

#[test]
fn an_account_that_moves_takes_its_usage_along() {
    let mut rig = two_accounts(KEEP);
    submit(&mut rig, ANN, "-n1");
    rig.sleep(30);
    rig.exit("1", 0);
    edit_association(&mut rig, "lab", |it| it.parent = Some("art".into()));
    assert_eq!(["lab", "art", "root"].map(|it| used(&rig, it)), [30.0; 3]);
    edit_association(&mut rig, "lab", |it| it.parent = Some("root".into()));
    assert_eq!(["lab", "art", "root"].map(|it| used(&rig, it)), [30.0, 0.0, 30.0]);
}
