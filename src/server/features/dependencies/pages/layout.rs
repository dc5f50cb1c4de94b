//! Places a graph's workspaces in columns, with sources to the left of their dependents.

use std::collections::BTreeMap;

use crate::protocol::WorkspaceId;
use crate::server::features::dependencies::graph::Graph;
use crate::server::features::dependencies::records::Dependency;

pub const BOX_WIDTH: usize = 200;
pub const BOX_HEIGHT: usize = 48;
const COLUMN_GAP: usize = 64;
const ROW_GAP: usize = 14;
/// The height that a line takes in a column which it only crosses.
const LANE_HEIGHT: usize = 2;
const MARGIN: usize = 16;

/// A column, and the workspace whose box is there or whose lines cross it.
type Slot<'a> = (usize, &'a WorkspaceId);

pub struct Layout<'a> {
    columns: BTreeMap<&'a WorkspaceId, usize>,
    /// The height of each slot's middle.
    middles: BTreeMap<Slot<'a>, usize>,
    pub width: usize,
    pub height: usize,
}

impl<'a> Layout<'a> {
    /// `workspaces` are all those of `graph`, in the order that settles a tie.
    pub fn new(graph: &'a Graph, workspaces: &[&'a WorkspaceId]) -> Self {
        let columns = graph.depths();
        let column = |id: &WorkspaceId| columns.get(id).copied().unwrap_or_default();
        let count = columns.values().max().map_or(0, |last| last + 1);
        let mut slots = vec![Vec::new(); count];
        for &id in workspaces {
            let reach = graph.dependents(id).iter().map(column).max().unwrap_or(column(id) + 1);
            slots[column(id)..reach].iter_mut().for_each(|slots| slots.push(id));
        }
        let height_of =
            |index, id: &WorkspaceId| if column(id) == index { BOX_HEIGHT } else { LANE_HEIGHT };
        let total = |index, ids: &[&WorkspaceId]| -> usize {
            ids.iter().map(|id| height_of(index, id) + ROW_GAP).sum()
        };
        let tallest =
            slots.iter().enumerate().map(|(index, ids)| total(index, ids)).max().unwrap_or(ROW_GAP);
        let mut middles = BTreeMap::new();
        for (index, mut ids) in slots.into_iter().enumerate() {
            // Few lines cross if each slot stands level with those that lead to it.
            ids.sort_by_cached_key(|&id| {
                let before =
                    if column(id) == index { graph.sources(id) } else { std::slice::from_ref(id) };
                let levels =
                    before.iter().filter_map(|it| middles.get(&(index.checked_sub(1)?, it)));
                levels.sum::<usize>().checked_div(before.len())
            });
            let mut top = MARGIN + (tallest - total(index, &ids)) / 2;
            for id in ids {
                middles.insert((index, id), top + height_of(index, id) / 2);
                top += height_of(index, id) + ROW_GAP;
            }
        }
        let (width, height) =
            (left_of(count) - COLUMN_GAP + MARGIN, tallest - ROW_GAP + 2 * MARGIN);
        Self { columns, middles, width, height }
    }

    /// The top left corner of a workspace's box.
    pub fn corner(&self, id: &'a WorkspaceId) -> (usize, usize) {
        let column = self.columns[id];
        (left_of(column), self.middles[&(column, id)] - BOX_HEIGHT / 2)
    }

    /// The SVG path from the source's box to that of its dependent.
    pub fn line(&self, Dependency { workspace, source, .. }: &'a Dependency) -> String {
        let (first, last) = (self.columns[source], self.columns[workspace]);
        let mut level = self.middles[&(first, source)];
        let mut path = format!("M{} {level}", left_of(first) + BOX_WIDTH);
        for column in first + 1..=last {
            let next = self.middles[&(column, if column == last { workspace } else { source })];
            let (left, bend) = (left_of(column), left_of(column) - COLUMN_GAP / 2);
            // The last piece is straight, so that the arrow's head lies on it.
            path += &format!("C{bend} {level} {bend} {next} {} {next}", left - 8);
            path += &format!("H{}", if column == last { left } else { left + BOX_WIDTH });
            level = next;
        }
        path
    }
}

fn left_of(column: usize) -> usize {
    MARGIN + column * (BOX_WIDTH + COLUMN_GAP)
}
