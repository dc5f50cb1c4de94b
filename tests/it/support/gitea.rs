//! A real Gitea, whose administrator is `root1`.

use reqwest::Method;
use serde_json::Value;

use super::{Daemon, http};

/// That of every user.
pub const GITEA_PASSWORD: &str = "Passw0rd-1";

pub struct Gitea(Daemon);

impl Gitea {
    pub fn start() -> Self {
        // Gitea refuses to run as root.
        let script = format!(
            r#"user=$(id -un) as=
            mkdir work
            if [ "$user" = root ]; then
              user=nobody as='setpriv --reuid=65534 --regid=65534 --clear-groups'
              chmod 711 . && chown nobody work
            fi
            cd work && export HOME=$PWD USER=$user
            printf '%s\n' "RUN_USER=$user" "WORK_PATH=$PWD" [server] "HTTP_ADDR=$HOST" HTTP_PORT=13000 \
              "ROOT_URL=http://$HOST:13000/" DISABLE_SSH=true OFFLINE_MODE=true [database] DB_TYPE=sqlite3 \
              SQLITE_JOURNAL_MODE=MEMORY [security] INSTALL_LOCK=true [cron.update_checker] ENABLED=false \
              [webhook] ALLOWED_HOST_LIST=loopback [queue] TYPE=channel | $as tee app.ini
            $as gitea -c "$PWD/app.ini" migrate
            $as gitea -c "$PWD/app.ini" admin user create --admin --username root1 --password {GITEA_PASSWORD} \
              --email root1@example.com --must-change-password=false
            exec $as gitea -c "$PWD/app.ini" web"#
        );
        let gitea = Self(Daemon::start(&script, "KILL"));
        let version = format!("{}/api/v1/version", gitea.address());
        gitea.0.wait_until(|| http().get(&version).send().is_ok_and(|it| it.status().is_success()));
        gitea
    }

    pub fn address(&self) -> String {
        format!("http://{}:13000", self.0.host)
    }

    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let request = http().request(method, format!("{}/api/v1/{path}", self.address()));
        let answer = request.basic_auth("root1", Some(GITEA_PASSWORD)).json(&body).send().unwrap();
        let (status, text) = (answer.status(), answer.text().unwrap());
        assert!(status.is_success(), "{path}: {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}
