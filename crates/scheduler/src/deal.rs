//! Ways of dealing tasks, GPUs and ranks among nodes.

use drover_model::IndexSet;

/// One for each node, then each node filled in turn.
pub(crate) fn in_order(total: u32, capacities: &[u32]) -> Vec<u32> {
    let mut left = total.saturating_sub(capacities.len() as u32);
    let fill = |capacity: &u32| {
        let more = capacity.saturating_sub(1).min(left);
        left -= more;
        1 + more
    };
    capacities.iter().map(fill).collect()
}

/// Round robin, passing over the nodes that are full.
pub(crate) fn evenly(mut total: u32, capacities: &[u32]) -> Vec<u32> {
    let mut counts = vec![0; capacities.len()];
    loop {
        let open: Vec<usize> = (0..counts.len()).filter(|&node| counts[node] < capacities[node]).collect();
        if total == 0 || open.is_empty() {
            return counts;
        }
        let round = (total / open.len() as u32).max(1);
        for node in open {
            let more = round.min(capacities[node] - counts[node]).min(total);
            counts[node] += more;
            total -= more;
        }
    }
}

/// Round robin until each node has its `fair` number, and then round robin again for the excess.
pub(crate) fn fairly_first(total: u32, fair: &[u32], capacities: &[u32]) -> Vec<u32> {
    let fair: Vec<_> = fair.iter().zip(capacities).map(|(fair, capacity)| *fair.min(capacity)).collect();
    let first = evenly(total, &fair);
    let room: Vec<_> = capacities.iter().zip(&first).map(|(capacity, taken)| capacity - taken).collect();
    let excess = evenly(total - first.iter().sum::<u32>(), &room);
    first.iter().zip(excess).map(|(first, excess)| first + excess).collect()
}

/// Numbers the tasks of each node, going round the nodes `batch` ranks at a time.
pub(crate) fn ranks(counts: &[u32], batch: u32) -> Vec<IndexSet> {
    let mut ranks = vec![IndexSet::default(); counts.len()];
    let mut open: Vec<(usize, u32)> =
        counts.iter().copied().enumerate().filter(|(_, left)| *left > 0).collect();
    let mut next = 0;
    while !open.is_empty() {
        for (node, left) in &mut open {
            let dealt = batch.clamp(1, *left);
            ranks[*node].insert_range(next..=next + dealt - 1);
            next += dealt;
            *left -= dealt;
        }
        open.retain(|(_, left)| *left > 0);
    }
    ranks
}
