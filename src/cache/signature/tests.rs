//! The fixtures are GnuPG's work: one key with a signing subkey, as it was exported before and
//! after a renewal and after its revocation, and two of its signatures on "sums\n".

use super::*;

const UNTIL_2021: &str = include_str!("until-2021.asc");
const UNTIL_2023: &str = include_str!("until-2023.asc");
const REVOKED: &str = include_str!("revoked.asc");
const SIGNED_2020: &[u8] = include_bytes!("signed-2020.asc");
const SIGNED_2022: &[u8] = include_bytes!("signed-2022.asc");

fn verify(key_file: &[&str], signature: &[u8]) -> Result<()> {
    Keyring::parse(key_file.concat().as_bytes()).verify(b"sums\n", signature)
}

#[test]
fn a_key_counts_for_what_it_signed_before_it_expired() {
    verify(&[UNTIL_2021], SIGNED_2020).unwrap();
    assert!(verify(&[UNTIL_2021], SIGNED_2022).unwrap_err().message().contains("had expired"));
}

#[test]
fn every_block_of_a_key_file_is_tried() {
    verify(&[UNTIL_2021, UNTIL_2023], SIGNED_2022).unwrap();
    verify(&[UNTIL_2023, UNTIL_2021], SIGNED_2022).unwrap();
    let from_windows = UNTIL_2023.replace('\n', "\r\n");
    verify(&["\u{feff}", &UNTIL_2021[..200], "\nRenewed:\n", &from_windows], SIGNED_2022).unwrap();
}

#[test]
fn a_revocation_in_any_block_wins() {
    let refusal = verify(&[UNTIL_2023, REVOKED], SIGNED_2020).unwrap_err();
    assert!(refusal.message().contains("revoked"));
}

#[test]
fn other_data_and_junk_are_refused() {
    assert!(Keyring::parse(UNTIL_2023.as_bytes()).verify(b"other\n", SIGNED_2020).is_err());
    for junk in [&b""[..], b"<html>", b"\x89\x02", &SIGNED_2020[..100]] {
        assert!(verify(&[UNTIL_2023], junk).is_err());
    }
}

#[test]
fn the_built_in_keys_are_the_documented_ones_and_their_own_signatures_hold() {
    for kind in [EngineKind::Terraform, EngineKind::Tofu] {
        let [key] = &Keyring::built_in(kind).0[..] else { panic!("{kind} needs one key") };
        let fingerprint = hex::encode_upper(key.fingerprint().as_bytes());
        let manual = include_str!("../../../docs/reference/cache.md");
        assert!(manual.contains(&fingerprint), "{fingerprint}");
        key.verify_bindings().unwrap();
    }
}
