//! Reads and writes a site file.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use super::keys::kind_of;
use super::values::Values;
use crate::cli_config::syntax::{self, Body, Value, quote};
use crate::problem::{Explain, Problem, Result};

/// A site's values have to fit into one Nomad Variable, beside its CAs.
const MAX_FILE_BYTES: u64 = 32 << 10;

pub fn read_file(file: &Path, site_namespace: &str) -> Result<Values> {
    let read = || {
        let mut text = String::new();
        let size = fs_err::File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
        if size as u64 > MAX_FILE_BYTES {
            return Err(Problem::new(format!("it is larger than {} KiB", MAX_FILE_BYTES >> 10)));
        }
        parse(&text, site_namespace)
    };
    read().explain(format_args!("cannot use the site file `{}`", file.display()))
}

fn parse(text: &str, site_namespace: &str) -> Result<Values> {
    let body = syntax::parse(text).map_err(|line| {
        Problem::new(format!("line {line} is not HCL"))
            .hint("write blocks, and values that are plain text or numbers")
    })?;
    let (mut values, mut pools) = (Values::default(), BTreeSet::new());
    flatten("", &body, &mut values, &mut pools)?;
    pools.iter().try_for_each(|pool| values.add_pool(pool, site_namespace))?;
    Ok(values)
}

fn flatten(
    prefix: &str,
    body: &Body,
    values: &mut Values,
    pools: &mut BTreeSet<String>,
) -> Result<()> {
    for (name, value) in body {
        let key = format!("{prefix}{name}");
        match value {
            Value::Block(body) => {
                pools.extend((prefix == "pool.").then(|| name.clone()));
                flatten(&format!("{key}."), body, values, pools)?;
            }
            _ if values.get(&key).is_some() => {
                return Err(Problem::new(format!("`{key}` is set twice")).hint("keep one"));
            }
            Value::Text(text) => values.set(&key, text)?,
            Value::Word(word) if word.parse::<f64>().is_ok() || word.parse::<bool>().is_ok() => {
                values.set(&key, word)?
            }
            Value::Word(_) | Value::List { .. } => {
                kind_of(&key)?;
                return Err(
                    Problem::new(format!("`{key}` is no plain value")).hint("put text in quotes")
                );
            }
        }
    }
    Ok(())
}

/// The site file that gives these values.
pub fn render(values: &Values) -> String {
    let mut entries: Vec<_> =
        values.iter().map(|(key, value)| (blocks_of(key), key, value)).collect();
    entries.sort();
    let (mut text, mut open) = (String::new(), Vec::new());
    for (blocks, key, value) in entries {
        let shared = open.iter().zip(&blocks).take_while(|(one, other)| one == other).count();
        close_blocks(&mut text, &mut open, shared);
        for block in &blocks[shared..] {
            let gap = if open.is_empty() { "\n" } else { "" };
            let _ = writeln!(text, "{gap}{}{block} {{", "  ".repeat(open.len()));
            open.push(block.clone());
        }
        let value = if kind_of(key).is_ok_and(|kind| !kind.is_quoted()) {
            value.to_owned()
        } else {
            quote(value)
        };
        let _ = writeln!(
            text,
            "{}{} = {value}",
            "  ".repeat(open.len()),
            key.rsplit('.').next().unwrap_or(key)
        );
    }
    close_blocks(&mut text, &mut open, 0);
    text
}

/// The headers of the blocks that hold `key`.
fn blocks_of(key: &str) -> Vec<String> {
    let mut blocks: Vec<_> = key.split('.').map(str::to_owned).collect();
    blocks.pop();
    if blocks.len() > 1 && blocks[0] == "pool" {
        blocks[0] = format!("pool {}", quote(&blocks.remove(1)));
    }
    blocks
}

fn close_blocks(text: &mut String, open: &mut Vec<String>, keep: usize) {
    while open.len() > keep {
        open.pop();
        let _ = writeln!(text, "{}}}", "  ".repeat(open.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_comes_back_from_its_rendering() {
        let text = "\u{feff}image = \"a:1\" # why\r\n\r\npool \"dev\" {}\r\nserver {\r\n replicas = 3\r\n \
                    settings = { A = \"x \\\"y\\\" %{z} $\", B = 1 }\r\n}\r\npool \"big\" {\r\n settings { C = true }\r\n}";
        let values = parse(text, "site").unwrap();
        assert_eq!(values.get("server.settings.A"), Some("x \"y\" %{z} $"));
        assert_eq!(
            [values.namespace_of("dev"), values.namespace_of("big")],
            ["site-dev", "site-big"]
        );
        assert!(parse(&render(&values), "other").unwrap() == values, "{}", render(&values));
    }

    #[test]
    fn a_mistake_is_named_and_no_value_is_quoted() {
        for (text, cause) in [
            ("database { password = \"hunter2\" }", "is a secret"),
            ("server { settings { TFE_DATABASE_PASSWORD = \"hunter2\" } }", "is a secret"),
            ("server { replica = 2 }", "use one of server.replicas"),
            ("server { replicas = \"hunter2\" }", "a whole number"),
            ("hostname = \"https://hunter2\"", "without https://"),
            ("binary = \"/${hunter2}\"", "without `${`"),
            ("image = var.hunter2", "no plain value"),
            ("image = \"a\"\nimage = \"hunter2\"", "set twice"),
            ("pool \"a b\" {}", "a site has no"),
            ("\nimage = f(hunter2)", "line 2"),
        ] {
            let said = parse(text, "site").err().unwrap().to_string();
            assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
        }
    }
}
