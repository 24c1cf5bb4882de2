//! Takes the place of `redis.rs` in a build without that feature.

use super::LogEntry;

pub(crate) enum RedisLog {}

pub(crate) fn check_url(_url: &str) -> Result<std::convert::Infallible, String> {
    Err("this reckon was built without Redis; install it with `--features redis`".to_owned())
}

impl RedisLog {
    pub(crate) fn start(url: &str, _job_id: &str) -> Result<Self, String> {
        check_url(url).map(|never| match never {})
    }

    pub(crate) fn push(&self, _: LogEntry) {}

    pub(crate) fn warning(&mut self) -> Option<String> {
        None
    }

    pub(crate) async fn finish(self) {}
}
