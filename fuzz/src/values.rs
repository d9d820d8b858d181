//! Every parser of a single value, on the same text. Those with a printer must read back what it prints.

use drover_fixtures as fixtures;
use drover_model::hostlist;
use drover_slurm::display::{self, Clock};
use drover_slurm::job_env::{self, Place, Symbols};
use drover_slurm::multi_prog::Programs;
use drover_slurm::values::{self, Tense};
use jiff::tz::TimeZone;

use crate::messages::survives_the_wire;

pub fn run(bytes: &[u8]) {
    if let Ok(programs) = Programs::parse(bytes) {
        let _ = (programs.implied_tasks(), programs.first_missing(4), programs.command(3));
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(names) = hostlist::expand(text) {
        let list = hostlist::compress(&names);
        assert_eq!(hostlist::expand(&list).ok(), Some(names), "{list}");
    }
    if let Some(limit) = values::time_limit(text) {
        assert_eq!(values::time_limit(&display::time_limit(limit)), Some(limit));
    }
    values::indexes(text).inspect(survives_the_wire);
    values::array(text).inspect(survives_the_wire);
    values::dependencies(text).inspect(survives_the_wire);
    values::constraint(text).iter().for_each(survives_the_wire);
    let _ = (values::memory(text), values::scaled_count(text), values::node_count(text));
    let _ = (values::gres(text), values::licenses(text), values::per_task(text), values::gres_binding(text));
    let _ = (values::cpu_binding(text), values::memory_binding(text), values::step_ref(text));
    let _ = (values::signal(text), values::warning_signal(text), display::parse_states(text));
    let _ = drover_blueprint::duration(text);
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").expect("the zone is valid");
    for tense in [Tense::Future, Tense::Past] {
        values::date(text, fixtures::NOW, &zone, tense)
            .iter()
            .for_each(|&at| _ = Clock::utc(fixtures::NOW).timestamp(at));
    }
    let place = Place { step: drover_model::StepNumber::Numbered(0), host: "n1", node_index: 0, rank: 3 };
    job_env::expand(text, &Symbols::of(&fixtures::pending(1), Some(place)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let values = "n[01-4,7],rack[1-2]x[8-10] 1-02:03:04 UNLIMITED 4G 2-4:2 1k 0-15:4,20%3 afterok:1:2_3+5?singleton \
        [a*2&(b|c)*1] gpu:t4:2,gres/shard=1 tool:2@server cpu=2,gres/gpu:t4=1 verbose,mask_cpu:0xf*2,3 map_mem:0,1 \
        gres/gpu:map:0*2,1 7_[1-3].batch 7+1.0 B:SIGUSR1@60 PD,R 1h30m now+2weeks 2025-12-31T23:59:59 07/04/26-1:00PM \
        teatime out-%4j.%A_%a.%x.%%";
    let programs = "0 ./leader\n1-3,7 ./worker '%t' %o \\\n  more\n* ./spare\n";
    values.split(' ').chain([programs]).map(Into::into).collect()
}
