//! What waits for what in a whole configuration, by the rules of the engines' own graphs.

use std::collections::{BTreeMap, BTreeSet};

use super::configuration::Modules;
use super::module::{Item, Kind, Module, Name, Target};
use crate::problem::{Problem, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    /// Every resource that it depends on, directly or not. The addresses are sorted.
    pub dependencies: Vec<String>,
    /// True too if something that depends on it has the flag.
    pub create_before_destroy: bool,
    /// Whether provisioners run after it is created.
    pub has_provisioners: bool,
}

/// Blocks and references, counted again for each call of a module.
const MAX_SIZE: usize = 5_000_000;
/// The edges followed and the bytes of addresses listed, for all resources together.
const MAX_WORK: usize = 250_000_000;

/// The arguments of a call that everything in the module waits for.
const CALL_ARGUMENTS: [&str; 3] = ["count", "for_each", "depends_on"];

type Node = usize;

/// One call of a module. Its nodes are `start`, and then one for each item.
#[derive(Clone, Copy)]
struct Scope<'a> {
    key: &'a str,
    module: &'a Module,
    start: Node,
}

impl Scope<'_> {
    fn node(&self, item: &Item) -> Node {
        self.start + 1 + item.number
    }

    fn find(&self, name: &Name) -> Option<Node> {
        self.module.items.get(name).map(|item| self.node(item))
    }

    fn nodes(&self) -> std::ops::RangeInclusive<Node> {
        self.start..=self.start + self.module.items.len()
    }
}

struct Resource<'a> {
    key: &'a str,
    name: &'a str,
    item: &'a Item,
}

impl Resource<'_> {
    fn address(&self) -> String {
        let calls = self.key.split_terminator('.').flat_map(|call| ["module.", call, "."]);
        calls.chain([self.name]).collect()
    }
}

pub struct Graph<'a> {
    /// For each node, those that it waits for.
    edges: Vec<Vec<Node>>,
    resources: BTreeMap<Node, Resource<'a>>,
}

impl<'a> Graph<'a> {
    pub fn of(modules: &'a Modules) -> Result<Self> {
        let (mut scopes, mut count, mut size) = (Scopes::default(), 0, 0);
        for (key, module) in modules {
            scopes.0.insert(key, Scope { key, module, start: count });
            count += 1 + module.items.len();
            let parts = module.items.values().flat_map(|item| item.parts.values());
            size += 1 + module.items.len() + parts.map(|it| it.len().max(1)).sum::<usize>();
            if size > MAX_SIZE {
                return Err(Problem::new(
                    "it has more than 5,000,000 blocks, arguments and references",
                ));
            }
        }
        let mut graph = Self { edges: vec![Vec::new(); count], resources: BTreeMap::new() };
        scopes.0.values().for_each(|scope| graph.add(&scopes, *scope));
        Ok(graph)
    }

    fn add(&mut self, scopes: &Scopes<'a>, scope: Scope<'a>) {
        let caller = scopes.caller(scope);
        let argument = |name: &str| {
            let given = caller.and_then(|(parent, call)| Some((parent, call.parts.get(name)?)));
            given.into_iter().flat_map(|(parent, targets)| scopes.resolve(parent, targets))
        };
        self.edges[scope.start].extend(caller.map(|(parent, _)| parent.start));
        self.edges[scope.start].extend(CALL_ARGUMENTS.into_iter().flat_map(argument));
        for ((kind, name), item) in &scope.module.items {
            let edges = &mut self.edges[scope.node(item)];
            edges.push(scope.start);
            if *kind == Kind::Call {
                // A reference to a whole module waits for everything in it.
                edges.extend(scopes.called(scope, name).iter().flat_map(Scope::nodes));
                continue;
            }
            edges.extend(item.parts.values().flat_map(|targets| scopes.resolve(scope, targets)));
            edges.extend(item.provider.as_ref().and_then(|name| scopes.provider(scope, name)));
            match kind {
                Kind::Variable => edges.extend(argument(name)),
                Kind::Resource => {
                    self.resources
                        .insert(scope.node(item), Resource { key: scope.key, name, item });
                }
                _ => {}
            }
        }
    }

    pub fn declarations(&self, wanted: &BTreeSet<String>) -> Result<BTreeMap<String, Declaration>> {
        let mut walk = Walk { edges: &self.edges, seen: vec![false; self.edges.len()], work: 0 };
        let flagged = self.resources.iter().filter(|(_, it)| it.item.create_before_destroy);
        let creates_first =
            BTreeSet::from_iter(walk.reach(flagged.map(|(node, _)| *node).collect()));
        let mut found = BTreeMap::new();
        for (&node, resource) in &self.resources {
            let address = resource.address();
            walk.spend(address.len())?;
            if !wanted.contains(&address) {
                continue;
            }
            let mut dependencies = Vec::new();
            for other in walk.reach(vec![node])[1..].iter().filter_map(|it| self.resources.get(it))
            {
                let address = other.address();
                walk.spend(address.len())?;
                dependencies.push(address);
            }
            dependencies.sort_unstable();
            let create_before_destroy = creates_first.contains(&node);
            let has_provisioners = resource.item.has_provisioners;
            found.insert(
                address,
                Declaration { dependencies, create_before_destroy, has_provisioners },
            );
        }
        Ok(found)
    }
}

#[derive(Default)]
struct Scopes<'a>(BTreeMap<&'a str, Scope<'a>>);

impl<'a> Scopes<'a> {
    /// The calling module and its `module` block.
    fn caller(&self, scope: Scope) -> Option<(Scope<'a>, &'a Item)> {
        let (parent, name) = scope.key.rsplit_once('.').unwrap_or(("", scope.key));
        let parent = *self.0.get(parent).filter(|_| !name.is_empty())?;
        Some((parent, parent.module.items.get(&(Kind::Call, name.to_owned()))?))
    }

    fn called(&self, scope: Scope, name: &str) -> Option<Scope<'a>> {
        let key =
            if scope.key.is_empty() { name.to_owned() } else { format!("{}.{name}", scope.key) };
        // A name with a dot would let many calls share the nodes of one module.
        self.0.get(key.as_str()).filter(|_| !name.contains('.')).copied()
    }

    fn resolve(&self, scope: Scope, targets: &BTreeSet<Target>) -> Vec<Node> {
        let node = |target: &Target| {
            let output = target.output.as_ref().and_then(|output| {
                self.called(scope, &target.name.1)?.find(&(Kind::Output, output.clone()))
            });
            output.or_else(|| scope.find(&target.name))
        };
        targets.iter().filter_map(node).collect()
    }

    /// The `provider` block that configures `name`: the module's own, a passed one or an inherited
    /// one.
    fn provider(&self, mut scope: Scope<'a>, mut name: &'a str) -> Option<Node> {
        loop {
            if let Some(node) = scope.find(&(Kind::Provider, name.to_owned())) {
                return Some(node);
            }
            let (parent, call) = self.caller(scope)?;
            (scope, name) = (parent, call.passed_providers.get(name).map_or(name, String::as_str));
        }
    }
}

struct Walk<'a> {
    edges: &'a [Vec<Node>],
    /// All false between two walks, so that a walk costs only what it reaches.
    seen: Vec<bool>,
    work: usize,
}

impl Walk<'_> {
    /// The given nodes, followed by all that they wait for.
    fn reach(&mut self, mut reached: Vec<Node>) -> Vec<Node> {
        reached.iter().for_each(|&node| self.seen[node] = true);
        let mut next = 0;
        while let Some(&node) = reached.get(next) {
            let edges = self.edges[node].iter();
            self.work += edges.len();
            reached.extend(edges.filter(|&&it| !std::mem::replace(&mut self.seen[it], true)));
            next += 1;
        }
        reached.iter().for_each(|&node| self.seen[node] = false);
        reached
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK {
            return Err(Problem::new("listing them takes more than 250,000,000 steps"));
        }
        Ok(())
    }
}
