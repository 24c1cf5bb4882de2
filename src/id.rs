//! Random ids for runs, jobs and temp folders.

/// Twelve hexadecimal digits. Not for secrets.
pub(crate) fn random() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}
