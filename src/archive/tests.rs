use std::io::Write;
use std::path::Path;
use std::process::Command;

use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::EntryType::{self, Directory, Link, Regular, Symlink};
use tempfile::{TempDir, tempdir};

use super::*;

const AWKWARD_TREE: &str = r#"
    long=$(printf 'n%.0s' $(seq 120))
    mkdir -p "$long/$long" empty 'mödules/网络'
    echo deep > "$long/$long/$long.tf"; echo net > 'mödules/网络/a b.tf'
    echo raw > "$(printf 'latin\351')"; echo run > run.sh; chmod 755 run.sh
    ln -s "$long/$long/$long.tf" far; ln -s far common.tf; ln -s ./empty//../run.sh untidy
    ln run.sh hard.sh
"#;

fn sh(dir: &Path, script: &str) -> Vec<u8> {
    let output = Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn tree(script: &str) -> TempDir {
    let dir = tempdir().unwrap();
    sh(dir.path(), script);
    dir
}

fn listing(dir: &Path, format: &str) -> String {
    let script = format!("find . -mindepth 1 {format} | LC_ALL=C sort");
    String::from_utf8_lossy(&sh(dir, &script)).into_owned()
}

fn in_full(dir: &Path) -> String {
    listing(dir, r"-type l -printf '%P>%l\n' -o -printf '%P %y %m %Ts\n' -type f -exec cksum {} +")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

fn raw_header(kind: EntryType, name: &str, target: &str, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o755);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn crafted(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let headers = entries.iter().flat_map(|(kind, name, to)| raw_header(*kind, name, to, 0));
    gzip(&headers.collect::<Vec<_>>())
}

fn refusal(archive: &[u8], links: Links) -> String {
    unpack(archive, tempdir().unwrap().path(), links).unwrap_err().to_string()
}

#[test]
fn unpacks_what_tar_makes() {
    let source = tree(AWKWARD_TREE);
    for command in [
        "tar cz --format=gnu . ./run.sh",
        "tar cz --format=pax *",
        "tar c . | split -b 3000 --filter=gzip; head -c 999 /dev/zero",
    ] {
        let into = tempdir().unwrap();
        unpack(&*sh(source.path(), command), into.path(), Links::InsideOnly).unwrap();
        assert_eq!(in_full(into.path()), in_full(source.path()), "{command}");
    }
}

#[test]
fn unpacks_what_git_archive_makes() {
    let (source, into) = (tree(AWKWARD_TREE), tempdir().unwrap());
    let script = "git init -q; git add .; git -c user.name=t -c user.email=t@test commit -qm t
        git archive --format=tar.gz HEAD; rm -rf .git empty";
    unpack(&*sh(source.path(), script), into.path(), Links::InsideOnly).unwrap();
    let format = r"-printf '%P %y %l\n' -type f -exec cksum {} +";
    assert_eq!(listing(into.path(), format), listing(source.path(), format));
}

#[test]
fn a_snapshot_comes_back_as_it_was_without_pipes_or_setuid() {
    let (source, into) = (tree(AWKWARD_TREE), tempdir().unwrap());
    let script = "ln -s /home/author stray; mkfifo pipe; mkdir skipped locked; touch skipped/a
        touch -d 2001-01-01 locked/old locked; chmod 555 locked; chmod 4755 run.sh";
    sh(source.path(), script);
    let mut archive = Vec::new();
    pack(source.path(), &mut archive, &|path| path == Path::new("skipped")).unwrap();
    unpack(&*archive, into.path(), Links::Keep).unwrap();
    sh(source.path(), "rm -r pipe skipped; chmod u-s run.sh");
    assert_eq!(in_full(into.path()), in_full(source.path()));
    [source, into].iter().for_each(|dir| drop(sh(dir.path(), "chmod 755 locked")));
}

#[test]
fn refuses_by_name_what_would_leave_the_tree() {
    let never: [&[_]; 5] = [
        &[(Regular, "a/../../bad", "")],
        &[(Regular, "/bad", "")],
        &[(Link, "bad", "../x")],
        &[(Symlink, "a", "."), (Regular, "a/bad", "")],
        &[(Symlink, "a", ".."), (Link, "bad", "a/x")],
    ];
    for (entries, links) in never.iter().flat_map(|e| [(e, Links::Keep), (e, Links::InsideOnly)]) {
        assert!(refusal(&crafted(entries), links).contains("bad`: "), "{entries:?}");
    }
    let only_in_snapshots: [&[_]; 4] = [
        &[(Symlink, "bad", "/etc")],
        &[(Symlink, "a/bad", "missing/../../..")],
        &[(Symlink, "bad", "a/.."), (Symlink, "a", ".")],
        &[(Symlink, "a/up", ".."), (Link, "bad", "a/up")],
    ];
    for entries in only_in_snapshots {
        let refusal = refusal(&crafted(entries), Links::InsideOnly);
        assert!(refusal.contains("bad`: it is a link that leads out"), "{refusal}");
        unpack(&*crafted(entries), tempdir().unwrap().path(), Links::Keep).unwrap();
    }
}

#[test]
fn says_what_is_wrong_with_a_broken_or_oversized_archive() {
    let whole = sh(tree("seq 9999 > a").path(), "tar cz a");
    let huge_name = [raw_header(EntryType::GNULongName, "a", "", 1 << 30), vec![b'a'; 5 << 20]];
    for (archive, expected) in [
        (&[][..], "is empty"),
        (b"PK\x03\x04", "not compressed with gzip"),
        (&gzip(&[b'x'; 2000]), "damaged"),
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 1], "cut short"),
        (&gzip(&raw_header(Regular, "a", "", 5)), "cut short"),
        (&gzip(&raw_header(Regular, "a", "", 11 << 30)), "limit of 10 GiB"),
        (&gzip(&huge_name.concat()), "a header is too large"),
    ] {
        let refusal = refusal(archive, Links::InsideOnly);
        assert!(refusal.contains(expected) && refusal.contains("\nhint: "), "{refusal}");
    }
}

#[test]
fn a_copy_obeys_the_ignore_file() {
    let source = tree(
        r"printf '\357\273\277*.log\r\n!keep.log\r\n  \r\n# note\r\n/top\r\nbuild/\r\n' > .terraformignore
        printf '!build/**/v[0-9].?s\n' >> .terraformignore
        mkdir -p .git .terraform/providers .terraform/modules sub/build/x sub/.git
        touch .git/a .terraform/providers/a .terraform/modules/a a.log keep.log top sub/top \
            sub/b.log sub/build/a sub/build/x/v1.js sub/build/x/vv.js sub/.git/a skipped",
    );
    let into = source.path().join("work");
    copy_upload(source.path(), &into, &|path| path == Path::new("skipped")).unwrap();
    assert_eq!(
        listing(&into, r"-type f -printf '%P\n'"),
        ".terraform/modules/a\n.terraformignore\nkeep.log\nsub/build/x/v1.js\nsub/top\n"
    );
}

#[test]
fn a_copy_has_no_link_that_leaves_it() {
    let source = tree(
        r#"mkdir -p root/sub shared; touch root/main.tf shared/net.tf; ln -s . shared/cycle
        ln -s ../root/main.tf shared/back; cd root; ln -s ../shared module; ln -s main.tf near
        ln -s ../shared/net.tf file; ln -s "$PWD/main.tf" sub/absolute; ln -s ../gone broken
        ln -s later dangling; ln -s loop loop"#,
    );
    let into = tempdir().unwrap();
    copy_upload(&source.path().join("root"), into.path(), &|_| false).unwrap();
    assert_eq!(
        listing(into.path(), r"-printf '%P:%y%l\n'").replace('\n', " "),
        "dangling:llater file:f loop:lloop main.tf:f module/back:l../main.tf module/net.tf:f \
         module:d near:lmain.tf sub/absolute:l../main.tf sub:d "
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 600, ..ProptestConfig::default()
    })]

    #[test]
    fn no_archive_touches_or_leads_to_anything_outside(
        entries in proptest::collection::vec((
            proptest::sample::select(&[Regular, Directory, Symlink, Symlink, Link][..]),
            "[ab](/[ab]){0,2}|[ab]|c|\\.\\./a",
            "([ab]|\\.|\\.\\.)(/([ab]|\\.\\.)){0,2}",
        ), 1..6),
        keep: bool,
    ) {
        let outer = tempdir().unwrap();
        let (beside, into) = (outer.path().join("1/2/a"), outer.path().join("1/2/into"));
        std::fs::create_dir_all(&into).unwrap();
        std::fs::write(&beside, "untouched").unwrap();
        let entries: Vec<_> = entries.iter().map(|(kind, a, b)| (*kind, &**a, &**b)).collect();
        let links = if keep { Links::Keep } else { Links::InsideOnly };
        let accepted = unpack(&*crafted(&entries), &into, links).is_ok();

        for (_, name, _) in entries.iter().filter(|_| accepted && !keep) {
            let real = into.join(name).canonicalize();
            prop_assert!(real.ok().is_none_or(|real| real.starts_with(into.canonicalize().unwrap())));
        }
        prop_assert_eq!(std::fs::read_to_string(&beside).unwrap(), "untouched");
        prop_assert_eq!(std::os::unix::fs::MetadataExt::nlink(&beside.metadata().unwrap()), 1);
        for (dir, children) in [("", 1), ("1", 1), ("1/2", 2)] {
            prop_assert_eq!(outer.path().join(dir).read_dir().unwrap().count(), children);
        }
    }
}

#[test]
fn an_absolute_link_is_made_relative_only_if_one_folder_explains_it() {
    let into = tempdir().unwrap();
    let entries = [
        (Regular, "shared/a.tf", ""),
        (Symlink, "a.tf", "/home/me/app/shared/a.tf"),
        (Symlink, "env/top", "/home/me/app"),
        (Symlink, "env/b.tf", "/home/me/app/a.tf"),
    ];
    unpack(&*crafted(&entries), into.path(), Links::InsideOnly).unwrap();
    let links = listing(into.path(), r"-type l -printf '%P>%l\n'");
    assert_eq!(links, "a.tf>shared/a.tf\nenv/b.tf>../a.tf\nenv/top>..\n");

    let unexplained: [&[_]; 3] = [
        &[(Regular, "etc/passwd", ""), (Symlink, "bad", "/etc/passwd")],
        &[(Regular, "a", ""), (Regular, "app/a", ""), (Symlink, "bad", "/home/app/a")],
        &[(Regular, "a", ""), (Symlink, "bad", "/one/a"), (Symlink, "other", "/two/a")],
    ];
    for entries in unexplained {
        assert!(refusal(&crafted(entries), Links::InsideOnly).contains("leads out"), "{entries:?}");
    }
}
