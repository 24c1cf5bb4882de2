//! The entries of git's index, as `ls-files --stage -z` lists them.

use super::command::fields;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct IndexEntry<'a> {
    /// In octal, such as `100644`.
    pub(crate) mode: &'a str,
    pub(crate) object: &'a str,
    /// `0`, unless the file is in conflict.
    pub(crate) stage: &'a str,
    pub(crate) path: &'a [u8],
}

impl<'a> IndexEntry<'a> {
    pub(super) const SUBMODULE: &'static str = "160000";

    /// The arguments of the command whose output `all_in` reads.
    pub(crate) const LIST: &'static [&'static str] = &["ls-files", "--stage", "-z"];

    pub(crate) fn all_in(listing: &'a [u8]) -> impl Iterator<Item = Self> {
        fields(listing).filter_map(Self::parse)
    }

    /// Reads `MODE OBJECT STAGE<tab>PATH`.
    pub(crate) fn parse(field: &'a [u8]) -> Option<Self> {
        let tab = memchr::memchr(b'\t', field)?;
        let mut words = str::from_utf8(&field[..tab]).ok()?.split(' ');
        Some(Self {
            mode: words.next()?,
            object: words.next()?,
            stage: words.next()?,
            path: &field[tab + 1..],
        })
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
    }

    pub(super) fn is_in_conflict(&self) -> bool {
        self.stage != "0"
    }

    /// The same entry, in no conflict.
    pub(crate) fn resolved(self) -> Self {
        Self { stage: "0", ..self }
    }

    pub(crate) fn is_regular_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    /// The entry as `update-index -z --index-info` takes it.
    pub(crate) fn index_info(&self) -> Vec<u8> {
        let Self { mode, object, stage, path } = *self;
        [format!("{mode} {object} {stage}\t").as_bytes(), path, b"\0"].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_read_and_written_back_byte_for_byte() {
        let listing = b"100644 a1 0\ta b\tc\x00160000 b2 0\tlib\x00120000 c3 2\t\xff\n\x00";
        let entries: Vec<_> = IndexEntry::all_in(listing).collect();
        assert_eq!(
            entries,
            [
                IndexEntry { mode: "100644", object: "a1", stage: "0", path: b"a b\tc" },
                IndexEntry { mode: "160000", object: "b2", stage: "0", path: b"lib" },
                IndexEntry { mode: "120000", object: "c3", stage: "2", path: b"\xff\n" },
            ]
        );
        assert_eq!(entries.iter().flat_map(IndexEntry::index_info).collect::<Vec<_>>(), listing);
        assert_eq!(IndexEntry::parse(b"100644 a1\tno stage"), None);
    }
}
