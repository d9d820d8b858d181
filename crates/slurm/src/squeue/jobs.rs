//! Which lines the table of jobs has, and in what order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use drover_model::{ArrayTasks, JobView};

use super::Context;
use super::job_fields::{JOB_FIELDS, Value};
use super::job_row::JobRow;
use crate::listing::{Cell, Field, Layout, Sink, sort_by_cell};
use crate::{Failure, display};

/// A job, or the waiting tasks of an array that share a line.
pub(super) struct Entry<'a> {
    pub view: &'a JobView,
    /// Every different reason among the records that were merged; empty if none were.
    pub reasons: Vec<Cow<'static, str>>,
}

pub(super) fn write(
    jobs: &mut [JobView],
    layout: &Layout<Value>,
    context: &Context,
    sink: Sink,
) -> Result<(), Failure> {
    let squeue = context.squeue;
    context.write_heading(jobs.len(), sink)?;
    let entries = entries(jobs, !squeue.each_task, context.clock);
    let mut rows = Vec::with_capacity(entries.len());
    entries.iter().for_each(|entry| add_rows(JobRow::new(entry, context), &mut rows));
    // Ties go to the latest start and then the lowest id, or among jobs with no start, the highest.
    rows.sort_by_key(|row| {
        let (start, id) = (row.start().map(|start| start.seconds()), i64::from(row.job.id.0));
        (Reverse(start), if start.is_some() { id } else { -id })
    });
    for &(letter, descending) in &squeue.sort {
        sort(&mut rows, letter, descending);
    }
    layout.write_table(!squeue.frame.no_header, &rows, |value, row| value(row), sink)
}

/// With `merge`, an array's waiting tasks share a line if they have the same name and partitions.
fn entries<'a>(jobs: &'a mut [JobView], merge: bool, clock: &display::Clock) -> Vec<Entry<'a>> {
    // A record that has been merged into an earlier one has `None`.
    let (mut reasons, mut lines) = (vec![Some(Vec::new()); jobs.len()], HashMap::new());
    for position in (0..jobs.len()).filter(|_| merge) {
        let job = &jobs[position].job;
        if !job.is_pending() || job.array.is_none() {
            continue;
        }
        let key = (job.family(), job.request.name.clone(), job.request.partitions.clone());
        let line = *lines.entry(key).or_insert(position);
        if let Ok([first, other]) = jobs.get_disjoint_mut([line, position]) {
            absorb(first, reasons[line].get_or_insert_default(), other, clock);
            reasons[position] = None;
        }
    }
    jobs.iter().zip(reasons).filter_map(|(view, reasons)| Some(Entry { view, reasons: reasons? })).collect()
}

fn absorb(view: &mut JobView, reasons: &mut Vec<Cow<'static, str>>, other: &JobView, clock: &display::Clock) {
    for reason in [display::reason(view, clock), display::reason(other, clock)] {
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    if let (Some(array), Some(more)) = (&mut Arc::make_mut(&mut view.job).array, &other.job.array) {
        array.throttle = None;
        if let ArrayTasks::One(_) = array.tasks {
            array.tasks = ArrayTasks::Many(array.indexes());
        }
        if let ArrayTasks::Many(indexes) = &mut array.tasks {
            indexes.insert_all(&more.indexes());
        }
    }
}

/// One row, or one for each partition and task if the options say so.
fn add_rows<'a>(row: JobRow<'a>, rows: &mut Vec<JobRow<'a>>) {
    let squeue = row.context.squeue;
    let mut add_tasks = |row: JobRow<'a>| match row.job.array.as_ref().map(|array| &array.tasks) {
        Some(ArrayTasks::Many(indexes)) if squeue.each_task => {
            rows.extend(indexes.iter().map(|index| JobRow { index: Some(index), ..row }));
        }
        _ => rows.push(row),
    };
    if squeue.each_partition && row.job.is_pending() {
        let wanted = &squeue.filter.partitions;
        for name in
            row.job.request.partitions.iter().filter(|name| wanted.is_empty() || wanted.contains(name))
        {
            add_tasks(JobRow { partition: Some(name), ..row });
        }
    } else {
        add_tasks(row);
    }
}

fn sort(rows: &mut [JobRow], letter: char, descending: bool) {
    match letter {
        'i' => {
            sort_by_cell(rows, descending, |row| {
                Cell::number(row.index.or(row.job.component.map(|part| part.offset)).unwrap_or(u32::MAX))
            });
            sort_by_cell(rows, descending, |row| Cell::number(row.job.family().0));
        }
        'p' | 'Q' => {
            sort_by_cell(rows, descending, |row| {
                Cell::Number(i64::from(row.tier()) << 32 | i64::from(row.priority()))
            });
        }
        'S' => {
            // Jobs with no start in sight come last, in the order that they were submitted.
            sort_by_cell(rows, descending, |row| match row.start() {
                Some(start) => Cell::Number(start.seconds()),
                None => Cell::ranked(row.job.id.0, ""),
            });
        }
        _ => {
            if let Some(field) = Field::with_letter(JOB_FIELDS, letter) {
                sort_by_cell(rows, descending, |row| (field.value)(row));
            }
        }
    }
}
