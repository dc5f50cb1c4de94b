//! The address of a resource instance, taken apart as a state stores it.

use serde_json::Value;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Address {
    /// Such as `module.a[0].module.b`; empty in the root module.
    #[prost(string, tag = "1")]
    pub module: String,
    #[prost(string, tag = "2")]
    pub resource_type: String,
    #[prost(string, tag = "3")]
    pub name: String,
    /// The instance's key under `count`.
    #[prost(uint64, optional, tag = "4")]
    pub index: Option<u64>,
    /// The instance's key under `for_each`.
    #[prost(string, optional, tag = "5")]
    pub key: Option<String>,
}

impl Address {
    /// Reads an address as the engines print it. `None` unless it is that of a managed resource.
    pub fn parse(text: &str) -> Option<Self> {
        let steps = split_outside_quotes(text, '.');
        let (module, [resource_type, last]) = steps.split_last_chunk::<2>()?;
        if !module.chunks(2).all(|call| matches!(call, ["module", _])) {
            return None;
        }
        let (name, key) = last.split_once('[').unwrap_or((last, ""));
        let mut address = Self {
            module: module.join("."),
            resource_type: (*resource_type).to_owned(),
            name: name.to_owned(),
            ..Self::default()
        };
        if let Some(quoted) = key.strip_prefix('"') {
            address.key = Some(unescape(quoted.strip_suffix("\"]")?)?);
        } else if !key.is_empty() {
            address.index = Some(key.strip_suffix(']')?.parse().ok()?);
        }
        Some(address)
    }

    /// Whether `text` is the address of a data source or an ephemeral resource.
    pub fn is_unmanaged(text: &str) -> bool {
        let steps = split_outside_quotes(text, '.');
        steps.len() % 2 == 1 && matches!(steps[..], [.., "data" | "ephemeral", _, _])
    }

    /// Splits a line after its address, which has no space outside its quoted keys.
    pub fn split_line(line: &str) -> Option<(&str, &str)> {
        let address = *split_outside_quotes(line, ' ').first()?;
        Some((address, line.get(address.len() + 1..)?))
    }

    /// The address of the `resource` block, without any instance key.
    pub fn block(&self) -> String {
        let calls = split_outside_quotes(&self.module, '.').into_iter();
        let calls = calls.filter_map(|step| step.split('[').next()).filter(|it| !it.is_empty());
        calls.chain([&*self.resource_type, &*self.name]).collect::<Vec<_>>().join(".")
    }

    /// The same resource's instance with a state's `index_key`.
    pub fn with_key(&self, key: &Value) -> Self {
        Self { index: key.as_u64(), key: key.as_str().map(str::to_owned), ..self.clone() }
    }

    pub fn index_key(&self) -> Option<Value> {
        self.index.map(Value::from).or_else(|| self.key.clone().map(Value::from))
    }
}

fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = |c: char| {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ => return c == separator && !quoted,
        }
        false
    };
    text.split(is_separator).collect()
}

/// The string that the inside of an HCL string literal stands for.
fn unescape(literal: &str) -> Option<String> {
    let literal = literal.replace("$${", "${").replace("%%{", "%{");
    let (mut text, mut chars) = (String::new(), literal.chars());
    while let Some(c) = chars.next() {
        if c != '\\' {
            text.push(c);
            continue;
        }
        text.push(match chars.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            same @ ('"' | '\\') => same,
            width @ ('u' | 'U') => {
                let digits: String =
                    chars.by_ref().take(if width == 'u' { 4 } else { 8 }).collect();
                char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
            }
            _ => return None,
        });
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_may_hold_any_sign() {
        let text = r#"module.a["x.y[ \"z"].module.b[2].t.n["a.b \"$${c}\\\n\u00a0 $$${d}"]"#;
        let address = Address::parse(text).unwrap();
        assert_eq!(address.module, r#"module.a["x.y[ \"z"].module.b[2]"#);
        assert_eq!(address.key.as_deref(), Some("a.b \"${c}\\\n\u{a0} $${d}"));
        assert_eq!(address.block(), "module.a.module.b.t.n");
        assert_eq!(Address::split_line(&format!("{text}: Creating...")).unwrap().1, "Creating...");
        assert_eq!(Address::parse("t.n[10]").unwrap().index, Some(10));
    }

    #[test]
    fn only_managed_resources_have_an_address() {
        for text in ["data.t.n", "module.data.data.t.n[0]", "ephemeral.t.n"] {
            assert!(Address::parse(text).is_none() && Address::is_unmanaged(text), "{text}");
        }
        assert!(Address::parse("module.data.t.n").is_some());
        assert!(!Address::is_unmanaged("module.data.t.n") && !Address::is_unmanaged("n"));
    }
}
