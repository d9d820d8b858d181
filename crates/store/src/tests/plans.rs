//! What is read often must cost the same however long the history is.

use std::sync::Mutex;

use super::*;
use crate::sql::{Database, Statement, Value};
use crate::{Archivist, Fence, Result};

/// Notes how the database plans each query, with no knowledge of its parameters.
struct Explaining {
    database: Box<dyn Database>,
    is_postgres: bool,
    plans: Arc<Mutex<String>>,
}

impl Explaining {
    fn plan(&self, sql: &str, params: &[Value]) -> Result<Vec<String>> {
        let text = |row: &[Value]| Ok(row[row.len() - 1].text()?.to_owned() + "\n");
        if !self.is_postgres {
            return self.database.rows(&format!("EXPLAIN QUERY PLAN {sql}"), params, text);
        }
        let list = |word: &str| vec![word; params.len()].join(", ");
        self.database.script(&format!(
            "SET plan_cache_mode = force_generic_plan; PREPARE it ({}) AS {}",
            list("bigint"),
            sql.replace('?', "$")
        ))?;
        let plan = self.database.rows(&format!("EXPLAIN EXECUTE it ({}) -- {sql:?}", list("0")), &[], text);
        self.database.script("DEALLOCATE it").and(plan)
    }
}

impl Database for Explaining {
    fn query(
        &self,
        sql: &str,
        params: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        if !params.is_empty() && params.iter().all(|param| matches!(param, Value::Int(_))) {
            self.plans.lock().unwrap().extend(self.plan(sql, params)?);
        }
        self.database.query(sql, params, visit)
    }

    fn execute(&self, statements: &mut dyn Iterator<Item = Statement>) -> Result<()> {
        self.database.execute(statements)
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.database.script(sql)
    }

    fn begin(&self, access: Access) -> Result<()> {
        self.database.begin(access)
    }

    fn commit(&self) -> Result<()> {
        self.database.commit()
    }

    fn format_version(&self) -> Result<u32> {
        self.database.format_version()
    }

    fn migrate(&self) -> Result<()> {
        self.database.migrate()
    }

    fn probe(&self, fence: Option<Fence>) -> Result<()> {
        self.database.probe(fence)
    }
}

#[test]
fn searches_and_purges_read_ranges_of_indexes() {
    on_both(|location| {
        let jobs = Vec::from_iter((1..=3000).map(|id| {
            let owner = Arc::new(Owner { uid: Uid(id % 100), ..Owner::clone(&job(id).owner) });
            if id > 2500 {
                Job { owner, ..job(id) }
            } else {
                ended(Job { owner, ..job(id) }, i64::from(id) * 10)
            }
        }));
        let steps = Vec::from_iter(jobs.iter().map(|job| step(job, StepNumber::Batch, job.has_ended())));
        let mut store = Store::open(location.clone()).unwrap();
        store.commit(&changes(&jobs, &steps)).unwrap();
        if location.is_shared() {
            store.database.script("ANALYZE").unwrap();
        }
        let plans = Arc::<Mutex<String>>::default();
        let explaining = || {
            let (database, plans) = (Reader::open(location.clone()).unwrap().database, plans.clone());
            Reader { database: Box::new(Explaining { database, is_postgres: location.is_shared(), plans }) }
        };
        let check = |index: &str| {
            let plans = std::mem::take(&mut *plans.lock().unwrap());
            let lines = Vec::from_iter(plans.lines().chain([""]));
            let is_whole_scan = |pair: &[&str]| {
                ["SCAN jobs", "SCAN steps", "Seq Scan"].iter().any(|scan| pair[0].contains(scan))
                    || (pair[0].contains("Index ")
                        && pair[0].contains(" Scan ")
                        && !pair[1].contains("Index Cond"))
            };
            assert!(plans.contains(index) && !lines.windows(2).any(is_whole_scan), "{index}:\n{plans}");
        };
        let count = |filter| {
            let (since, mut count) = (Some(Timestamp(24_010)), 0);
            let query = HistoryQuery { filter, since, with_steps: true, ..HistoryQuery::default() };
            let visit = |record: HistoryRecord| {
                count += record.steps.len();
                ControlFlow::Continue(())
            };
            explaining().history(&query, visit).map(|()| count).unwrap()
        };
        for (ids, found) in [(2600..=2600, 1), (2301..=2530, 130), (u32::MAX..=u32::MAX, 0)] {
            let jobs = ids.map(|id| JobRef::Id(JobId(id))).collect();
            assert_eq!(count(JobFilter { jobs, ..JobFilter::default() }), found);
            check("jobs_by_task");
        }
        assert_eq!(count(JobFilter { users: vec![Uid(7), Uid(8), Uid(7)], ..JobFilter::default() }), 12);
        check("jobs_by_user");
        assert_eq!(count(JobFilter::default()), 600);
        check("jobs_by_end");

        let pulse = &mut || ControlFlow::Continue(());
        explaining().usage(Period { since: Timestamp(0), until: Timestamp(9) }, pulse).unwrap();
        check("jobs_by_end");
        let mut archivist = Archivist::open(location.clone(), None, pulse).unwrap();
        archivist.reader = explaining();
        for (records, index) in [(Records::Steps, "steps_by_end"), (Records::Jobs, "jobs_by_end")] {
            archivist.purge(records, Timestamp(0), None).unwrap();
            check(index);
        }
    });
}
