//! Walks of the graph of dependencies. None of them recurses, so a chain may have any length.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::protocol::WorkspaceId;

type Neighbours = BTreeMap<WorkspaceId, Vec<WorkspaceId>>;

#[derive(Default)]
pub struct Graph {
    sources: Neighbours,
    dependents: Neighbours,
}

impl Graph {
    /// Each pair is a workspace and one of its sources.
    pub fn new(pairs: impl IntoIterator<Item = (WorkspaceId, WorkspaceId)>) -> Self {
        let mut graph = Self::default();
        for (workspace, source) in pairs {
            graph.sources.entry(workspace.clone()).or_default().push(source.clone());
            graph.dependents.entry(source).or_default().push(workspace);
        }
        graph
    }

    pub fn sources(&self, of: &WorkspaceId) -> &[WorkspaceId] {
        self.sources.get(of).map_or(&[], Vec::as_slice)
    }

    pub fn dependents(&self, of: &WorkspaceId) -> &[WorkspaceId] {
        self.dependents.get(of).map_or(&[], Vec::as_slice)
    }

    /// All that a workspace depends on, at any distance, the nearest first.
    pub fn above(&self, workspace: &WorkspaceId) -> Vec<&WorkspaceId> {
        walk(&[&self.sources], workspace).into_iter().map(|(found, _)| found).collect()
    }

    pub fn below(&self, workspace: &WorkspaceId) -> Vec<&WorkspaceId> {
        walk(&[&self.dependents], workspace).into_iter().map(|(found, _)| found).collect()
    }

    /// The other workspaces that are joined to this one, in whichever direction.
    pub fn joined_to(&self, workspace: &WorkspaceId) -> Vec<&WorkspaceId> {
        let both = [&self.sources, &self.dependents];
        walk(&both, workspace).into_iter().map(|(found, _)| found).collect()
    }

    /// The shortest chain from `workspace` to `source` in which each depends on the next.
    pub fn chain(&self, workspace: &WorkspaceId, source: &WorkspaceId) -> Option<Vec<WorkspaceId>> {
        let came_from = BTreeMap::from_iter(walk(&[&self.dependents], source));
        let mut chain = vec![workspace.clone()];
        while chain.last()? != source {
            chain.push((*came_from.get(chain.last()?)?).clone());
        }
        Some(chain)
    }

    /// The length of the longest chain of sources above each workspace. Sorting by it puts sources
    /// before their dependents.
    pub fn depths(&self) -> BTreeMap<&WorkspaceId, usize> {
        let mut unvisited = BTreeMap::from_iter(self.sources.iter().map(|(id, it)| (id, it.len())));
        let tops = self.dependents.keys().filter(|id| !self.sources.contains_key(id));
        let mut queue = VecDeque::from_iter(tops.map(|id| (id, 0)));
        let mut depths = BTreeMap::new();
        while let Some((id, depth)) = queue.pop_front() {
            depths.insert(id, depth);
            for dependent in self.dependents(id) {
                if *unvisited.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    queue.push_back((dependent, depth + 1));
                }
            }
        }
        depths
    }
}

/// Each workspace that can be reached from `start`, breadth first, with the one that led to it.
fn walk<'a>(
    directions: &[&'a Neighbours],
    start: &WorkspaceId,
) -> Vec<(&'a WorkspaceId, &'a WorkspaceId)> {
    let (mut found, mut known) = (Vec::new(), BTreeSet::from([start]));
    let mut queue = VecDeque::from([start]);
    while let Some(id) = queue.pop_front() {
        for (from, next) in directions.iter().filter_map(|&all| all.get_key_value(id)) {
            for next in next.iter().filter(|&next| known.insert(next)) {
                found.push((next, from));
                queue.push_back(next);
            }
        }
    }
    found
}
