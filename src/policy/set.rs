//! A policy set's files, and the policies that its `policies.hcl` defines.

use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use super::findings::Level;
use crate::hcl::{Body, without_bom};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::PolicyFiles;

const MAX_SET_BYTES: usize = 4 << 20;
const MAX_FILES: usize = 2000;
const MAX_POLICIES: usize = 500;
const MAX_LABEL_CHARS: usize = 1000;

const CONFIGURATIONS: [&str; 2] = ["policies.hcl", "policies.json"];
pub(super) const DATA_FILES: [&str; 3] = ["data.json", "data.yaml", "data.yml"];
const EXAMPLE: &str = "name each policy in `policies.hcl`, at the top of the set: \
                       policy \"NAME\" { query = \"data.PACKAGE.RULE\" }";

pub(super) struct Definition {
    pub name: String,
    pub query: String,
    pub description: String,
    pub level: Level,
}

/// Reads the files that an evaluation uses. Tests, their mocks and hidden folders stay out.
pub(crate) fn read_files(root: &Path) -> Result<PolicyFiles> {
    let (mut files, mut room) = (PolicyFiles::new(), MAX_SET_BYTES);
    let is_hidden = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(|it| !is_hidden(it))
    {
        let entry = entry?;
        let path = entry.path().strip_prefix(root)?.to_string_lossy().into_owned();
        let name = entry.file_name().to_string_lossy();
        let is_used = CONFIGURATIONS.contains(&path.as_str())
            || DATA_FILES.contains(&name.as_ref())
            || (name.ends_with(".rego") && !name.ends_with("_test.rego"));
        if !is_used || !entry.file_type().is_file() {
            continue;
        }
        let mut bytes = Vec::new();
        fs_err::File::open(entry.path())?.take(room as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > room || files.len() == MAX_FILES {
            let limit = format!("{} MiB in {MAX_FILES} files", MAX_SET_BYTES >> 20);
            return Err(Problem::new(format!("a set has at most {limit} of Rego and data"))
                .hint("divide it into several sets"));
        }
        room -= bytes.len();
        let text = String::from_utf8(bytes).explain(&path).hint("save the file as UTF-8")?;
        files.insert(path, without_bom(&text).replace("\r\n", "\n"));
    }
    Ok(files)
}

pub(super) fn definitions(files: &PolicyFiles) -> Result<Vec<Definition>> {
    let found = CONFIGURATIONS.map(|name| files.get_key_value(name));
    let (file, text) = match found {
        [Some(one), None] | [None, Some(one)] => one,
        [None, None] => return Err(Problem::new("it has no `policies.hcl`").hint(EXAMPLE)),
        _ => return Err(Problem::new("it has `policies.hcl` and `policies.json`").hint("keep one")),
    };
    parse(&Body::of_file(file, text)).explain(file)
}

fn parse(body: &Body<'_>) -> Result<Vec<Definition>> {
    body.fault().map_or(Ok(()), Err)?;
    let blocks =
        body.native_blocks().filter(|(kind, it)| *kind != "policy" || it.labels.len() != 1);
    let attributes = body.attributes().filter(|(name, it)| *name != "policy" || !it.is_json());
    if let Some(other) = blocks.map(|it| it.0).chain(attributes.map(|it| it.0)).next() {
        return Err(
            Problem::new(format!("`{other}` is not a `policy` block with one name")).hint(EXAMPLE)
        );
    }
    let blocks = body.blocks("policy", 1);
    if !(1..=MAX_POLICIES).contains(&blocks.len()) {
        let count = format!("it defines {} policies, and not 1 to {MAX_POLICIES}", blocks.len());
        return Err(Problem::new(count).hint(EXAMPLE));
    }
    let mut definitions = Vec::<Definition>::new();
    for block in blocks {
        let name = block.labels.concat();
        if definitions.iter().any(|other| other.name == name) {
            return Err(Problem::new(format!("it defines the policy {name:?} twice")));
        }
        let definition = definition(&name, &block.body());
        definitions.push(definition.explain(format_args!("the policy {name:?}"))?);
    }
    Ok(definitions)
}

fn definition(name: &str, body: &Body<'_>) -> Result<Definition> {
    const SETTINGS: [&str; 3] = ["query", "description", "enforcement_level"];
    if let Some(fault) = body.fault() {
        return Err(Problem::new(fault.what));
    }
    let given = body.attributes().map(|it| it.0).chain(body.native_blocks().map(|it| it.0));
    let mut unused = Vec::from(SETTINGS);
    for setting in given {
        let Some(index) = unused.iter().position(|known| *known == setting) else {
            return Err(Problem::new(format!("`{setting}` is unknown, or is set twice"))
                .hint(format!("a policy has these settings: {}", SETTINGS.join(", "))));
        };
        unused.remove(index);
    }
    let [query, description, level] = SETTINGS.map(|setting| {
        let not_text = || Problem::new(format!("`{setting}` is not a plain string"));
        body.attribute(setting).map(|value| value.as_string().ok_or_else(not_text)).transpose()
    });
    let level = level?.map_or(Ok(Level::Advisory), |level| {
        level.parse().map_err(|_| {
            Problem::new(format!("there is no `enforcement_level` {level:?}"))
                .hint("use \"advisory\", \"mandatory\" or \"approval\"")
        })
    })?;
    let query = query?.ok_or_else(|| Problem::new("it has no `query`").hint(EXAMPLE))?;
    let description = description?.unwrap_or_default();
    if [name, &description].iter().any(|text| text.chars().count() > MAX_LABEL_CHARS) {
        let limit = format!("a name or a description has at most {MAX_LABEL_CHARS} characters");
        return Err(Problem::new(limit));
    }
    Ok(Definition { name: name.to_owned(), query, description, level })
}
