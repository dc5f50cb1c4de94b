//! Buckets on the one S3 server of the test program, which is SeaweedFS.

use std::process::{Command, Output};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::{Daemon, clean_command};

pub const S3_KEY_ID: &str = "the-key-id";
pub const S3_SECRET_KEY: &str = "the-secret-of-the-access-key";
const PORT: u16 = 18333;
pub const S3_TLS_PORT: u16 = 18443;

pub static S3: LazyLock<Daemon> = LazyLock::new(|| {
    let script = format!(
        r#"mkdir data
        export AWS_ACCESS_KEY_ID={S3_KEY_ID} AWS_SECRET_ACCESS_KEY={S3_SECRET_KEY}
        export WEED_MASTER_VOLUME_GROWTH_COPY_1=1
        exec weed -logdir=. server -dir=data -ip="$HOST" -master.telemetry=false -master.peers=none \
            -master.port=18330 -volume.port=18331 -volume.max=1000 -volume.minFreeSpace=0 \
            -filer.port=18332 -filer.localSocket=filer.sock -s3 -s3.port={PORT} \
            -s3.port.https={S3_TLS_PORT} -s3.cert.file=tls.pem -s3.key.file=tls.key \
            -s3.port.iceberg=0 -s3.localSocket=s3.sock"#
    );
    let daemon = Daemon::start(&script, "KILL");
    let put = |path, body| request(&daemon, "PUT", path, body).status.success();
    daemon.wait_until(|| {
        // A try that seemed to fail may have made the bucket, and every later one is then refused.
        put("ready", b"");
        put("ready/object", b"a volume is ready too")
    });
    daemon
});

fn request(server: &Daemon, method: &str, path: &str, body: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, body).unwrap();
    let mut curl: Command = clean_command("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body", "--max-time", "60", "-X", method])
        .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user"])
        .arg(format!("{S3_KEY_ID}:{S3_SECRET_KEY}"))
        .args(["-H", &format!("x-amz-content-sha256: {}", hex::encode(Sha256::digest(body)))])
        .args(["-H", "content-type: application/octet-stream", "--data-binary"])
        .arg(format!("@{}", file.path().display()))
        .arg(format!("http://{}:{PORT}/{path}", server.host));
    curl.output().unwrap()
}

pub struct Bucket {
    pub name: String,
}

impl Bucket {
    pub fn new() -> Self {
        let bucket = Self { name: format!("test-{:x}", rand::random::<u64>()) };
        bucket.call("PUT", "", b"");
        bucket
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}:{PORT}", S3.host)
    }

    #[track_caller]
    fn call(&self, method: &str, rest: &str, body: &[u8]) -> Vec<u8> {
        let answer = request(&S3, method, &format!("{}{rest}", self.name), body);
        assert!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stdout));
        answer.stdout
    }

    /// The names of the bucket's objects, up to a thousand.
    pub fn names(&self) -> Vec<String> {
        let listing = String::from_utf8(self.call("GET", "", b"")).unwrap();
        listing.split("<Key>").skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
    }

    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        let answer = request(&S3, "GET", &format!("{}/{name}", self.name), b"");
        answer.status.success().then_some(answer.stdout)
    }

    pub fn put(&self, name: &str, content: &[u8]) {
        self.call("PUT", &format!("/{name}"), content);
    }
}
