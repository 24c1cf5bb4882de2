//! Takes the place of `redis.rs` in a build without that feature.

use super::log::Entry;

pub(super) enum RedisLog {}

pub(crate) fn check_url(_url: &str) -> Result<std::convert::Infallible, String> {
    Err("this reckon was built without Redis; install it with `--features redis`".to_owned())
}

impl RedisLog {
    pub(super) fn start(url: &str, _job_id: &str) -> Result<Self, String> {
        check_url(url).map(|never| match never {})
    }

    pub(super) fn push(&self, _: Entry) {}

    pub(super) fn warning(&mut self) -> Option<String> {
        None
    }

    pub(super) async fn finish(self) {}
}
