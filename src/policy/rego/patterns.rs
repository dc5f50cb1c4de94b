//! Turns the patterns that OPA takes, which are Go's, into those of the `regex` crate.

/// Go's classes are ASCII, and a brace that begins no count stands for itself.
pub fn from_regex(pattern: &str) -> String {
    let (mut written, mut rest) = (String::new(), pattern.chars());
    while let Some(character) = rest.next() {
        let is_of_escape = ["\\p", "\\P", "\\x"].iter().any(|escape| written.ends_with(escape));
        match character {
            '{' if !is_of_escape && !begins_with_count(rest.as_str()) => written += "\\{",
            '\\' => match rest.next() {
                Some('d') => written += "[0-9]",
                Some('D') => written += "[^0-9]",
                Some('w') => written += "[0-9A-Za-z_]",
                Some('W') => written += "[^0-9A-Za-z_]",
                Some('s') => written += "[\\t\\n\\f\\r ]",
                Some('S') => written += "[^\\t\\n\\f\\r ]",
                Some(edge @ ('b' | 'B')) => written += &format!("(?-u:\\{edge})"),
                Some(angle @ ('<' | '>')) => written.push(angle),
                other => written.extend(['\\'].into_iter().chain(other)),
            },
            _ => written.push(character),
        }
    }
    written
}

fn begins_with_count(text: &str) -> bool {
    let inside = text.split_once('}').map_or("", |(inside, _)| inside);
    inside.starts_with(|c: char| c.is_ascii_digit())
        && inside.chars().all(|c| c.is_ascii_digit() || c == ',')
}

/// `*` and `?` match none of the `delimiters`, and `**` matches anything.
pub fn from_glob(pattern: &str, delimiters: &str) -> String {
    let plain = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let one = match delimiters {
        "" => ".".to_owned(),
        _ => format!("[^{}]", regex::escape(delimiters)),
    };
    let (mut written, mut rest, mut depth) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(character) = rest.next() {
        depth += i32::from(character == '{');
        written += &match character {
            '*' if rest.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{one}*"),
            '?' => one.clone(),
            '\\' => rest.next().map(plain).unwrap_or_default(),
            '[' => {
                let negation = rest.next_if_eq(&'!').map_or("", |_| "^");
                let members = rest.by_ref().take_while(|it| *it != ']');
                let members = members.map(|it| if it == '-' { "-".into() } else { plain(it) });
                format!("[{negation}{}]", members.collect::<String>())
            }
            '{' => "(?:".into(),
            ',' if depth > 0 => "|".into(),
            '}' if depth > 0 => {
                depth -= 1;
                ")".into()
            }
            _ => plain(character),
        };
    }
    format!("(?s)^{written}$")
}
