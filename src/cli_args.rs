//! The flags that `TF_CLI_ARGS` and `TF_CLI_ARGS_<command>` add to the engine's commands.

use crate::problem::{Problem, Result};

const FOR_ALL_COMMANDS: &str = "TF_CLI_ARGS";

/// The commands of a run that get these variables.
const COMMANDS: [&str; 4] = ["init", "validate", "plan", "apply"];

/// Flags that take the next word as their value when they are written without `=`.
const TAKE_A_VALUE: &[&str] = &[
    "backend-config",
    "backup",
    "chdir",
    "deprecation",
    "exclude",
    "exclude-file",
    "from-module",
    "generate-config-out",
    "invoke",
    "json-into",
    "lock-timeout",
    "lockfile",
    "out",
    "parallelism",
    "plugin-dir",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "test-directory",
    "var",
    "var-file",
];

/// Flags that would send the state where the agent does not look for it.
const MOVE_STATE: &[&str] = &["backend", "backend-config", "from-module", "state", "state-out"];

/// Flags with which the engine prints a text, does no work, and exits with 0.
const ONLY_PRINT: &[&str] = &["h", "help", "v", "version"];

/// Flags that have no effect, because the agent sets them later on the command line.
const OVERRULED: &[&str] = &["backup", "detailed-exitcode", "out"];

/// Flags that the apply of a saved plan accepts and ignores.
const SHAPE_THE_PLAN: &[&str] = &[
    "destroy",
    "exclude",
    "exclude-file",
    "refresh",
    "refresh-only",
    "replace",
    "target",
    "target-file",
];

/// The value of one such variable, split into words.
#[derive(Default)]
pub(crate) struct CliArgs {
    words: Vec<String>,
    /// The unquoted character, such as `;`, at which the engine stops reading the value.
    cut_at: Option<char>,
}

pub(crate) struct Flag<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
    words: &'a [String],
}

impl CliArgs {
    pub fn of(words: Vec<String>) -> Self {
        Self { words, cut_at: None }
    }

    /// Splits `text` as the engine does. `None` if the engine would not take it either.
    pub fn split(text: &str) -> Option<Self> {
        let (text, cut_at) = in_shell_syntax(text)?;
        Some(Self { words: shlex::split(&text)?, cut_at })
    }

    pub fn flags(&self) -> impl Iterator<Item = Flag<'_>> {
        let mut rest = self.words.as_slice();
        std::iter::from_fn(move || {
            rest = &rest[rest.iter().position(|word| word.starts_with('-'))?..];
            let flag = rest[0].trim_start_matches('-');
            let (name, value, length) = match (flag.split_once('='), rest.get(1)) {
                (Some((name, value)), _) => (name, Some(value), 1),
                (None, Some(next)) if TAKE_A_VALUE.contains(&flag) => (flag, Some(&**next), 2),
                (None, _) => (flag, None, 1),
            };
            let words;
            (words, rest) = rest.split_at(length);
            Some(Flag { name, value, words })
        })
    }

    /// The flags whose names are `wanted`, as text that the engine splits into the same words.
    pub fn only(&self, wanted: impl Fn(&str) -> bool) -> Result<String> {
        let kept = self.flags().filter(|flag| wanted(flag.name)).flat_map(|flag| flag.words);
        Ok(shlex::try_join(kept.map(String::as_str))?)
    }
}

/// Rewrites `text` so that `shlex` splits it as the engine does, whose rules differ from a shell's
/// in a few places. Also returns the character at which the engine stops reading, if any.
fn in_shell_syntax(text: &str) -> Option<(String, Option<char>)> {
    let (mut shell, mut quote) = (String::new(), None);
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match (c, quote) {
            _ if quote == Some(c) => {
                quote = None;
                shell.push(c);
            }
            // A backslash escapes any character, and never joins two lines.
            ('\\', None | Some('"')) => match (characters.next()?, quote) {
                ('\n', None) => shell.push_str("'\n'"),
                (next, None) | (next @ ('"' | '\\'), _) => shell.extend(['\\', next]),
                (next, _) => shell.push(next),
            },
            (_, Some(_)) => shell.push(c),
            ('"' | '\'', None) => {
                quote = Some(c);
                shell.push(c);
            }
            // A command substitution stays as it is written, spaces included.
            ('`' | '(', None) if c == '`' || shell.ends_with('$') => {
                let end = if c == '`' { '`' } else { ')' };
                let (inside, rest) = characters.as_str().split_once(end)?;
                if inside.contains(['"', '\'', '\\', '(']) {
                    return None;
                }
                shell.push_str(&format!("'{c}{inside}{end}'"));
                characters = rest.chars();
            }
            ('(' | ')', None) => return None,
            (';' | '&' | '|' | '<' | '>', None) => return Some((shell, Some(c))),
            ('#', None) => shell.push_str("\\#"),
            ('\r', None) => shell.push(' '),
            _ => shell.push(c),
        }
    }
    Some((shell, None))
}

/// Refuses a `TF_CLI_ARGS*` variable that would break the run, and returns a warning for each flag
/// that has no effect. No message quotes a flag's value, which may be a secret.
pub(crate) fn check(name: &str, text: &str) -> Result<Vec<String>> {
    let command = name.strip_prefix("TF_CLI_ARGS_");
    if name != FOR_ALL_COMMANDS && !command.is_some_and(|command| COMMANDS.contains(&command)) {
        return Ok(Vec::new());
    }
    let refuse = |why: &str, hint: &str| {
        Problem::new(format!("the environment variable {name:?} {why}")).hint(hint)
    };
    let arguments = CliArgs::split(text).ok_or_else(|| {
        refuse("cannot be split into flags", "close every quote, and put parentheses in quotes")
    })?;
    // The engine acts on `-help` and `-version` even where they stand as another flag's value.
    let bare = arguments.words.iter().filter_map(|word| word.strip_prefix('-'));
    let mut bare = bare.map(|word| word.trim_start_matches('-'));
    if let Some(flag) = bare.find(|flag| ONLY_PRINT.contains(flag)) {
        let hint = "remove that flag: with it the engine prints a text and does nothing else";
        return Err(refuse(&format!("passes -{flag}"), hint));
    }
    let mut warnings = Vec::new();
    for Flag { name: flag, value, .. } in arguments.flags() {
        let passes = format!("passes -{flag}");
        if MOVE_STATE.contains(&flag) {
            let hint = "remove that flag: the agent carries the state, or gives the engine the workspace's backend settings";
            return Err(refuse(&passes, hint));
        } else if flag == "chdir" {
            return Err(refuse(&passes, "remove that flag, and set the working directory"));
        } else if value.is_none() && TAKE_A_VALUE.contains(&flag) {
            // The flag would take the agent's next flag as its value.
            return Err(refuse(&format!("{passes} without a value"), "give it one, or remove it"));
        } else if OVERRULED.contains(&flag) {
            warnings.push(format!("-{flag} in {name} is ignored, since the agent decides it"));
        } else if command == Some("apply") && SHAPE_THE_PLAN.contains(&flag) {
            warnings.push(format!(
                "-{flag} in {name} is ignored, since an apply does what its plan says; it belongs in TF_CLI_ARGS_plan"
            ));
        }
    }
    warnings.extend(arguments.cut_at.map(|c| {
        format!("the engine ignores what follows `{c}` in {name}; put that value in quotes")
    }));
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;
    use std::process::Command;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The words that the engine makes of `text`, as its own log shows them.
    fn split_by(engine: &str, text: &str) -> Option<Vec<String>> {
        let default = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".tools");
        let tools = std::env::var_os("OUTRIDER_TOOLS").map_or_else(default, PathBuf::from);
        let output = Command::new(tools.join("bin").join(engine))
            .arg("nothing")
            .env_clear()
            .envs([("TF_LOG", "info"), ("CHECKPOINT_DISABLE", "1"), ("TF_CLI_ARGS", text)])
            .output()
            .expect("the engine is missing: run scripts/test");
        let log = String::from_utf8(output.stderr).unwrap();
        let (_, list) = log.split_once("CLI command args: []string{")?;
        let list = list.lines().next().unwrap().strip_suffix('}').unwrap();
        Some(serde_json::from_str::<Vec<String>>(&format!("[{list}]")).unwrap().split_off(1))
    }

    #[test]
    fn words_are_the_engines_and_survive_being_written_again() {
        let written = [
            r#"-"state-out"=x -var 'a=x -state y'"#,
            r#""-stat\e"=x -\state=y '-a\b' "\$\"\\""#,
            "-a #b -c\r\n-d\t-e\\\n-f \"\\\n\" '' \"\"",
            "-var=a=$(cat x) -var=b=`c d` -e|f -g",
            "-a 'b",
            "-a b\\",
            "-a (b)",
        ];
        let pieces = ["-a", "é", "=", " ", " ", "'", "''", "\"", "\"\"", "\\", "#", "$", "\n", ";"];
        let mut random = StdRng::seed_from_u64(1);
        let generated = (0..40).map(|_| {
            let length = random.random_range(3..12);
            (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect::<String>()
        });
        let texts = written.map(str::to_owned).into_iter().chain(generated);
        for (text, engine) in texts.zip(["terraform", "tofu"].into_iter().cycle()) {
            let words = CliArgs::split(&text).map(|arguments| arguments.words);
            assert_eq!(words, split_by(engine, &text), "{engine}: {text:?}");
        }

        let text = r#"-var "a='b' \"\$c\" \\ `d` (e) #f; é!" -x -var-file=g\ h"#;
        let again = CliArgs::split(text).unwrap().only(|flag| flag != "x").unwrap();
        let expected = ["-var", r#"a='b' "$c" \ `d` (e) #f; é!"#, "-var-file=g h"];
        assert_eq!(split_by("tofu", &again).unwrap(), expected);
    }
}
