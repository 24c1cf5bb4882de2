//! Paths as keys. Git's paths are any bytes, and a key is a string that JSON can hold.
//! In a key, each byte that is not UTF-8 is a NUL and then the character of that number.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) fn key_of(path: &[u8]) -> String {
    let mut key = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        key.push_str(chunk.valid());
        for byte in chunk.invalid() {
            key.push('\0');
            key.push(char::from(*byte));
        }
    }
    key
}

pub(crate) fn path_of(key: &str) -> PathBuf {
    if !key.contains('\0') {
        return key.into();
    }
    let mut bytes = Vec::new();
    let mut letters = key.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\0' => bytes.extend(letters.next().map(|byte| byte as u8)),
            letter => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsStr::from_bytes(&bytes).into()
}

/// The paths of `keys`, as input for a command with `-z`.
pub(crate) fn nul_separated<'a>(keys: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
    let mut input = Vec::new();
    for key in keys {
        input.extend(path_of(key).as_os_str().as_bytes());
        input.push(0);
    }
    input
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_has_a_key_that_leads_back_to_it() {
        let cases: [(&[u8], &str); 3] =
            [(b"a/b", "a/b"), ("né".as_bytes(), "né"), (b"\xc3\xa9\xe9.txt", "é\0é.txt")];
        for (path, key) in cases {
            assert_eq!(key_of(path), key);
            assert_eq!(path_of(key).as_os_str().as_bytes(), path);
        }
    }
}
