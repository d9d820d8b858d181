//! `PMI_process_mapping`, from which an MPI learns which ranks share a node.
//!
//! It lists blocks of (first node, nodes, ranks on each), which repeat until every rank is placed.

use std::collections::BTreeMap;

use drover_wire::mpi::World;

use super::MAX_VALUE_BYTES;

/// `None` if the layout is too irregular for one value. An MPI then compares host names.
pub fn describe(world: &World) -> Option<String> {
    let (mut numbers, mut places) = (BTreeMap::new(), Vec::new());
    for member in &world.nodes {
        // Two components of a heterogeneous step may share a node.
        let next = numbers.len();
        let number = *numbers.entry(&member.node).or_insert(next);
        places.extend(member.ranks.iter().map(|rank| (rank, number)));
    }
    places.sort_unstable();
    let nodes: Vec<usize> = places.into_iter().map(|(_, node)| node).collect();
    let fits = |text: &String| text.len() < MAX_VALUE_BYTES;
    Some(blocks(&nodes)).filter(fits).or_else(|| Some(blocks(&nodes[..period(&nodes)])).filter(fits))
}

fn blocks(nodes: &[usize]) -> String {
    let mut blocks: Vec<(usize, usize, usize)> = Vec::new();
    for run in nodes.chunk_by(PartialEq::eq) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => *count += 1,
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let blocks: String =
        blocks.iter().map(|(first, count, each)| format!(",({first},{count},{each})")).collect();
    format!("(vector{blocks})")
}

/// The length of the shortest start of the list whose repetition gives all of it.
fn period(nodes: &[usize]) -> usize {
    let mut borders = vec![0; nodes.len()];
    for at in 1..nodes.len() {
        let mut border = borders[at - 1];
        while border > 0 && nodes[at] != nodes[border] {
            border = borders[border - 1];
        }
        borders[at] = border + usize::from(nodes[at] == nodes[border]);
    }
    nodes.len() - borders.last().unwrap_or(&0)
}
