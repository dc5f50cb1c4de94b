//! What keeping the state safe costs in a busy apply that begins with none.

use bytes::Bytes;

use crate::by_hand::{ByHand, INIT};
use crate::http_backend::HttpBackend;
use crate::measure::{in_turns, rounds, to_exit};
use crate::support::Folder;

const THOUSAND: &str =
    "resource \"terraform_data\" \"many\" {\n  count = 1000\n  input = count.index\n}\n";
const APPLIED: &str = "1000 added";
const STEPS: [(&str, &str); 3] =
    [INIT, ("plan -out=saved", "1000 to add"), ("apply saved", APPLIED)];

pub fn thousand_resources() {
    let with_http_backend = || {
        let backend = HttpBackend::with(Bytes::new());
        ByHand::with(&backend.under(THOUSAND)).time(&STEPS)
    };
    let [ours, local, remote] = in_turns(
        rounds(),
        [
            ("`outrider run --apply`, 1,000 `terraform_data`", &|| {
                to_exit(&mut Folder::with(THOUSAND).apply(), APPLIED)
            }),
            ("`init`, `plan -out`, `apply`, local state", &|| ByHand::with(THOUSAND).time(&STEPS)),
            ("the same with an `http` backend", &with_http_backend),
        ],
    );
    ours.against(&local, Some(1.1));
    ours.against(&remote, None);
}
