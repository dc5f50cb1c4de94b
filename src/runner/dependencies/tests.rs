use std::io::Write;
use std::path::Path;

use zip::write::SimpleFileOptions;

use super::*;

/// What Terraform 1.11.4 wrote into the state for `fixture`. OpenTofu 1.11.5 differs only in reading
/// `engine.tofu`.
const RECORDED: &str = include_str!("fixture/recorded.txt");

/// Each module's key and directory.
const MODULES: [(&str, &str); 6] = [
    ("", "."),
    ("json", "json"),
    ("plain", "child"),
    ("plain.inner", "child/inner"),
    ("repeated", "child"),
    ("repeated.inner", "child/inner"),
];

fn plan_of(modules: &[(&str, &str)], files: Vec<(String, String)>) -> ZipArchive<File> {
    let records = modules.iter().map(|(key, dir)| serde_json::json!({"Key": key, "Dir": dir}));
    let manifest = ("modules.json".to_owned(), serde_json::Value::from_iter(records).to_string());
    let mut plan = zip::ZipWriter::new(tempfile::tempfile().unwrap());
    for (name, text) in files.into_iter().chain([manifest]) {
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        plan.start_file(format!("tfconfig/{name}"), options).unwrap();
        plan.write_all(text.as_bytes()).unwrap();
    }
    ZipArchive::new(plan.finish().unwrap()).unwrap()
}

fn fixture() -> ZipArchive<File> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/runner/dependencies/fixture");
    let mut files = Vec::new();
    for (key, directory) in MODULES {
        for entry in std::fs::read_dir(root.join(directory)).unwrap().map(Result::unwrap) {
            if let Ok(text) = std::fs::read_to_string(entry.path()) {
                files.push((format!("m-{key}/{}", entry.file_name().display()), text));
            }
        }
    }
    plan_of(&MODULES, files)
}

fn of_root(text: String, wanted: &str) -> Result<BTreeMap<String, Declaration>> {
    let mut plan = plan_of(&MODULES[..1], vec![("m-/main.tf".to_owned(), text)]);
    declarations(&mut plan, EngineKind::Terraform, &[wanted.to_owned()].into())
}

#[test]
fn finds_what_the_engines_record() {
    let addresses = RECORDED.lines().filter_map(|line| line.split([' ', ':']).next());
    let wanted = addresses.chain(["terraform_data.undeclared"]).map(str::to_owned).collect();
    let of_tofu = RECORDED.replace("by_engine: terraform_data.a", "by_engine: terraform_data.b");
    for (engine, recorded) in [(EngineKind::Terraform, RECORDED), (EngineKind::Tofu, &of_tofu)] {
        let found = declarations(&mut fixture(), engine, &wanted).unwrap();
        let line = |(address, it): (&String, &Declaration)| {
            let flag = if it.create_before_destroy { " create_before_destroy" } else { "" };
            format!("{address}{flag}: {}", it.dependencies.join(" ")).trim_end().to_owned()
        };
        let lines: BTreeSet<_> = found.iter().map(line).collect();
        assert_eq!(Vec::from_iter(lines), Vec::from_iter(recorded.lines()));
        let provisioned = found.iter().filter(|(_, it)| it.has_provisioners).map(|it| it.0);
        assert_eq!(
            Vec::from_iter(provisioned),
            ["module.json.terraform_data.meta", "terraform_data.provisioned"]
        );
    }
}

#[test]
fn follows_a_long_chain_that_ends_in_a_cycle() {
    let links = (0..50_000).map(|n| format!("l{n} = local.l{}\n", n + 1));
    let text = format!(
        "locals {{\n{}l50000 = [a_b.first, a_b.last]\n}}\n\
         resource a_b first {{ x = local.l0 }}\nresource a_b last {{}}\n",
        String::from_iter(links)
    );
    assert_eq!(of_root(text, "a_b.first").unwrap()["a_b.first"].dependencies, ["a_b.last"]);
}

#[test]
fn refuses_what_is_too_large_or_not_understood() {
    let refusal = |text: String| of_root(text, "a_b.c").unwrap_err().to_string();
    assert!(refusal(" ".repeat(33 << 20)).contains("more than 32 MiB"));
    assert!(refusal("resource a_b c {".to_owned()).contains("main.tf: line 1"));
}
